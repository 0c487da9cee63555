import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import hpcnn
from hpcnn.kernels import cpu
from tests import oracle
from tests.kernels.test_gemm import sizes, stored
from tests.support import normal

depths = st.one_of(sizes, st.sampled_from([511, 512, 513, 1025, 2100]))
flags = st.tuples(st.booleans(), st.booleans(), st.booleans())


def integers(shape, dtype, spread, flipped, seed):
    low, high, random = np.iinfo(dtype).min, np.iinfo(dtype).max, np.random.default_rng(seed)
    values = {
        "any": random.integers(low, high, shape, endpoint=True),
        "ends": random.choice([low, high], shape),
        "worst": np.full(shape, low or high),
        "small": random.integers(max(low, -2047), min(high, 2047), shape, endpoint=True),
    }
    return values[spread].astype(dtype, order="F" if flipped else "C")


@given(
    sizes,
    sizes,
    depths,
    flags,
    st.sampled_from(["any", "ends", "worst", "small"]),
    st.integers(1, 3),
)
@pytest.mark.parametrize("left, right, result", [("u1", "i1", "i4"), ("i2", "i2", "i8")])
def test_integer_products_are_exact(path, left, right, result, m, n, k, choices, spread, threads):
    cpu.use_threads(threads)
    a = integers((m, k), left, spread, choices[0], 0)
    b = integers((k, n), right, spread, choices[1], 1)
    found = hpcnn.matmul(a, hpcnn.pack(b) if choices[2] else b)
    assert found.dtype == result
    assert_array_equal(found, a.astype(np.int64) @ b.astype(np.int64))


@pytest.mark.parametrize("right, total", [(127, 132_648_960), (-128, -133_693_440)])
def test_pair_sums_do_not_saturate(path, right, total):
    assert (
        hpcnn.matmul(np.full((7, 4096), 255, "u1"), np.full((4096, 33), right, "i1")) == total
    ).all()


@pytest.mark.parametrize("prepare", [np.asarray, hpcnn.pack])
def test_a_sum_beyond_int32_is_never_returned(path, prepare):
    a, b = np.full((2, 140_000), 255, "u1"), np.full((140_000, 3), -128, "i1")
    assert (hpcnn.matmul(a[:, :65_793], prepare(b[:65_793])) == -2_147_483_520).all()
    with pytest.raises(OverflowError):
        hpcnn.matmul(a[:, :65_794], prepare(b[:65_794]))
    b[70_000:] = 127  # the halves overflow, but the whole does not
    assert (hpcnn.matmul(a, prepare(b)) == -255 * 70_000).all()


def bf16(x):
    fraction, exponent = np.frexp(np.float64(x))
    return np.ldexp(np.round(fraction * 256) / 256, exponent)


def rounding_bound(a, b, precision):
    """Each value is off by at most half a unit of its row or column."""
    if precision == "bf16":
        return 1e-5 * (np.abs(a) @ np.abs(b))
    levels = {"int8": 127, "int16": 2047}[precision]
    a_error = np.abs(a).max(axis=1, keepdims=True, initial=0) / levels / 2 + 0 * a
    b_error = np.abs(b).max(axis=0, keepdims=True, initial=0) / levels / 2 + 0 * b
    return a_error @ (np.abs(b) + b_error) + np.abs(a) @ b_error


@given(sizes, st.one_of(sizes, st.just(401)), depths, flags, st.booleans())
@pytest.mark.parametrize("precision", ["bf16", "int16", "int8"])
def test_floats_are_rounded_and_no_more(path, precision, m, n, k, choices, finishing):
    a = stored(normal(m, k) * np.exp(3 * normal(m, 1)), choices[0])
    b = stored(normal(k, n, seed=1) * np.exp(3 * normal(1, n)), choices[1])
    epilogue = (
        (True, normal(n), 0.25, normal(m, n, seed=3)) if finishing else (False, None, None, None)
    )
    out = stored(normal(m, n, seed=2), False)
    exact = (bf16(a), bf16(b)) if precision == "bf16" else (a, b)
    expected = oracle.gemm(*exact, np.float64(out).copy(), *epilogue)
    cpu.gemm(a, cpu.pack(b, precision) if choices[2] else b, out, *epilogue, precision)
    assert (np.abs(out - expected) <= 1.01 * rounding_bound(a, b, precision) + 1e-5).all()
    assert np.isnan(out.base).sum() == out.base.size - out.size


@pytest.mark.parametrize("flipped", [False, True])
def test_stochastic_rounding_keeps_what_nearest_rounding_loses(path, flipped):
    faint = np.full((20, 64), 0.3, np.float32, order="F" if flipped else "C")
    faint[:, 0], eye = 127, np.eye(64, dtype=np.float32)
    assert not cpu.gemm(faint, eye, precision="int8")[:, 1:].any()
    keys = range(1, 4000, 2)
    as_left = np.mean(
        [cpu.gemm(faint, eye, precision="int8", a_dither=key) for key in keys], axis=0, dtype=float
    )
    as_right = np.mean(
        [cpu.gemm(eye, faint.T, precision="int8", b_dither=key) for key in keys],
        axis=0,
        dtype=float,
    )
    assert_allclose([as_left, as_right.T], [faint, faint], atol=0.05)


@pytest.mark.parametrize("precision", ["bf16", "int16", "int8"])
def test_a_row_ignores_its_batch_mates_and_nan_shows(path, precision):
    a, b = normal(9, 1500), hpcnn.pack(normal(1500, 70), precision)
    a[1] *= 1000
    a[2, 7], a[3] = np.nan, 0
    together = hpcnn.matmul(a, b)
    assert_array_equal(hpcnn.matmul(a[:1], b), together[:1])
    assert np.isnan(together[2]).all() and not together[3].any()
