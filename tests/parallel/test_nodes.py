"""However the ranks are divided into nodes, the exact strategies give the one-rank result."""

import mmap
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from examples.gated import gated
from hpcnn.parallel.grid.shape import GridShape
from hpcnn.parallel.nodes import Nodes
from hpcnn.parallel.team import Mailbox, Team
from tests.support import (
    DIVISIONS,
    corpus_of,
    corpus_with_ids,
    one_epoch,
    text_corpus,
    train_to_the_end,
    trainer_for,
    whole_weights,
)

pytestmark = pytest.mark.mpi
every_division = pytest.mark.parametrize("division", DIVISIONS)


@pytest.fixture(autouse=True)
def small_buckets(monkeypatch):
    monkeypatch.setattr("hpcnn.autodiff.parameters.SHARD_VALUES", 4)


def outcome(world, corpus, **options):
    trainer = trainer_for(world, corpus, **options)
    found = train_to_the_end(trainer), whole_weights(trainer)
    trainer.strategy.cleanup.close()
    return found


@every_division
def test_every_grid_with_its_replicas(divided, alone, division):
    world, corpus = divided(division), corpus_of(65, 23)
    for number, grid in enumerate(GridShape.within(world.size)):
        options = {"hidden": (37, 13, 21), "dropout": 0.2, "batch_size": 21, "steps": 6}
        options |= {"optimizer": "adamw", "clip": 0.3 if number % 2 else None}
        found, wanted = (
            outcome(world, corpus, grid=grid, **options),
            outcome(alone, corpus, **options),
        )
        for ours, reference in zip(found, wanted, strict=True):
            assert_allclose(ours, reference, atol=1e-5, err_msg=str(grid))


@pytest.mark.parametrize("precision", ["fp32", "int16"])
def test_what_every_rank_of_a_grid_keeps_whole_stays_the_same_on_all(divided, precision):
    world = divided("uneven")
    grid = next(grid for grid in GridShape.within(world.size) if max(grid) > (world.size > 1))
    options = {"forward": gated, "precision": precision, "batch_size": 40, "steps": 4}
    trainer = trainer_for(world, corpus_of(160), grid=grid, **options)
    train_to_the_end(trainer)
    gain = trainer.strategy.parameters["norm.gain"].values
    assert (gain != 1).any() and len(set(world.allgather(gain.tobytes()))) == 1


@every_division
@pytest.mark.parametrize("data", ["ids", "text"])
def test_tables(divided, alone, division, data):
    corpus, options = corpus_with_ids(50, 700, used=300), {"hidden": (7,), "clip": 0.2}
    if data == "text":
        corpus, options = text_corpus(words=70), {"model": "seq2seq", "hidden": (6,)}
    options |= {"strategy": "allreduce", "optimizer": "sgd", "batch_size": 17, "steps": 5}
    found = outcome(divided(division), corpus, **options)
    for ours, reference in zip(found, outcome(alone, corpus, **options), strict=True):
        assert_allclose(ours, reference, atol=1e-5)


@pytest.mark.parametrize("strategy", ["allreduce", "cannon"])
def test_narrow_messages_are_half_as_long_and_lose_no_small_update(divided, strategy):
    world, moves, sent = divided("a node each"), [], []
    for precision in ("fp32", "int16"):
        # The steps are far below what 16 bits of a weight could hold.
        options = {"hidden": (64,) * 4, "optimizer": "sgd", "lr": 1e-4, "batch_size": 96}
        trainer = trainer_for(
            world, corpus_of(288, width=64), strategy=strategy, precision=precision, **options
        )
        start = whole_weights(trainer)
        sent.append(one_epoch(trainer).bytes_sent)
        moves.append(whole_weights(trainer) - start)
        if strategy == "allreduce":
            assert len(set(world.allgather(trainer.strategy.parameters.values.tobytes()))) == 1
    assert np.linalg.norm(moves[1] - moves[0]) < 0.05 * np.linalg.norm(moves[0])
    assert sent[1] <= 1e-6 + (0.5 if strategy == "allreduce" else 0.65) * sent[0]


@every_division
def test_the_bytes_of_allreduce_follow_the_nodes_and_not_the_ranks(divided, division):
    world = divided(division)
    trainer = trainer_for(world, corpus_of(8), strategy="allreduce", hidden=(50, 9), batch_size=8)
    size = 4 * trainer.strategy.parameters.size
    total = one_epoch(trainer).bytes_sent * world.size
    assert total == pytest.approx(2 * size * (world.node_count - 1))


def test_a_full_softmax_sends_each_node_the_vocabulary_twice_at_most(divided):
    world, options = divided("a node each"), {"model": "seq2seq", "hidden": (8,), "steps": 1}
    trainer = trainer_for(world, text_corpus(words=3000), strategy="allreduce", **options)
    parameters = trainer.strategy.parameters
    most = 2 * (4 * parameters.dense_size + 3200 * (8 + 4 * parameters.tables[0].shape[1]))
    assert one_epoch(trainer).bytes_sent < most


def test_a_node_has_one_copy_of_the_weights_and_none_in_dev_shm(world):
    strategy = trainer_for(world, corpus_of(9), strategy="allreduce").strategy
    strategy.write_shared(lambda: strategy.parameters.values.fill(7))
    assert (strategy.parameters.values == 7).all()
    maps = Path("/proc/self/maps").read_text()
    assert world.size == 1 or "memfd:hpcnn" in maps


def test_ranks_that_cannot_share_memory_send_messages(world, alone, monkeypatch):
    def refuse(*_):
        raise OSError("no address space")

    options = {"hidden": (9, 5), "batch_size": 8, "steps": 4}
    wanted = outcome(alone, corpus_of(30), **options)[1]
    if world.rank == world.size - 1:
        monkeypatch.setattr(mmap, "mmap", refuse)
    for strategy in ("allreduce", "cannon"):
        found = outcome(world, corpus_of(30), strategy=strategy, **options)[1]
        assert_allclose(found, wanted, atol=1e-5)


@every_division
def test_sums_and_mail_in_quick_succession(divided, division):
    world = divided(division)
    team = Team.on_node(world)
    with Nodes(world, team) as nodes:
        mailbox, ranks = Mailbox(team), np.arange(world.size)
        for turn in range(20):
            nodes.add_up(values := np.full(turn + 1, world.rank * turn, np.float64))
            assert_array_equal(values, [ranks.sum() * turn] * (turn + 1))
            parts = [np.full((to * turn, 2), team.rank + turn) for to in range(team.size)]
            wanted = np.repeat(np.arange(team.size) + turn, team.rank * turn)
            assert_array_equal(mailbox.exchange(parts), np.c_[wanted, wanted])


@pytest.mark.parametrize("division", ["pairs", "uneven"])
@pytest.mark.parametrize("options", ["average", "gossip", "gossip sign", "gossip sign all"])
def test_nodes_as_workers_agree_on_a_model_that_has_learned(divided, division, options):
    options = dict(zip(("strategy", "compress", "mix_rows"), options.split(), strict=False))
    world, usual = divided(division), {"hidden": (), "lr": 0.03, "batch_size": 36, "epochs": 3}
    trainer = trainer_for(world, corpus_with_ids(360, 50), worker="node", **usual, **options)
    train_to_the_end(trainer)
    copies = set(world.node.allgather(trainer.strategy.parameters.values.tobytes()))
    with trainer.strategy.agreed_model():
        assert trainer.validate()["accuracy"] == 1
    assert len(copies) == 1
