import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from hpcnn.kernels import cpu
from tests import oracle
from tests.support import normal

shapes = st.tuples(st.sampled_from([0, 1, 5, 900]), st.integers(1, 70))


def assert_like_oracle(name, *arguments):
    """Compares the result, and every array that the kernel may have written."""
    cpu.use_threads(3)
    is_float = [getattr(a, "dtype", None) == np.float32 for a in arguments]
    exact = [a.astype(float) if wide else a for a, wide in zip(arguments, is_float, strict=True)]
    expected, found = getattr(oracle, name)(*exact), getattr(cpu, name)(*arguments)
    assert found == (expected and pytest.approx(expected, rel=1e-5, abs=1e-6))
    for ours, theirs, compared in zip(arguments, exact, is_float, strict=True):
        if compared:
            assert_allclose(
                ours, theirs, rtol=3e-5, atol=1e-6 * max(1, np.abs(theirs).max(initial=0))
            )


@given(st.sampled_from([0, 1, 7, 33, 70_001]), st.integers(1, 50))
def test_optimizers(path, size, step):
    values, gradient, first, second = (normal(size, seed=seed) for seed in range(4))
    assert_like_oracle("sgd", values, gradient, first, 0.1, 0.5, 0.01, 0.9)
    assert_like_oracle(
        "adam", values, gradient, first, second**2 + 0.1, 0.1, 0.5, 0.01, 0.9, 0.999, 1e-8, step
    )


@given(shapes, st.booleans(), st.sampled_from([1, 300]))
def test_losses(path, shape, weighted, spread):
    outputs, weights = normal(*shape) * spread, np.abs(normal(shape[0])) if weighted else None
    labels = np.arange(shape[0], dtype=np.int32) % shape[1]
    for gradient in (None, normal(*shape)):
        assert_like_oracle("softmax_loss", outputs, labels, weights, gradient, 0.3)
        assert_like_oracle("squared_loss", outputs, normal(*shape, seed=1), weights, gradient, 0.3)


@given(shapes, st.sampled_from(["rectifier", "sigmoid", "tanh"]), st.sampled_from([1, 100]))
def test_activations(path, shape, function, spread):
    out = normal(*shape, seed=1)
    assert_like_oracle("activate", function, 0.01, normal(*shape) * spread, out)
    assert_like_oracle("activate", function, 0.01, out, normal(*shape), normal(*shape, seed=2))


@given(shapes, st.booleans())
def test_sums_and_dropout(path, shape, accumulate):
    x = normal(*shape)
    assert_like_oracle("column_sums", x, normal(shape[1]), accumulate)
    assert_like_oracle("sum_of_squares", x)
    assert_like_oracle("dropout", 5, np.arange(shape[0]), 3, 0.3, x, x.copy())


@pytest.mark.parametrize("rows", [3, 32, 33, 200])
@pytest.mark.parametrize("accumulate", [False, True])
def test_sums_of_many_columns(path, rows, accumulate):
    cpu.use_threads(3)
    assert_like_oracle("column_sums", normal(rows, 5001), normal(5001), accumulate)


@given(st.sampled_from([1, 3]), st.one_of(st.integers(1, 70), st.just(9001)))
def test_signs_are_packed_bits_times_the_mean_magnitude(path, rows, columns):
    x, reference, out = (normal(rows, columns, seed=seed) for seed in range(3))
    scales, bits = np.empty(rows, np.float32), np.empty(rows * -(-columns // 16), np.uint16)
    exact_scales, exact_bits = np.empty(rows), bits.copy()
    cpu.encode_signs(x, reference, scales, bits)
    oracle.encode_signs(np.float64(x), reference, exact_scales, exact_bits)
    assert_array_equal(bits, exact_bits)
    expected = out - 0.5 * exact_scales[:, None] * np.sign(x - reference)
    cpu.add_signs(scales, bits, -0.5, out)
    assert_allclose(out, expected, atol=2e-6)


@given(st.integers(0, 3), st.lists(st.integers(1, 40), max_size=4), st.integers(0, 4))
def test_codes_expand(path, plain, sizes, ramps):
    x = np.round(np.abs(normal(300, plain + len(sizes))) * 20) / 2
    assert_like_oracle(
        "expand", x, plain, np.array(sizes, np.int32), ramps, normal(300, plain + sum(sizes))
    )


def draws(key, rows, columns):
    out = np.empty((len(rows), len(columns)), np.float32)
    cpu.uniform(key, np.array(rows), columns.start, 0, 1, out)
    return out


def test_any_block_of_random_numbers_is_the_same_on_any_path(path):
    block = draws(7, range(3, 9), range(5, 42))
    cpu.use_path("portable")
    assert_array_equal(block, draws(7, range(9), range(50))[3:, 5:42])


def test_random_numbers_are_uniform_and_independent():
    first, second = (draws(key, range(4000), range(64)) for key in (1, 2))
    assert np.abs(np.histogram(first, 16, (0, 1))[0] / 16_000 - 1).max() < 0.04
    columns = np.hstack([first[1:], first[:-1], second[1:]]).T
    assert np.abs(np.corrcoef(columns) - np.eye(len(columns))).max() < 0.085


@given(st.integers(1, 3000), st.integers(0, 2**64 - 1))
def test_a_shuffle_is_a_permutation_that_can_be_read_in_parts(size, key):
    whole = cpu.shuffled(key, size, 0, size)
    assert_array_equal(np.sort(whole), np.arange(size))
    assert_array_equal(cpu.shuffled(key, size, size // 3, size), whole[size // 3 :])


def test_indices_are_checked():
    with pytest.raises(IndexError, match="not within 3"):
        cpu.gather_rows(normal(3, 2), np.array([0, 3]), normal(2, 2))
    with pytest.raises(ValueError, match="label 2"):
        cpu.softmax_loss(normal(1, 2), np.array([2], np.int32), None, None, 1)


@given(shapes)
def test_probabilities(path, shape):
    assert_like_oracle("softmax", 30 * normal(*shape), normal(*shape))


@given(shapes)
def test_standardising_fills_gaps_and_finds_infinities(path, shape):
    x, mean, gain, out = normal(*shape), normal(shape[1]), normal(shape[1], seed=1), normal(*shape)
    x.flat[::5] = np.nan
    assert cpu.standardise(x, mean, gain, out)
    assert_array_equal(out, np.nan_to_num((x - mean) * gain))
    x[-1:, -1] = -np.inf
    assert cpu.standardise(x, mean, gain, out) == (not len(x))


@given(shapes, st.sampled_from([1, 50, 3000, 2**22 + 9, 2**31]))
def test_the_sums_of_rows_that_repeat(path, shape, limit):
    random = np.random.default_rng(limit)
    rows, values = (
        random.choice(limit - 1 - random.integers(limit, size=300), shape[0]),
        normal(*shape),
    )
    (found, sums), (distinct, exact) = cpu.sum_rows(rows, values), oracle.sum_rows(rows, values)
    assert_array_equal(found, distinct)
    assert_allclose(sums, exact, atol=2e-4)
