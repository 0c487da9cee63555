"""Scoring the current parameters on the validation data. All ranks take part."""

from dataclasses import replace

import numpy as np

from hpcnn import ops
from hpcnn.config import SearchConfig
from hpcnn.data.corpus import Corpus
from hpcnn.data.text.pairs import Pairs
from hpcnn.inference.translation.scoring import score_pairs
from hpcnn.inference.translation.translator import Translator
from hpcnn.metrics import Scores, Tally
from hpcnn.models.network import RowNetwork
from hpcnn.models.seq2seq import Seq2Seq
from hpcnn.parallel.allreduce import SharedBatch
from hpcnn.parallel.strategy import Strategy

MEASURED_ROWS = 2048


def _measure_statistics(
    network: RowNetwork, strategy: Strategy, corpus: Corpus, tape: ops.Tape
) -> None:
    """Give batch norm the means and variances that the current weights make of training rows.

    Running averages would belong to earlier weights, and under gossip to no model at all.
    """
    world, schedule, tape = (
        strategy.world,
        strategy.job.schedule,
        tape.twin(SharedBatch(strategy.world)),
    )
    batch = schedule.full_batch
    tape.measured_batches = min(-(-MEASURED_ROWS // batch), schedule.rows // batch)
    for step in range(tape.measured_batches):
        tape.begin(world.share(batch), batch)
        network(tape, corpus.train.take(schedule.indices(step, tape.rows)))
    for parameter, values in tape.measured.items():
        parameter.values[...] = values


def _score_rows(network: RowNetwork, strategy: Strategy, corpus: Corpus, tape: ops.Tape) -> Scores:
    if network.normalises:
        _measure_statistics(network, strategy, corpus, tape)
    world, valid, tally = strategy.world, corpus.valid, Tally()
    batch = max(strategy.job.schedule.full_batch, network.inference_rows)
    for start in range(0, len(valid), batch):
        size = min(batch, len(valid) - start)
        places = world.share(size)
        rows = valid.take(np.arange(start + places.start, start + places.stop))
        assert rows.y is not None
        tape.begin(places, size)
        tally.observe(network(tape, rows).data, rows.y)
    tallies = world.gather(tally)
    return world.on_root(lambda: Tally.merged(tallies).scores(network.encoding.target))


def score(strategy: Strategy, corpus: Corpus, tape: ops.Tape) -> Scores:
    network = strategy.job.network
    if isinstance(network, Seq2Seq) and isinstance(corpus.valid, Pairs):
        member = replace(network, precomputes=True), {p.name: p.values for p in strategy.parameters}
        return score_pairs(
            Translator([member], "fp32"), corpus.valid.texts, SearchConfig(), strategy.world
        )
    assert isinstance(network, RowNetwork)
    return _score_rows(network, strategy, corpus, tape)
