from itertools import product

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


FUNCTIONS = ["rectifier", "sigmoid", "tanh", "gelu", "silu", "softplus"]
FUNCTIONS += ["sin", "cos", "exp", "log", "sqrt", "abs"]
RELATIVELY_EXACT = {"sigmoid", "silu", "softplus", "exp", "log", "sqrt", "abs"}


def activated(kernels, function, x):
    """The values, and then the derivatives."""
    results = np.full((2, *x.shape), 7, np.float32 if kernels is cpu else float)
    kernels.activate(function, 0.01, x, results[0], None, results[1])
    return results


def assert_activates(function, x):
    with np.errstate(over="ignore"):
        found, wanted = activated(cpu, function, x), np.float32(activated(oracle, function, x))
    floor = 1e-35 if function in RELATIVELY_EXACT else 1e-6
    assert_allclose(found[0], wanted[0], rtol=2e-6, atol=floor)
    assert_allclose(found[1], wanted[1], rtol=2e-6, atol=2e-6)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_functions_and_their_derivatives(path, function):
    cpu.use_threads(3)
    assert_activates(function, np.linspace(-20, 20, 40_001, dtype=np.float32))
    for size in (0, 1, 7, 33):
        x = 3 * normal(size)
        assert_activates(function, x)
        wanted, space = activated(cpu, function, x)[0], np.append(x, np.float32([5] * 16))
        cpu.activate(function, 0.01, space[:size], space[:size])
        assert_array_equal(space, [*wanted, *[5] * 16])


@pytest.mark.parametrize("function", FUNCTIONS)
def test_functions_of_extreme_values(path, function):
    """None is subnormal, since the kernels take those for 0."""
    sizes = [0, 1.2e-38, 1e-20, 1e-6, 30, 80, 87.5, 88.7, 89, 104, 200, 1e4]
    huge = np.float32([1e7, 1e10, 1e20, 1e35, 3.4e38])
    if function in ("sin", "cos"):  # these have no digits left
        assert (np.abs(activated(cpu, function, np.append(huge, -huge))) <= 1 + 1e-6).all()
    else:
        sizes += [*huge]
    assert_activates(function, np.float32([*sizes, *np.negative(sizes[1:])]))
    assert np.isnan(activated(cpu, function, np.float32([np.nan]))[0, 0])
    if function not in ("gelu", "silu"):  # which multiply an infinity by 0
        assert_activates(function, np.float32([np.inf, -np.inf]))


@pytest.mark.parametrize("kind", ["add", "subtract", "multiply", "divide"])
@pytest.mark.parametrize("shape", [(0, 3), (1, 1), (1, 21), (21, 1), (5, 5), (701, 67)])
def test_arithmetic_repeats_rows_columns_and_values(path, kind, shape):
    forms = [shape, (1, shape[1]), (shape[0], 1), (1, 1)]
    for left, right, accumulate in product(forms, forms, [False, True]):
        a, b, out = normal(*left), normal(*right, seed=1), normal(*shape, seed=2)
        cpu.use_threads(3)
        result = getattr(np, kind)(np.float64(a), b)
        wanted = result + accumulate * out
        cpu.combine(kind, a, b, out, accumulate)
        assert (np.abs(out - wanted) <= 2e-7 * (np.abs(result) + np.abs(wanted))).all()
    for overwritten in (0, 1):
        operands = [normal(*shape, seed=seed) for seed in (0, 1)]
        wanted = getattr(np, kind)(*operands)
        cpu.combine(kind, *operands, operands[overwritten])
        assert_array_equal(operands[overwritten], wanted)


def test_arithmetic_checks_shapes():
    with pytest.raises(ValueError, match="need 3 x 4 values"):
        cpu.combine("add", normal(3, 4), normal(1, 3), normal(3, 4))


@pytest.mark.parametrize("is_centred", [False, True])
@pytest.mark.parametrize("level, spread", [(0, 1), (0, 1e-4), (0, 1e6), (100, 1)])
@pytest.mark.parametrize(
    "rows, columns, bands", [(0, 3, 1), (3, 1, 1), (5, 16, 4), (2, 1030, 1), (700, 37, 22)]
)
def test_norms_and_their_gradients(path, rows, columns, bands, level, spread, is_centred):
    cpu.use_threads(3)
    x, dy = level + spread * normal(rows, columns), normal(rows, columns, seed=1)
    gain, shift = normal(columns, seed=2), normal(columns, seed=3) if is_centred else None
    mean = np.float64(x).mean(axis=1, keepdims=True) * is_centred
    scale = (np.square(x - mean).mean(axis=1, keepdims=True) + 1e-5) ** -0.5
    z, dz = (x - mean) * scale, np.float64(dy) * gain
    tilt = (dz * z).mean(axis=1, keepdims=True)
    dx = dz - dz.mean(axis=1, keepdims=True) * is_centred - z * tilt
    error = 5e-6 * (1 + level)  # a mean is rounded as its values are

    statistics, out, sums = (
        np.full(shape, np.nan, np.float32) for shape in ((rows, 2), x.shape, (bands, 2 * columns))
    )
    cpu.normalise(x, gain, shift, 1e-5, statistics, out)
    assert_allclose(out, z * gain + (shift if is_centred else 0), atol=error)
    gradient = dy.copy()
    cpu.normalise_back(x, gain, shift, statistics, gradient, sums)
    assert_allclose(gradient / scale, dx, atol=error)
    totals = np.append((dy * z).sum(axis=0), np.float64(dy).sum(axis=0))
    assert_allclose(np.float64(sums).sum(axis=0), totals, atol=error * rows**0.5)


@pytest.mark.parametrize("rows", [None, np.array([0, 7, 49])], ids=["all", "some"])
@pytest.mark.parametrize("width", [1, 37, 1401])
def test_adam_shrinks_the_values_that_it_updates(path, width, rows):
    cpu.use_threads(3)
    arrays = [normal(50, width), normal(50, width, seed=1), normal(50, width, seed=2) ** 2 + 0.1]
    wanted, picked = np.float64(arrays), np.arange(50) if rows is None else rows
    gradient, settings = normal(len(picked), width, seed=3), (0.1, 0.5, 0, 0.9, 0.999, 1e-8, 3)
    values, *moments = parts = wanted[:, picked]
    values *= 1 - 0.25
    oracle.adam(values, gradient, *moments, *settings)
    wanted[:, picked] = parts
    cpu.adam(arrays[0], gradient, *arrays[1:], *settings, rows, 0.25)
    assert_allclose(arrays, wanted, atol=2e-6)


# With no depth, with few rows, with several blocks of depth and of columns, and with threads.
PRODUCTS = [(0, 5, 3), (3, 5, 0), (1, 1, 1), (3, 130, 50), (29, 37, 1300), (20, 1100, 300)]


@pytest.mark.parametrize("form", ["plain", "transposed", "packed", "sparse a", "sparse b"])
@pytest.mark.parametrize("m, n, k", [*PRODUCTS, (150, 140, 260)])
def test_a_product_ends_in_its_function_once(path, m, n, k, form):
    a, b, bias = normal(m, k), normal(k, n, seed=1) / max(k, 1) ** 0.5, normal(n)
    if form.startswith("sparse"):
        thinned = a if form == "sparse a" else b
        thinned *= normal(*thinned.shape, seed=2) > 1.5
    if form == "transposed":
        a, b = np.asfortranarray(a), np.asfortranarray(b)
    right = cpu.pack(b) if form == "packed" else b
    for threads, function, adds in ((1, "gelu", True), (3, "cos", False), (3, "silu", True)):
        cpu.use_threads(threads)
        found = normal(2, m, n)
        wanted = np.float64(found)
        for kernels, operand, (out, derivative) in ((cpu, right, found), (oracle, b, wanted)):
            last = {"function": function, "derivative": derivative if adds else None}
            kernels.gemm(a, operand, out, adds, bias if adds else None, any_order=True, **last)
        assert_allclose(found, wanted, atol=2e-5)


@pytest.mark.parametrize("precision", ["fp32", "bf16", "int16", "int8"])
@pytest.mark.parametrize("function", FUNCTIONS[1:])
def test_a_products_function_is_that_of_activate(path, function, precision):
    a, b, found = normal(13, 1300), normal(1300, 37) / 36, normal(2, 13, 37)
    wanted = activated(cpu, function, cpu.gemm(a, b, precision=precision))
    cpu.gemm(a, b, found[0], precision=precision, function=function, derivative=found[1])
    assert_array_equal(found, wanted)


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


def as_bf16(x):
    import torch

    return torch.from_numpy(np.ascontiguousarray(x)).bfloat16().view(torch.uint16).numpy()


def widened(bits):
    return (bits.astype(np.uint32) << 16).view(np.float32)


@pytest.mark.parametrize("count", [1, 2, 7])
@pytest.mark.parametrize("size", [0, 5, 2051])
def test_terms_add_up_in_their_order_in_either_width(path, count, size):
    terms = normal(count, size + 9)[:, 4 : size + 4]
    out, narrow = np.ones(size, np.float32), np.empty(size, np.uint16)
    cpu.add_up(terms, out, True)
    assert_array_equal(out, sum(terms, np.ones(size, np.float32)))
    cpu.add_up(terms, narrow)
    assert_array_equal(narrow, as_bf16(sum(terms)))
    cpu.add_up(as_bf16(terms), out)
    assert_array_equal(out, sum(widened(as_bf16(terms))))


@pytest.mark.parametrize("count", [2, 4, 5])
def test_an_optimizer_takes_terms_as_it_takes_their_sum(path, count):
    terms = normal(count, 2060)[:, 9:]
    for parts, total in (terms, sum(terms)), (as_bf16(terms), sum(widened(as_bf16(terms)))):
        ours, wanted = (np.abs(normal(3, 2051)) for _ in "ab")
        for (values, *moments), gradient in (ours, parts), (wanted, total):
            cpu.adam(values, gradient, *moments, 0.1, 0.5, 0.01, 0.9, 0.99, 1e-8, 3)
        assert_array_equal(ours, wanted)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_pixels_of_either_depth_are_scaled_as_numpy_would(path, dtype):
    x, (mean, gain) = np.arange(3 * 91).reshape(3, 91).astype(dtype), normal(2, 91)
    cpu.scale_pixels(x, mean, gain, out := np.empty(x.shape, np.float32))
    assert_array_equal(out, (x - mean) * gain)
