import math
import time
from collections import deque

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from hpcnn.autodiff.operation import Declaration, Role
from hpcnn.autodiff.parameters import Parameters
from hpcnn.config import OptimizerConfig, TrainConfig
from hpcnn.config.options import build
from hpcnn.errors import UserError
from hpcnn.kernels import cpu
from hpcnn.optim.optimizer import optimizer_named
from hpcnn.parallel.hogwild import Lookahead
from hpcnn.parallel.server.accumulator import Accumulator
from hpcnn.parallel.server.dispatcher import NO_SHARE, Dispatcher
from hpcnn.parallel.strategy import Shares
from hpcnn.training.preparation import load_corpus
from tests.support import (
    corpus_of,
    corpus_with_ids,
    one_epoch,
    text_corpus,
    train_to_the_end,
    trainer_for,
    whole_weights,
)


@pytest.mark.parametrize("workers, limit", [(4, 0.445), (8, 0.209)])
def test_the_largest_stable_rate_at_a_fixed_delay(workers, limit):
    def final_swing(rate):
        config = OptimizerConfig(optimizer="sgd", lr=rate, momentum=0)
        optimizer, x = (
            optimizer_named("sgd")(
                config, 1, Parameters(cpu, [Declaration("x", (1, 16), Role.VECTOR)])
            ),
            np.ones(16, np.float32),
        )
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


@given(
    st.lists(st.floats(0.01, 3), min_size=1, max_size=6),
    st.integers(0, 8),
    st.integers(1, 99),
    st.integers(1, 6),
)
def test_whatever_the_speeds_each_share_is_applied_once_and_fresh(paces, bound, steps, per_step):
    dispatcher, applied, now = Dispatcher(range(len(paces)), bound, per_step), [], 0
    while dispatcher.next_share < steps * per_step:
        orders = dispatcher.begin(steps * per_step, now + 1)
        due = {
            o.worker: (now + paces[o.worker], len(applied))
            for o in orders
            if o.following != NO_SHARE
        }
        while due:
            worker = min(due, key=due.get)
            now, seen = due.pop(worker)
            order = dispatcher.finished(worker, now)
            assert (order.accepted != NO_SHARE) == (len(applied) - seen <= bound)
            applied += [order.accepted] * (order.accepted != NO_SHARE)
            if order.following != NO_SHARE:
                due[worker] = now + paces[worker], len(applied)
        assert sorted(applied) == list(range(dispatcher.next_share))
        assert dispatcher.next_share % per_step == 0


def in_rotation(trainer, workers, read, write):
    """A cluster of equal workers: each gradient lands after one from each of the others."""
    shares, parameters = Shares(trainer.schedule, workers), trainer.strategy.parameters
    count = trainer.schedule.total_steps * shares.per_step
    points = deque(read(worker).copy() for worker in range(workers))
    for share in range(count):
        assignment, worker = shares.assignment(share), share % workers
        parameters.values[...] = points.popleft()
        trainer.gradient(assignment)
        write(worker, assignment.step, parameters.gradient, shares.weight(assignment))
        points.append(read(worker).copy())


def optimizer_on(values, trainer):
    parameters = trainer.network.declare(cpu, trainer.strategy.layout)
    parameters.place(values)
    update, steps = trainer.strategy.job.update, trainer.schedule.total_steps
    return optimizer_named(update.optimizer)(update, steps, parameters)


def simulate_server(trainer, values, workers):
    accumulator = Accumulator(optimizer_on(values, trainer), workers)

    def write(worker, step, gradient, weight):
        accumulator.inbox[...] = weight * gradient
        accumulator.add({})

    in_rotation(trainer, workers, lambda worker: accumulator.forecast, write)


def simulate_hogwild(trainer, values, workers):
    optimizers = [optimizer_on(values, trainer) for _ in range(workers)]
    ranks = [Lookahead(optimizer) for optimizer in optimizers]

    def write(worker, step, gradient, weight):
        optimizers[worker].parameters.gradient[...] = gradient
        ranks[worker].update(step, weight, workers - 1)

    in_rotation(trainer, workers, lambda worker: ranks[worker].point, write)


@pytest.mark.parametrize("simulate", [simulate_server, simulate_hogwild])
@pytest.mark.parametrize("workers", [2, 7, 16])
@pytest.mark.parametrize("optimizer, lr", [("sgd", 1.5), ("adam", 0.003)])
def test_delay_costs_little_at_a_rate_that_suits_one_rank(alone, simulate, workers, optimizer, lr):
    options = {"data": ["synthetic:8192"], "model": "npt-1", "hidden": (32, 32), "steps": 64}
    options |= {"batch_size": 256, "valid_fraction": 0.0625, "optimizer": optimizer, "lr": lr}
    corpus = load_corpus(build(TrainConfig, options), alone)
    ours, reference = (trainer_for(alone, corpus, strategy="allreduce", **options) for _ in "ab")
    values, before = ours.strategy.parameters.values.copy(), ours.validate()["loss"]
    simulate(ours, values, workers)
    ours.strategy.parameters.values[...] = values
    train_to_the_end(reference)
    gain, wanted = (before - trainer.validate()["loss"] for trainer in (ours, reference))
    assert gain > 0.9 * wanted > 0


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_the_shares_of_a_step_add_up_to_its_update(alone, optimizer):
    options = {"hidden": (7,), "batch_size": 7, "steps": 9, "clip": 0.2, "optimizer": optimizer}
    ours, reference = (trainer_for(alone, corpus_with_ids(49, 50), **options) for _ in "ab")
    parameters, shares = ours.strategy.parameters, Shares(ours.schedule, 3)
    server = optimizer_on(parameters.values, ours)
    accumulator = Accumulator(server, 3)
    for assignment in map(shares.assignment, range(27)):
        ours.gradient(assignment)
        weight, sparse = shares.weight(assignment), parameters.table_gradients["embedding"]
        accumulator.inbox[...] = weight * parameters.gradient
        own = sparse._replace(rows=sparse.rows.copy(), values=weight * sparse.values)
        accumulator.add({"embedding": own})
    train_to_the_end(reference)
    assert_allclose(whole_weights(ours), whole_weights(reference), atol=1e-5)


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
    assert strategy == "hogwild" or max(world.allgather(trainer.strategy.optimizer.updates)) == 102
    with trainer.strategy.agreed_model():
        assert trainer.validate()["accuracy"] > 0.9
        assert len(set(world.allgather(trainer.strategy.parameters.values.tobytes()))) == 1
    trainer.strategy.cleanup.close()


@pytest.mark.mpi
@pytest.mark.parametrize("strategy", ["server", "hogwild"])
@pytest.mark.parametrize("text", [False, True])
def test_a_short_batch_may_leave_shares_empty(world, strategy, text):
    corpus = text_corpus(13) if text else corpus_with_ids(13, 50)
    options = {"model": "seq2seq", "embedding": 4} if text else {}
    options |= {"strategy": strategy} if world.size > 1 else {}
    trainer = trainer_for(world, corpus, hidden=(4,), batch_size=6, epochs=1, clip=1, **options)
    assert one_epoch(trainer).samples == 13
    assert np.isfinite(whole_weights(trainer)).all()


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
            trainer.strategy.update(Shares(trainer.schedule, 1).assignment(0))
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
