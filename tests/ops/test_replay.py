"""A replayed step gives the very bits of one that is not."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from examples.gated import absolute, gated
from hpcnn import ops
from hpcnn.data.rows import Rows, StoredRows
from hpcnn.kernels import cpu
from tests.support import (
    blobs,
    corpus_of,
    normal,
    one_epoch,
    train_to_the_end,
    trainer_for,
    whole_weights,
)


def tangled(tape, x, outputs):
    h = ops.dense(tape, x, "in", 6, "relu")
    ops.dense(tape, h, "unused", 2)
    for _ in range(2):
        h = h + ops.rms_norm(
            tape, ops.dropout(tape, ops.dense(tape, h, "again", 6, "sin"), 0.2), "norm"
        )
    return ops.dense(tape, ops.tanh(tape, h) / (2 + abs(h)), "out", outputs)


X, Y = blobs(50)
CASES = {
    "dropout": ({"hidden": (9, 1), "dropout": 0.2}, Rows(X, Y)),
    "own loss": (
        {"forward": gated, "loss": absolute, "task": "classification"},
        Rows(X, Y, np.abs(normal(50))),
    ),
    "shared weights": ({"forward": tangled}, Rows(X, Y, np.abs(normal(50)))),
    "int8": ({"hidden": (40, 33), "precision": "int8", "batch_size": 150}, Rows(*blobs(470))),
    "branches": (
        {"model": "tabular", "hidden": (5,), "branches": 2, "optimizer": "adam"},
        Rows(X, Y),
    ),
    "a teacher": ({"hidden": (5,)}, Rows(X, softmax(normal(50, 3), axis=1))),
}


@pytest.mark.mpi
@pytest.mark.parametrize(
    "strategy, division", [("allreduce", "pairs"), ("gossip", "one node"), ("cannon", "pairs")]
)
@pytest.mark.parametrize("case", CASES)
def test_with_a_short_last_batch_and_validation_between(
    divided, case, strategy, division, monkeypatch
):
    monkeypatch.setattr("hpcnn.autodiff.parameters.SHARD_VALUES", 1)
    options, rows = CASES[case]
    corpus = replace(corpus_of(1, valid_rows=90), train=StoredRows(rows))
    options = {"batch_size": 8, "epochs": 3, "strategy": strategy, **options}
    replayed, plain = (trainer_for(divided(division), corpus, **options) for _ in "ab")
    assert replayed.passes.replay
    plain.passes.replay = None
    for _ in range(3):
        assert one_epoch(replayed).loss == one_epoch(plain).loss
        assert replayed.validate() == plain.validate()
    assert_array_equal(whole_weights(replayed), whole_weights(plain))


@pytest.mark.mpi
def test_a_step_that_numpy_has_a_part_in_is_not_replayed(alone):
    def forward(tape, x, outputs):
        return ops.maximum(tape, ops.dense(tape, x, "out", outputs), 0)

    assert not trainer_for(alone, corpus_of(9), forward=forward).passes.replay


@pytest.mark.parametrize("case", CASES)
def test_threads_with_their_own_rows_give_one_threads_result(alone, case, monkeypatch):
    monkeypatch.setattr("hpcnn.planning.choice.ROWS_A_THREAD", 1)
    options, rows = CASES[case]
    corpus = replace(corpus_of(1, valid_rows=90), train=StoredRows(rows))
    options, found = {"batch_size": 8, "epochs": 3, **options, "optimizer": "sgd"}, []
    for threads in (3, 1):
        cpu.use_threads(threads)
        trainer = trainer_for(alone, corpus, **options)
        assert len(trainer.passes.runs) == threads
        found.append(np.append(train_to_the_end(trainer), whole_weights(trainer)))
    assert_allclose(*found, atol=2e-3 if case == "int8" else 1e-5)


def test_a_failure_on_another_thread_is_raised():
    traces, divisors = [cpu.trace(), cpu.trace()], [2.0, 4.0]
    for number, trace in enumerate(traces):
        trace.record(lambda number: 1 / divisors[number], number)
    cpu.use_threads(2)
    assert cpu.replay(traces) == 0.75
    divisors[1] = 0
    with pytest.raises(ZeroDivisionError):
        cpu.replay(traces)
