from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import hpcnn
from hpcnn.parallel.grid.rings import MessageRing
from tests.support import normal

pytestmark = pytest.mark.mpi


class Watched:
    """Counts the values that are read."""

    def __init__(self, matrix):
        self.matrix, self.shape, self.read = matrix, matrix.shape, 0

    def __getitem__(self, where):
        self.read += self.matrix[where].size
        return self.matrix[where]


def test_all_ones(world):
    whole = hpcnn.cannon_matmul(np.ones((5, 7)), np.ones((7, 3))).gather()
    assert world.allgather(whole)[0].tolist() == [[7] * 3] * 5
    assert (whole is None) != world.is_root


@pytest.mark.parametrize("m, n, k", [(1, 1, 1), (2, 50, 3), (41, 23, 67)])
def test_every_grid_and_each_value_read_once(world, m, n, k):
    for p in (p for p in range(1, world.size + 1) if world.size % p == 0):
        a, b = Watched(normal(m, k)), Watched(normal(k, n, seed=1))
        part = hpcnn.cannon_matmul(a, b, (p, world.size // p))
        exact = np.float64(a.matrix) @ b.matrix
        assert_allclose(part.values, exact[np.ix_(part.rows, part.columns)], atol=1e-4)
        assert world.sums(part.values.size, a.read, b.read) == [m * n, m * k, k * n]


@pytest.mark.parametrize("ranks, window", [(5, 2), (4, 3), (7, 5)])
def test_no_panel_arrives_where_one_may_still_be_leaving(world, ranks, window):
    """Only grids of ten ranks or more have such rings, and only long messages would show it."""
    ring = MessageRing(world, SimpleNamespace(dims=[ranks]), 0)
    sizes = [9] * window + (8 + np.arange((ranks - 1) * window) % 7 % 2).tolist()
    home, block = np.empty((9 * window, 3)), SimpleNamespace(columns=range(3))
    for _ in range(2):  # once its spaces have grown
        panels = ring.traveller(("y", 1), block, sizes, home, True, None).panels
    for number, panel in enumerate(panels):
        assert not any(np.shares_memory(panel, p) for p in panels[number + 1 :][: 2 * window])
