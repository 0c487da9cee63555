import numpy as np
import pytest
from numpy.testing import assert_allclose

import hpcnn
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
