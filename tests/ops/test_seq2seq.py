import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from hpcnn.autodiff.layout import Layout
from hpcnn.autodiff.parameters import Parameters
from hpcnn.autodiff.passes import Pass
from hpcnn.data.rows import Rows
from hpcnn.data.text.buckets import bucketed
from hpcnn.data.text.pairs import ByLength
from hpcnn.kernels import cpu
from hpcnn.ops.words import sampled
from hpcnn.tasks.translation import Translation
from tests import oracle
from tests.ops.test_gradients import Step, table_gradient, task_for
from tests.support import (
    normal,
    one_epoch,
    text_corpus,
    train_to_the_end,
    trainer_for,
    whole_weights,
)


@pytest.mark.parametrize("cell", ["lstm", "gru"])
@pytest.mark.parametrize("widths, sample", [((38,), 0), ((6, 10), 7)])
def test_gradients_agree_with_finite_differences_in_float64(path, cell, widths, sample):
    corpus = text_corpus()
    network = task_for(
        corpus.encoding,
        model="seq2seq",
        hidden=widths,
        embedding=9,
        cell=cell,
        dropout=0.2,
        softmax_sample=sample,
    )
    rows = corpus.train.take(np.arange(5))
    ours, exact = Step(network, cpu, rows), Step(network, oracle, rows)

    def mean_loss():
        return exact.loss() * 5 / network.terms(rows)

    assert ours.loss() * 5 / network.terms(rows) == pytest.approx(mean_loss(), rel=1e-6)
    ours.gradient()
    table = ours.parameters["embedding"]
    table.gradient = table.view(table_gradient(ours.parameters))
    for mine, theirs in zip(ours.parameters, exact.parameters, strict=True):
        way, losses = np.float64(normal(*mine.shape)), []
        for change in (1e-6, -2e-6, 1e-6):
            theirs.values += change * way
            losses.append(mean_loss())
        slope = (losses[0] - losses[1]) / 2e-6
        assert np.vdot(mine.gradient, way) == pytest.approx(slope, rel=1e-4, abs=2e-7), mine.name


def test_a_sentences_loss_does_not_depend_on_its_batch():
    corpus = text_corpus()
    network = task_for(corpus.encoding, model="seq2seq", hidden=(6, 8), embedding=5)
    losses = [
        Step(network, cpu, corpus.train.take(np.array(some))).loss() * len(some)
        for some in ([0], [1], [2], [0, 1, 2])
    ]
    assert sum(losses[:3]) == pytest.approx(losses[3], rel=1e-6)


def test_the_sampled_softmax_has_each_target_once_and_the_right_sum_on_average():
    run, targets, sums = Pass(Parameters(cpu), Layout()), np.array([3, 50, 50, 99]), []
    powers = np.exp(normal(100))
    for key in range(2000):
        run.begin(range(1), 1, key)
        words, log_weights = sampled(run, 100, 30, targets)
        assert len(set(words)) == len(words) and {*range(15), 50, 99} <= set(words)
        sums.append(powers[words] @ np.exp(log_weights))
    assert np.mean(sums) == pytest.approx(powers.sum(), rel=0.02)


@given(st.lists(st.integers(2, 40), min_size=1, max_size=300), st.integers(1, 200))
def test_buckets_use_each_sentence_once_an_epoch(lengths, words):
    schedule = bucketed(ByLength.of(np.array(lengths)), words, 0)
    steps = range(schedule.steps_per_epoch, 2 * schedule.steps_per_epoch)
    batches = [schedule.indices(step, range(schedule.batch_size(step))) for step in steps]
    assert sorted(np.concatenate(batches)) == list(range(len(lengths))) and all(map(len, batches))
    order = sorted(range(len(lengths)), key=lengths.__getitem__)
    assert np.concatenate(schedule.buckets).tolist() == order


@pytest.mark.mpi
def test_the_one_rank_result_with_dropout_and_a_sampled_softmax(world, alone):
    options = {
        "model": "seq2seq",
        "hidden": (6,),
        "embedding": 5,
        "softmax_sample": 8,
        "optimizer": "sgd",
    }
    options |= {"batch_size": 25, "steps": 6, "lr": 0.5, "warmup": 0}
    ours, reference = (trainer_for(w, text_corpus(words=30), **options) for w in (world, alone))
    assert_allclose(train_to_the_end(ours), train_to_the_end(reference), atol=1e-5)
    assert_allclose(whole_weights(ours), whole_weights(reference), atol=1e-5)


@pytest.mark.mpi
def test_the_loss_is_a_mean_over_tokens_and_not_over_ranks(world, monkeypatch):
    corpus = text_corpus(pairs=2)
    corpus.train.target = type(corpus.train.target).of([[0], [0] * 9])

    def loss(self, run, rows: Rows, divisor):
        return sum(4.0 if n == 1 else float(n) for n in (rows.y >= 0).sum(axis=1))

    monkeypatch.setattr(Translation, "loss", loss)
    assert one_epoch(trainer_for(world, corpus, model="seq2seq", hidden=(2,))).mean_loss == 1.3
