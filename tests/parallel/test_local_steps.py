"""Gossip and averaging against a serial simulation of their formulas."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from hpcnn.parallel.mixers.topology import TOPOLOGIES, neighbours
from tests import oracle
from tests.support import corpus_of, normal, one_epoch, trainer_for, whole_weights


def metropolis(links):
    degrees = links.sum(axis=1)
    weights = links / (1 + np.maximum.outer(degrees, degrees))
    return weights + np.diag(1 - weights.sum(axis=1))


def mixing_matrix(topology, size):
    gaps = np.abs(np.subtract.outer(range(size), range(size)))
    gaps = np.minimum(gaps, size - gaps)
    links = {"ring": gaps == 1, "complete": gaps > 0, "exponential": np.isin(gaps, [1, 2, 4, 8])}
    return metropolis(links[topology])


def tensors(parameters, flat):
    return [view.ravel() for _, view in parameters.views(flat)]


def compress(kind, parameters, change):
    if kind == "topk":
        return np.where(
            np.abs(change) >= np.sort(np.abs(change))[-round(0.1 * parameters.count)], change, 0
        )
    result = np.zeros_like(change)
    for out, part in zip(tensors(parameters, result), tensors(parameters, change), strict=True):
        out[...] = np.where(part < 0, -1, 1) * np.abs(part).mean()
    return result


CASES = [
    {"strategy": "average", "period": 3},
    {"strategy": "gossip"},
    {"strategy": "gossip", "optimizer": "sgd", "topology": "exponential"},
    {"strategy": "gossip", "period": 3, "topology": "complete"},
    {"strategy": "gossip", "compress": "sign"},
    {"strategy": "gossip", "compress": "sign", "period": 2, "topology": "exponential"},
    {"strategy": "gossip", "compress": "topk", "topk": 0.1, "gamma": 0.4, "period": 2},
    {"strategy": "average", "period": 2, "worker": "node"},
    {"strategy": "gossip", "worker": "node"},
]


@pytest.mark.mpi
@pytest.mark.parametrize("case", CASES, ids=lambda case: "-".join(map(str, case.values())))
def test_step_for_step(divided, alone, case):
    """Every rank simulates all workers in float64, with gradients from a trainer of its own."""
    world, each = divided("pairs"), 2 if "worker" in case else 1
    size, steps, own = -(-world.size // each), 12, world.rank // each
    shared = {"hidden": (5,), "activation": "tanh", "batch_size": 31, "steps": steps, "lr": 0.01}
    ours = trainer_for(world, corpus_of(95), weight_decay=0.01, **shared, **case)
    serial = trainer_for(alone, corpus_of(95), **shared)
    parameters = serial.strategy.parameters
    x = np.tile(np.float64(parameters.values), (size, 1))
    public, first, second, taken = x.copy(), 0 * x, 0 * x, [0] * size
    w = mixing_matrix(
        "complete" if case["strategy"] == "average" else case.get("topology", "ring"), size
    )

    for step in range(steps):
        rows = ours.schedule.batch_size(step)
        for k in range(size):
            start, stop = (rows * min(n * each, world.size) // world.size for n in (k, k + 1))
            mine = range(start, max(stop, start + 1))
            parameters.values[...], taken[k] = x[k], taken[k] + 1
            serial.gradient((step, mine, len(mine)))
            g = np.float64(parameters.gradient)
            if case.get("optimizer") == "sgd":
                oracle.sgd(x[k], g, first[k], 0.01, 1, 0.01, 0.9)
            else:
                oracle.adam(x[k], g, first[k], second[k], 0.01, 1, 0.01, 0.9, 0.999, 1e-8, taken[k])
        if (step + 1) % case.get("period", 1) == 0:
            if "compress" in case:
                x = x + 0.4 * (w @ public - public)
                public = public + [compress(case["compress"], parameters, d) for d in x - public]
            else:
                x = w @ x
        ours.round(step + 1)
        assert_allclose(ours.strategy.parameters.values[: x.shape[1]], x[own], atol=2e-5)

    mean = x.mean(axis=0)
    assert_allclose(whole_weights(ours), np.concatenate(tensors(parameters, mean)), atol=2e-5)
    distance = np.sqrt(np.square(x - mean).sum() / size)
    assert ours.strategy.report()["consensus_distance"] == pytest.approx(distance, abs=1e-4)
    assert_allclose(ours.strategy.parameters.values[: x.shape[1]], x[own], atol=2e-5)


@pytest.mark.mpi
@pytest.mark.parametrize("case", CASES, ids=lambda case: "-".join(map(str, case.values())))
def test_ranks_without_rows_do_not_dilute_the_update(divided, alone, case):
    """With one row a step, all ranks together must move as one rank does."""
    shared = {"hidden": (5,), "batch_size": 1, "epochs": 1, "optimizer": "sgd", "lr": 0.001}
    ours = trainer_for(divided("pairs"), corpus_of(12), **shared | case)
    serial = trainer_for(alone, corpus_of(12), **shared)
    start, effort, expected = whole_weights(serial), one_epoch(ours), one_epoch(serial)
    assert effort.samples == 12 and effort.loss == pytest.approx(expected.loss, rel=1e-4)
    assert_allclose(whole_weights(ours) - start, whole_weights(serial) - start, atol=1e-6)


@pytest.mark.mpi
@pytest.mark.parametrize("topology", ["ring", "torus"])
@pytest.mark.parametrize("compression", ["none", "sign"])
def test_without_learning_all_ranks_reach_the_preserved_mean(world, compression, topology):
    options = {"strategy": "gossip", "compress": compression, "topology": topology, "hidden": (3,)}
    strategy = trainer_for(world, corpus_of(10), **options).strategy
    views = tensors(strategy.parameters, strategy.parameters.values)
    for view in views:
        view[...] = normal(view.size, seed=world.rank)
    mean = np.mean(world.allgather(np.concatenate(views)), axis=0)
    for _ in range(600 if world.size > 1 else 0):
        strategy.mix()
    list(strategy.round(1))
    assert_allclose(np.concatenate(views), mean, atol=1e-4)


@pytest.mark.mpi
def test_bytes_sent(world):
    def sent(**options):
        trainer = trainer_for(
            world,
            corpus_of(64, width=200),
            hidden=(128,),
            batch_size=4,
            steps=16,
            strategy="gossip",
            **options,
        )
        return one_epoch(trainer).bytes_sent, trainer.strategy.parameters.count

    plain, count = sent()
    assert plain == pytest.approx(16 * 4 * count * min(world.size - 1, 2), rel=0.01)
    assert plain >= 30 * sent(compress="sign")[0]
    assert plain >= 480 * sent(compress="sign", period=16)[0]


@pytest.mark.parametrize("topology", TOPOLOGIES)
def test_graphs_are_symmetric_regular_and_connected(topology):
    for size in range(1, 40):
        links = np.zeros((size, size))
        for rank in range(size):
            links[rank, neighbours(topology, rank, size)] = 1
        assert (links == links.T).all() and len(set(links.sum(axis=1))) == 1 and not links.trace()
        assert (np.linalg.matrix_power(metropolis(links), size) > 0).all()
    assert neighbours("torus", 0, 12) == [1, 3, 4, 8]
