"""SOAP and the running average, against float64 and against one rank."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from hpcnn.autodiff.operation import Declaration, Role
from hpcnn.autodiff.parameters import Parameters
from hpcnn.config import OptimizerConfig
from hpcnn.errors import UserError
from hpcnn.kernels import cpu
from hpcnn.optim import soap
from tests.support import corpus_of, normal, one_epoch, trainer_for, whole_weights


def declared(*shapes):
    roles = (Role.VECTOR if shape[0] == 1 else Role.MATRIX for shape in shapes)
    p = Parameters(cpu, map(Declaration, "abcdefgh", shapes, roles))
    p.place(p.zeros(p.size))
    return p


def soap_in_float64(w, gradients, rate, decay, rotated):
    """It keeps the first moment unrotated, as the paper does."""
    first, second = np.zeros((2, *w.shape))
    covariances, bases = [np.zeros((n, n)) for n in w.shape], [np.eye(n) for n in w.shape]
    for t, g in enumerate(gradients, 1):
        for axis in rotated:
            if t < 8 or t % 2 == 0:
                covariances[axis] += g.T @ g if axis else g @ g.T
            if t in (1, 2, 4) or t % 8 == 0:
                order = np.argsort(-np.diag(bases[axis].T @ covariances[axis] @ bases[axis]))
                bases[axis] = np.linalg.qr(covariances[axis] @ bases[axis][:, order])[0]
                second, covariances[axis] = second.take(order, axis), 0.3 * covariances[axis]
        left, right = bases
        if rotated and (t in (1, 2, 4) or t % 8 == 0):
            second = np.maximum(second, (left.T @ first @ right) ** 2)
        first, second = 0.9 * first + 0.1 * g, 0.95 * second + 0.05 * (left.T @ g @ right) ** 2
        step = left.T @ first @ right / (1 - 0.9**t) / (np.sqrt(second / (1 - 0.95**t)) + 1e-8)
        w = w - rate * min(t / 12, 1) * (decay * w + left @ step @ right.T)
    return w


def test_updates_are_those_of_float64(monkeypatch):
    monkeypatch.setattr(soap, "REFRESH_STEPS", 8)
    monkeypatch.setattr(soap, "RAMP_STEPS", 12)
    p, rotated = declared((4, 4), (1, 4), (9, 3), (3, 7)), [(0, 1), (), (1,), (0,)]
    p.values[...] = start = normal(p.size)
    optimizer = soap.Soap(OptimizerConfig(lr=0.1, weight_decay=0.2, longest_side=5), 20, p)
    for step, gradient in enumerate(gradients := normal(20, p.size)):
        optimizer.apply(p.dense, gradient, step)
    for each, axes in zip(p, rotated, strict=True):
        own = [np.float64(each.view(gradient)) for gradient in gradients]
        wanted = soap_in_float64(each.view(start), own, 0.1, 0.2 * bool(axes), axes)
        assert_allclose(each.values, wanted, atol=2e-4)


@given(st.integers(0, 1000))
def test_a_step_is_bounded_when_units_fall_silent_and_wake(seed):
    p, random = declared((7, 5)), np.random.default_rng(seed)
    optimizer = soap.Soap(OptimizerConfig(lr=0.01), 70, p)
    for step in range(70):
        before = p.values.copy()
        inputs, errors = (random.normal(size=n) * (random.random(n) < 0.3) for n in (7, 5))
        p["a"].view(p.gradient)[...] = np.outer(inputs, errors)
        optimizer.apply(p.dense, p.gradient, step)
        assert np.linalg.norm(p.values - before) < 0.01 * 2 * np.sqrt(7 * 5)


@given(
    st.lists(st.tuples(st.integers(1, 30), st.integers(1, 30)), min_size=1, max_size=8),
    st.integers(1, 11),
)
def test_shards_cover_all_values_and_split_no_matrix(shapes, parts):
    p = declared(*shapes)
    shards = [p.whole_ones_of(range(p.size), parts, part) for part in range(parts)]
    assert [place for shard in shards for place in shard] == list(range(p.size))
    assert {shard.start for shard in shards} <= {p.size, *(each.start for each in p)}


OPTIONS = {"optimizer": "soap", "ema": 0.7, "hidden": (7, 5), "batch_size": 20, "steps": 6}


@pytest.mark.mpi
@pytest.mark.parametrize("division", ["one node", "uneven"])
def test_ranks_that_have_whole_matrices_take_one_ranks_update(divided, alone, division):
    ours, wanted = (
        trainer_for(world, corpus_of(40), strategy="allreduce", **OPTIONS).strategy
        for world in (divided(division), alone)
    )
    for step in range(5):
        for each in ours, wanted:
            each.parameters.gradient[...] = (
                normal(each.parameters.size, seed=step) * each.world.is_root
            )
            each.update(each.assignment(step))
            each.reducer.finish()
    with ours.scored_model(), wanted.scored_model():
        assert_array_equal(ours.parameters.values, wanted.parameters.values)
    assert_array_equal(ours.parameters.values, wanted.parameters.values)
    for name, factor in wanted.optimizer.factors.items():
        assert_array_equal(ours.whole_factor(name), factor)
    assert ours.world.sum(len(ours.optimizer.factors)) == len(wanted.optimizer.factors) == 12


@pytest.mark.mpi
@pytest.mark.three_ranks
@pytest.mark.parametrize("strategy", ["gossip", "average", "server", "hogwild"])
def test_it_learns_under_every_data_parallel_strategy(world, strategy):
    options = OPTIONS | {"steps": 60, "lr": 0.03, "strategy": strategy}
    trainer = trainer_for(world, corpus_of(1200, 100), **options)
    one_epoch(trainer)
    with trainer.strategy.scored_model():
        assert trainer.validate()["accuracy"] > 0.93


def test_the_scored_model_is_the_running_average_and_training_is_not_disturbed(alone):
    options = {"hidden": (5,), "batch_size": 10, "epochs": 40}
    ours, plain = (trainer_for(alone, corpus_of(10), ema=ema, **options) for ema in (0.7, None))
    average = 0
    for count in range(1, 41):
        one_epoch(ours), one_epoch(plain)
        assert_array_equal(whole_weights(ours), whole_weights(plain))
        average += max(0.3, 8 / (count + 7)) * (np.float64(whole_weights(plain)) - average)
        with ours.strategy.scored_model():
            assert_allclose(whole_weights(ours), average, atol=1e-6)


@pytest.mark.mpi
@pytest.mark.three_ranks
def test_hogwild_leaves_out_the_average_of_a_rank_that_has_had_no_share(world):
    strategy = trainer_for(world, corpus_of(40), strategy="hogwild", **OPTIONS).strategy
    if world.is_root:
        strategy.update(strategy.assignment(0))
    world.barrier()
    wanted = strategy.parameters.values.copy()
    with strategy.scored_model():
        assert_array_equal(strategy.parameters.values, wanted)


def test_the_warm_up_takes_adamws_steps(alone):
    options = OPTIONS | {"warmup": 4, "lr": 0.01, "momentum": 0.9, "weight_decay": 0.1}
    ours, adamw = (
        trainer_for(alone, corpus_of(40), **options | {"optimizer": o}) for o in ("soap", "adamw")
    )
    adamw.strategy.optimizer.beta2 = 0.95
    for epoch in range(3):
        one_epoch(ours), one_epoch(adamw)
        assert (whole_weights(ours) == whole_weights(adamw)).all() == (epoch < 2)


def test_cannon_refuses_it(alone):
    with pytest.raises(UserError, match="by soap, which needs whole matrices"):
        trainer_for(alone, corpus_of(9), strategy="cannon", **OPTIONS)
