import multiprocessing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import hpcnn
from hpcnn.kernels import cpu
from tests import oracle
from tests.support import normal

sizes = st.one_of(st.integers(0, 20), st.integers(0, 150))


def assert_product(found, a, b, expected=None):
    exact = np.float64(a) @ np.float64(b) if expected is None else expected
    bound = (np.abs(a) @ np.abs(b) + 10) * np.finfo(np.float32).eps * (a.shape[1] + 2) ** 0.5
    assert found.shape == exact.shape
    assert (np.abs(found - exact) <= bound).all()


def stored(matrix, transposed):
    """The same values inside a larger array of NaN, so that a stray read shows."""
    frame = np.full(np.add(matrix.shape, 3), np.nan, np.float32, order="F" if transposed else "C")
    frame[1:-2, 2:-1] = matrix
    return frame[1:-2, 2:-1]


@given(sizes, sizes, sizes, st.lists(st.booleans(), min_size=7, max_size=7), st.integers(1, 3))
def test_every_layout_and_epilogue(path, m, n, k, choices, threads):
    flip_a, flip_b, packed, accumulate, biased, sloped, gated = choices
    cpu.use_threads(threads)
    a, b = stored(normal(m, k), flip_a), stored(normal(k, n, seed=1), flip_b)
    out = stored(normal(m, n, seed=2), False)
    gate = stored(normal(m, n, seed=3), False) if gated and sloped else None
    epilogue = accumulate, normal(n) if biased else None, 0.25 if sloped else None, gate
    expected = oracle.gemm(a, b, out.astype(np.float64), *epilogue)
    cpu.gemm(a, cpu.pack(b) if packed else b, out, *epilogue)
    assert_product(out, a, b, expected)
    assert np.isnan(out.base).sum() == out.base.size - out.size


@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.parametrize("flip", [False, True])
@pytest.mark.parametrize("m, n, k", [(257, 1000, 783), (2300, 10, 1100), (7, 3001, 1025)])
def test_across_cache_blocks(path, m, n, k, flip, threads):
    cpu.use_threads(threads)
    a, b, bias = stored(normal(m, k), flip), stored(normal(k, n), flip), normal(n)
    expected = oracle.gemm(a, b, np.empty((m, n)), False, bias, 0.01)
    for right in (b, cpu.pack(b)):
        assert_product(cpu.gemm(a, right, None, False, bias, 0.01), a, b, expected)


@pytest.mark.parametrize("rows", range(1, 9))
def test_a_row_does_not_depend_on_its_batch(path, rows):
    a, b = normal(50, 700), hpcnn.pack(normal(700, 333))
    np.testing.assert_array_equal(hpcnn.matmul(a[:rows], b), hpcnn.matmul(a, b)[:rows])


def test_matmul_takes_any_strides():
    a, b = normal(40, 60), normal(90, 50)
    for left, right in [
        (a[::2, ::2], b[::3, ::5]),
        (a[::-1], b[:60, ::-1]),
        (a, np.broadcast_to(b[0], (60, 50))),
    ]:
        assert_product(hpcnn.matmul(left, right), left, right)


def test_matmul_names_what_is_wrong():
    with pytest.raises(ValueError, match="2 x 3 by 4 x 5"):
        hpcnn.matmul(normal(2, 3), normal(4, 5))
    with pytest.raises(TypeError, match="float64"):
        hpcnn.matmul(np.ones((2, 2)), normal(2, 2))
    with pytest.raises(ValueError, match="matrix"):
        hpcnn.matmul(normal(2), normal(2, 2))


def square_of_ones(size):
    ones = np.ones((size, size), np.float32)
    return hpcnn.matmul(ones, ones)[0, 0]


def test_a_forked_child_can_multiply():
    cpu.use_threads(2)
    square_of_ones(300)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(square_of_ones, [300]).get(20) == 300


def test_denormals_are_flushed_on_every_thread_and_only_in_kernels(path):
    cpu.use_threads(3)
    tiny = np.full(1 << 18, 1e-40, np.float32)
    assert not hpcnn.matmul(tiny.reshape(512, 512), np.full((512, 512), 1e10, np.float32)).any()
    values, first, second = tiny.copy(), tiny.copy(), tiny.copy()
    cpu.adam(values, tiny, first, second, 0.1, 1, 0, 0.9, 0.999, 1e-8, 1)
    assert not (values.any() or first.any() or second.any())
    assert (tiny * 2).all()


@pytest.mark.parametrize(
    "m, n, k", [(1, 128, 128), (7, 203, 577), (199, 400, 130), (130, 131, 1100)]
)
@pytest.mark.parametrize("order", ["C", "F"])
def test_skipping_zeros_changes_no_bit(path, m, n, k, order):
    a, b = normal(m, k) * (normal(m, k, seed=1) > 1), normal(k, n)
    # Many full rows below the same ones make the product a dense one.
    both, gate = np.vstack([a, normal(4 * m + 20, k)]), normal(5 * m + 20, n)
    a, both = a.copy(order), both.copy(order)
    for right in (cpu.pack(b), b) if m > 16 else (cpu.pack(b),):
        sparse, dense = (
            cpu.gemm(x, right, normal(len(gate), n)[: len(x)], True, normal(n), 0.1, gate[: len(x)])
            for x in (a, both)
        )
        assert_array_equal(sparse, dense[:m])
    if m > 16:  # fewer rows read an unpacked B in another order
        assert_array_equal(cpu.gemm(b.T, a.T), cpu.gemm(b.T, both.T)[:, :m])
    assert_allclose(cpu.gemm(a, b), np.float64(a) @ b, atol=1e-4)


@pytest.mark.parametrize("threads", [2, 3, 7])
@pytest.mark.parametrize("precision, error", [("fp32", 1e-3), ("int16", 0.3)])
@pytest.mark.parametrize(
    "m, n, k, zeros", [(37, 50, 2001, 0), (130, 140, 777, 1), (140, 130, 900, 2)]
)
def test_a_deep_sum_that_the_threads_share(path, threads, precision, error, m, n, k, zeros):
    cpu.use_threads(threads)
    x, dy, before = normal(k, m), normal(k, n, seed=1), normal(m, n)
    x, dy = (a * (a > 1) if zeros == side else a for side, a in ((1, x), (2, dy)))
    for accumulate in (False, True):
        found = cpu.gemm(x.T, dy, before.copy(), accumulate, precision=precision, any_order=True)
        assert_allclose(found, np.float64(x.T) @ dy + accumulate * before, atol=error)
