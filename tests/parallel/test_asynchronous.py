import math
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from hpcnn.config import OptimizerConfig
from hpcnn.errors import UserError
from hpcnn.kernels import cpu
from hpcnn.ops.parameters import Parameters
from hpcnn.optim import Optimizer
from hpcnn.parallel.dispatcher import NO_STEP, Dispatcher
from tests.support import corpus_of, one_epoch, train_to_the_end, trainer_for, whole_weights


@pytest.mark.parametrize("workers, limit", [(4, 0.445), (8, 0.209)])
def test_the_largest_stable_rate_at_a_fixed_delay(workers, limit):
    def final_swing(rate):
        config = OptimizerConfig(optimizer="sgd", lr=rate, momentum=0)
        optimizer, x = Optimizer(config, 1, Parameters(cpu), range(1)), np.ones(1, np.float32)
        dispatcher, past = Dispatcher(range(workers), workers), []
        taken = {order.worker: x.copy() for order in dispatcher.begin(10**6, math.inf)}
        for worker in list(range(workers)) * (20_000 // workers):
            order = dispatcher.finished(worker, 0)
            optimizer.apply(x, taken[worker], order.accepted)  # the gradient of x^2 / 2 is x
            taken[worker] = x.copy()
            past.append(x[0])
        assert max(dispatcher.staleness) == workers - 1
        return np.abs(past[-100:]).max()

    assert final_swing(limit - 0.001) < 0.1 and final_swing(limit + 0.001) > 10


@given(st.lists(st.floats(0.01, 3), min_size=1, max_size=6), st.integers(0, 8), st.integers(1, 99))
def test_whatever_the_speeds_each_step_is_applied_once_and_fresh(paces, bound, steps):
    dispatcher, applied, now = Dispatcher(range(len(paces)), bound), [], 0
    while dispatcher.next_step < steps:
        orders = dispatcher.begin(steps, now + 1)
        due = {
            o.worker: (now + paces[o.worker], len(applied))
            for o in orders
            if o.following != NO_STEP
        }
        while due:
            worker = min(due, key=due.get)
            now, seen = due.pop(worker)
            order = dispatcher.finished(worker, now)
            assert (order.accepted != NO_STEP) == (len(applied) - seen <= bound)
            applied += [order.accepted] * (order.accepted != NO_STEP)
            if order.following != NO_STEP:
                due[worker] = now + paces[worker], len(applied)
        assert sorted(applied) == list(range(dispatcher.next_step))


def watched(trainer, pause=lambda: None):
    """Collects the rows whose gradients this rank gets applied."""
    rows, update = [], trainer.strategy.update

    def recording(assignment):
        pause()
        if accepted := update(assignment):
            rows.extend(trainer.schedule.indices(*assignment[:2]))
        return accepted

    trainer.strategy.update = recording
    return rows


@pytest.mark.mpi
@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_one_worker_matches_one_rank_however_many_serve(world, alone, optimizer):
    options = {
        "hidden": (9, 5),
        "dropout": 0.2,
        "batch_size": 16,
        "steps": 20,
        "clip": 0.5,
        "optimizer": optimizer,
    }
    if world.size == 1:
        with pytest.raises(UserError, match="needs at least 2 ranks, not 1"):
            trainer_for(world, corpus_of(99), strategy="server", **options)
        return
    ours = trainer_for(world, corpus_of(99), strategy="server", servers=world.size - 1, **options)
    reference = trainer_for(alone, corpus_of(99), **options)
    assert_allclose(train_to_the_end(ours), train_to_the_end(reference), atol=1e-5)
    assert_allclose(whole_weights(ours), whole_weights(reference), atol=1e-5)


@pytest.mark.mpi
@pytest.mark.parametrize("strategy", ["server", "hogwild"])
def test_each_row_is_used_once_an_epoch_and_the_ranks_agree(world, strategy):
    options = {
        "strategy": strategy,
        "servers": max(1, world.size // 3) if strategy == "server" else None,
    }
    trainer = trainer_for(
        world,
        corpus_of(403, 50),
        batch_size=8,
        epochs=2,
        hidden=(32,),
        **options if world.size > 1 else {},
    )
    rows = watched(trainer)
    for _ in range(2):
        rows.clear()
        assert one_epoch(trainer).samples == 403
        assert sorted(np.concatenate(world.allgather(rows))) == list(range(403))
    with trainer.strategy.agreed_model():
        assert trainer.validate()["accuracy"] > 0.9
        assert len(set(world.allgather(trainer.strategy.parameters.values.tobytes()))) == 1
    trainer.strategy.cleanup.close()


@pytest.mark.mpi
def test_hogwild_ranks_update_the_same_weights(world):
    trainer = trainer_for(
        world, corpus_of(10), strategy="hogwild", optimizer="sgd", lr=1, momentum=0
    )
    parameters = trainer.strategy.parameters
    before = parameters.values.copy()
    parameters.gradient[...] = 1
    for turn in range(world.size):
        world.barrier()
        if turn == world.rank:
            trainer.strategy.update(trainer.strategy.whole_batch(0))
    world.barrier()
    assert_allclose(parameters.values, before - world.size, atol=1e-5)


def paused_worker():
    """Run on four ranks by a test in commands/test_strategies.py."""
    from hpcnn.parallel.world import World

    world = World.start()
    options = {
        "strategy": "server",
        "max_staleness": 2,
        "batch_size": 1,
        "epochs": 1,
        "hidden": (4,),
    }
    trainer, pauses = trainer_for(world, corpus_of(600), **options), [5] * (world.rank == 2)
    rows = watched(trainer, lambda: time.sleep(pauses.pop() if pauses else 0.01))
    one_epoch(trainer)
    report = trainer.strategy.report()
    assert sorted(np.concatenate(world.allgather(rows))) == list(range(600))
    assert len(report["staleness_counts"]) <= 3 and sum(report["staleness_counts"]) == 600
    assert report["recomputed"] >= 1
    # Had the others waited for it at the end of a round, it would have a third of the rest.
    assert report["worker_batches"][1] < 60
