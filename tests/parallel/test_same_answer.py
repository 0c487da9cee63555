"""allreduce and cannon give the one-rank result."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from hpcnn.autodiff.values import Value
from hpcnn.data.rows import Rows, StoredRows
from hpcnn.data.target import Values
from hpcnn.models.rows import RowProgram
from hpcnn.ops.dropout import Dropout
from tests.support import corpus_of, normal, train_to_the_end, trainer_for, whole_weights

pytestmark = pytest.mark.mpi
both = pytest.mark.parametrize("strategy", ["allreduce", "cannon"])


@both
@pytest.mark.parametrize(
    "options",
    [
        {"optimizer": "adam", "lr": 0.003, "weight_decay": 0.01},
        {"optimizer": "sgd", "lr": 0.1, "clip": 0.2, "warmup": 5, "schedule": "cosine"},
    ],
    ids=["adam", "sgd"],
)
def test_twenty_steps_with_dropout_on_awkward_shapes(world, alone, strategy, options):
    options = {**options, "hidden": (37, 13, 5), "dropout": 0.2, "batch_size": 29, "steps": 20}
    ours = trainer_for(world, corpus_of(101, 23), strategy=strategy, **options)
    reference = trainer_for(alone, corpus_of(101, 23), **options)
    assert_allclose(train_to_the_end(ours), train_to_the_end(reference), atol=1e-5)
    assert_allclose(whole_weights(ours), whole_weights(reference), atol=1e-5)
    assert ours.validate() == pytest.approx(reference.validate(), abs=1e-5)


@both
def test_a_last_batch_that_leaves_ranks_idle(world, alone, strategy):
    options = {"hidden": (4,), "batch_size": 4, "epochs": 2, "strategy": strategy}
    ours, reference = (trainer_for(w, corpus_of(10), **options) for w in (world, alone))
    assert_allclose(train_to_the_end(ours), train_to_the_end(reference), atol=1e-5)
    assert ours.strategy.step == 6
    assert_allclose(whole_weights(ours), whole_weights(reference), atol=1e-5)


@both
def test_accuracy_counts_each_row_once(world, alone, strategy):
    corpus = corpus_of(10, valid_rows=10)
    reference, rows = trainer_for(alone, corpus), corpus.valid.take(np.arange(10))
    reference.run.begin(range(10), 10)
    answers = RowProgram(reference.network.graph, corpus.encoding)(reference.run, rows).data.argmax(
        axis=1
    )
    labels = np.int32((answers + (np.arange(10) >= 7)) % 3)
    valid = type(corpus.valid)(Rows(rows.x.copy(), labels))
    corpus = type(corpus)(corpus.encoding, corpus.train, valid)
    assert trainer_for(world, corpus, strategy=strategy).validate()["accuracy"] == 0.7


@both
@pytest.mark.three_ranks
def test_intervals_are_calibrated_on_the_same_rows(world, alone, strategy, monkeypatch):
    monkeypatch.setattr("hpcnn.inference.intervals.MOST_ROWS", 20)
    plain, rows = corpus_of(1), StoredRows(Rows(normal(100, 11), normal(100, 2)))
    encoding = replace(plain.encoding, target=Values(["a", "b"], [0, 0], [1, 1]))
    corpus, found = replace(plain, encoding=encoding, train=rows, valid=rows), []
    for ranks in (world, alone):
        trainer = trainer_for(ranks, corpus, hidden=(4,), strategy=strategy)
        trainer.validate()
        found.append(trainer.task.calibration(ranks))
    if world.is_root:
        assert found[0].ranks == found[1].ranks and found[0].ranks[-1] == 20
        assert_allclose(found[0].errors, found[1].errors, atol=1e-5)


def test_ranks_and_steps_have_their_own_dropout_masks(world):
    run, masks = trainer_for(world, corpus_of(10)).run, []
    for key in (1, 2):
        run.begin(world.share(world.size), world.size, key)
        for _ in range(2):
            ones = Value(np.ones((1, 256), np.float32))
            masks += world.allgather(Dropout(0.5, "examples").forward(run, ones).data.tobytes())
    assert len(set(masks)) == 4 * world.size


def test_clipping_applies_to_the_mean_gradient(world):
    options = {"optimizer": "sgd", "lr": 1, "momentum": 0, "clip": 2, "strategy": "allreduce"}
    strategy = trainer_for(world, corpus_of(10), **options).strategy
    strategy.write_shared(lambda: strategy.parameters.values.fill(0))
    # The ranks' own gradients have the mean 1, and the first is far above the limit.
    strategy.parameters.gradient[0] = (2 * world.size - 1 if world.is_root else -1) / world.size
    strategy.update(strategy.assignment(0))
    strategy.reducer.finish()
    assert strategy.parameters.values[0] == pytest.approx(-1)


def test_optimizer_state_and_cannon_weights_fall_with_the_ranks(world):
    for name in ("allreduce", "cannon"):
        strategy = trainer_for(
            world, corpus_of(10, width=60), strategy=name, hidden=(240, 240)
        ).strategy
        share = 1.1 * strategy.parameters.count / world.size
        assert strategy.optimizer.moments["first_moment"].size < share
    assert strategy.parameters.values.size < share


def test_resnet_with_crops_flips_and_idle_ranks(world, alone):
    corpus = corpus_of(13, 7, width=128)
    features = replace(corpus.encoding.features, shape=[8, 8, 2])
    corpus = replace(corpus, encoding=replace(corpus.encoding, features=features))
    options = {"model": "resnet20", "hidden": (3, 4), "augment": "crop-flip", "optimizer": "sgd"}
    ours, reference = (
        trainer_for(w, corpus, **options, batch_size=5, steps=3) for w in (world, alone)
    )
    assert_allclose(train_to_the_end(ours), train_to_the_end(reference), atol=1e-5)
    assert ours.validate() == pytest.approx(reference.validate(), abs=1e-5)
    assert_allclose(whole_weights(ours), whole_weights(reference), atol=1e-5)


def test_experts_with_dropout_and_balancing(world, alone):
    options = {
        "model": "moe",
        "experts": 3,
        "hidden": (6, 5),
        "dropout": 0.2,
        "batch_size": 11,
        "steps": 9,
    }
    ours, reference = (
        trainer_for(w, corpus_of(40), **options, optimizer="sgd") for w in (world, alone)
    )
    assert_allclose(train_to_the_end(ours), train_to_the_end(reference), atol=1e-5)
    assert_allclose(whole_weights(ours), whole_weights(reference), atol=1e-5)
