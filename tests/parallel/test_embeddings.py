import numpy as np
import pytest
from numpy.testing import assert_allclose

from hpcnn.errors import UserError
from tests import oracle
from tests.ops.test_gradients import Step, finite_differences
from tests.support import (
    corpus_with_ids,
    normal,
    one_epoch,
    train_to_the_end,
    trainer_for,
    whole_weights,
)

pytestmark = pytest.mark.mpi


def test_the_sparse_gradient_agrees_with_finite_differences(alone):
    corpus = corpus_with_ids(9, 8, used=3)
    run = Step(
        trainer_for(alone, corpus, hidden=(3,)).task, oracle, corpus.train.take(np.arange(9))
    )
    dense, table = run.gradient(), np.zeros((8, 16))
    rows, values = run.parameters.table_gradients["embedding"]
    table[rows] = values
    assert rows.tolist() == [0, 1, 2, 4, 5, 6]
    assert_allclose(np.append(table, dense), finite_differences(run), atol=1e-7)


@pytest.mark.parametrize("strategy", ["allreduce", "server"])
def test_the_one_rank_result(world, alone, strategy):
    options = {"hidden": (7,), "batch_size": 7, "steps": 20, "clip": 0.2, "weight_decay": 0.01}
    parallel = (
        {"strategy": strategy, "servers": world.size - 1}
        if strategy == "server" and world.size > 1
        else {}
    )
    ours = trainer_for(world, corpus_with_ids(50, 50), **options, **parallel)
    reference = trainer_for(alone, corpus_with_ids(50, 50), **options)
    assert_allclose(train_to_the_end(ours), train_to_the_end(reference), atol=1e-5)
    assert_allclose(whole_weights(ours), whole_weights(reference), atol=1e-5)


@pytest.mark.parametrize("strategy", ["gossip", "gossip sign", "average", "hogwild", "server"])
def test_every_strategy_learns_from_ids_alone(world, strategy):
    options = (
        dict(zip(("strategy", "compress"), strategy.split(), strict=False))
        if world.size > 1
        else {}
    )
    trainer = trainer_for(
        world, corpus_with_ids(720, 50), hidden=(), lr=0.02, batch_size=36, epochs=4, **options
    )
    train_to_the_end(trainer)
    with trainer.strategy.agreed_model():
        assert trainer.validate()["accuracy"] == 1


def test_cannon_refuses_by_name(world):
    with pytest.raises(UserError, match="cannon cannot train the embeddings"):
        trainer_for(world, corpus_with_ids(9, 50), strategy="cannon")


@pytest.mark.parametrize("strategy", ["allreduce", "server", "gossip", "average"])
def test_only_the_rows_in_use_travel(world, strategy):
    corpus = corpus_with_ids(1280, 1_000_000, used=500_000)
    options = {"hidden": (), "batch_size": 128, "strategy": strategy if world.size > 1 else "auto"}
    trainer, before = trainer_for(world, corpus, **options), world.traffic.bytes
    one_epoch(trainer)
    assert (world.traffic.bytes - before) / 10 < 100_000


@pytest.mark.parametrize("options", ["gossip", "gossip sign", "average"])
def test_mixing_touched_rows_keeps_the_mean_and_agrees_on_them(world, options):
    options = dict(zip(("strategy", "compress"), options.split(), strict=False))
    strategy = trainer_for(world, corpus_with_ids(9, 50), **options).strategy
    table, rows = strategy.parameters["embedding"].values, np.array([3, 40])
    table[rows] += normal(2, 16, seed=world.rank)
    mean = np.mean(world.allgather(table), axis=0)
    for _ in range(60 * world.size * (world.size > 1)):
        strategy.touched["embedding"].add(
            rows[: 1 + world.rank % 2]
        )  # only every other rank uses the second
        strategy.mix()
    assert_allclose(np.mean(world.allgather(table), axis=0), mean, atol=1e-5)
    assert_allclose(table[3], mean[3], atol=1e-3)
