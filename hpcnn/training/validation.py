"""Scoring the current parameters on the validation data. All ranks take part."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from hpcnn import heartbeat, ops
from hpcnn.arithmetic import ceil_div
from hpcnn.config import SearchConfig
from hpcnn.data.corpus import Corpus
from hpcnn.data.rows import Dataset, Rows
from hpcnn.data.target import Target
from hpcnn.data.text.pairs import Pairs
from hpcnn.inference.translation.scoring import score_pairs
from hpcnn.inference.translation.translator import Translator
from hpcnn.kernels import Array
from hpcnn.metrics import Scores, Tally
from hpcnn.models.network import RowNetwork
from hpcnn.models.seq2seq import Seq2Seq
from hpcnn.parallel.allreduce import SharedBatch
from hpcnn.parallel.strategy import Strategy
from hpcnn.parallel.world import World

MEASURED_ROWS = 2048


def _measure_statistics(
    network: RowNetwork, strategy: Strategy, corpus: Corpus, tape: ops.Tape
) -> None:
    """Give batch norm the means and variances that the current weights make of training rows.

    Running averages would belong to earlier weights, and under gossip to no model at all.
    """
    world = strategy.world
    schedule = strategy.job.schedule
    tape = tape.twin(SharedBatch(strategy.world))
    batch = schedule.full_batch
    tape.measured_batches = min(ceil_div(MEASURED_ROWS, batch), schedule.rows // batch)
    for step in range(tape.measured_batches):
        tape.begin(world.share(batch), batch)
        network(tape, corpus.train.take(schedule.indices(step, tape.rows)))
    for parameter, values in tape.measured.items():
        parameter.values[...] = values


def score_rows(
    world: World,
    valid: Dataset,
    target: Target,
    batch: int,
    outputs: Callable[[Rows, range, int], Array],
) -> Scores:
    """`outputs` gets this rank's rows of a batch, their places in it, and its size."""
    tally = Tally()
    for start in range(0, len(valid), batch):
        heartbeat.beat()
        size = min(batch, len(valid) - start)
        places = world.share(size)
        rows = valid.take(np.arange(start + places.start, start + places.stop))
        tally.observe(outputs(rows, places, size), np.asarray(rows.y), target)
    tallies = world.gather(tally)
    return world.on_root(lambda: Tally.merged(tallies).scores(target))


def score(strategy: Strategy, corpus: Corpus, tape: ops.Tape) -> Scores:
    network = strategy.job.network
    if isinstance(network, Seq2Seq) and isinstance(corpus.valid, Pairs):
        member = replace(network, precomputes=True), {p.name: p.values for p in strategy.parameters}
        return score_pairs(
            Translator([member], "fp32"), corpus.valid.texts, SearchConfig(), strategy.world
        )
    assert isinstance(network, RowNetwork)
    if network.normalises:
        _measure_statistics(network, strategy, corpus, tape)

    def outputs(rows: Rows, places: range, size: int) -> Array:
        tape.begin(places, size)
        return network(tape, rows).data

    batch = max(strategy.job.schedule.full_batch, network.inference_rows)
    return score_rows(strategy.world, corpus.valid, network.encoding.target, batch, outputs)
