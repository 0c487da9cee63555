"""The kernels in plain float64 NumPy. Only the random numbers come from the compiled ones."""

from collections import defaultdict

import numpy as np
from scipy import special
from scipy.special import expit

from hpcnn.kernels import cpu


def empty(size):
    return np.full(size, np.nan)


def gemm(
    a,
    b,
    out,
    accumulate=False,
    bias=None,
    slope=None,
    gate=None,
    precision="",
    a_dither=0,
    b_dither=0,
    any_order=False,
    function=None,
    derivative=None,
):
    result = np.float64(a) @ np.float64(b) + (out if accumulate else 0)
    result = result + (0 if bias is None else bias)
    if slope is not None:
        result *= np.where((result if gate is None else gate) > 0, 1, slope)
    out[...] = result
    if function:
        activate(function, 0, result, out, None, derivative)
    return out


def add_up(terms, out, accumulate=False):
    out[...] = np.reshape(terms, (-1, *out.shape)).sum(axis=0) + (out if accumulate else 0)


def scale_pixels(x, mean, gain, out):
    out[...] = (np.float64(x) - mean) * gain


def total(x):
    return float(np.sum(x))


def sgd(values, gradient, velocity, rate, scale, decay, momentum):
    velocity[...] = momentum * velocity + scale * gradient + decay * values
    values -= rate * velocity


def adam(values, gradient, first, second, rate, scale, decay, beta1, beta2, epsilon, step):
    g = scale * gradient + decay * values
    first[...] = beta1 * first + (1 - beta1) * g
    second[...] = beta2 * second + (1 - beta2) * g * g
    values -= rate * first / (1 - beta1**step) / (np.sqrt(second / (1 - beta2**step)) + epsilon)


def _weighted(losses, derivatives, weights, gradient, scale):
    weights = np.ones(len(losses)) if weights is None else weights
    if gradient is not None:
        gradient[...] = derivatives * weights[:, None] * scale
    return float(losses @ weights)


def softmax(logits, out):
    out[...] = special.softmax(np.float64(logits), axis=1) if len(logits) else 0


def softmax_loss(logits, labels, weights, gradient, scale):
    logs = logits - np.logaddexp.reduce(np.float64(logits), axis=1, keepdims=True)
    wanted = np.eye(logits.shape[1])[labels]
    return _weighted(-(logs * wanted).sum(1), np.exp(logs) - wanted, weights, gradient, scale)


def squared_loss(outputs, targets, weights, gradient, scale):
    errors = np.float64(outputs) - targets
    return _weighted((errors**2).mean(1), 2 * errors / errors.shape[1], weights, gradient, scale)


def _functions(x, slope):
    """Each one's value and derivative."""
    normal_cdf, density = special.ndtr(x), np.exp(-x * x / 2) / (2 * np.pi) ** 0.5
    return {
        "rectifier": (np.where(x > 0, x, slope * x), np.where(x > 0, 1, slope)),
        "sigmoid": (expit(x), expit(x) * expit(-x)),
        "tanh": (np.tanh(x), np.cosh(x) ** -2),
        "gelu": (x * normal_cdf, normal_cdf + x * density),
        "silu": (x * expit(x), expit(x) * (1 + x * expit(-x))),
        "softplus": (np.logaddexp(0, x), expit(x)),
        "sin": (np.sin(x), np.cos(x)),
        "cos": (np.cos(x), -np.sin(x)),
        "exp": (np.exp(x), np.exp(x)),
        "log": (np.log(x), 1 / x),
        "sqrt": (np.sqrt(x), 0.5 / np.sqrt(x)),
        "abs": (np.abs(x), np.sign(x)),
    }


@np.errstate(all="ignore")
def activate(function, slope, x, out, gradient=None, derivative=None):
    x = np.float64(x)
    if gradient is not None:  # x is the function's result
        derivatives = {"sigmoid": x * (1 - x), "tanh": 1 - x * x}
        out[...] = gradient * derivatives.get(function, np.where(x > 0, 1, slope))
        return
    values, derivatives = _functions(x, slope)[function]
    out[...] = values
    if derivative is not None:
        derivative[...] = derivatives


def combine(kind, a, b, out, accumulate=False):
    a, b = (
        np.asarray(x, float).reshape(
            out.shape if x.size == out.size else () if x.size == 1 else x.shape
        )
        for x in (a, b)
    )
    out[...] = getattr(np, kind)(a, b) + (out if accumulate else 0)


def chain(links, count, constants):
    def kernel(*arrays):
        at = defaultdict(
            lambda: empty(arrays[0].shape), enumerate([*arrays, *np.float64(constants)])
        )
        for kind, a, b, out, accumulate, slope in links:
            if kind in ("add", "subtract", "multiply", "divide"):
                combine(kind, at[a], at[b], at[out], accumulate)
            else:
                activate(kind, slope, at[a], at[out], None, at[b])

    return kernel


def uniform(key, rows, first_column, low, high, out):
    single = np.empty(out.shape, np.float32)
    cpu.uniform(key, rows, first_column, low, high, single)
    out[...] = single


def dropout(key, rows, first_column, rate, x, out):
    draws = np.empty(x.shape, np.float32)
    uniform(key, rows, first_column, 0, 1, draws)
    out[...] = np.where(draws >= np.float32(rate), x / (1 - rate), 0)


def column_sums(x, out, accumulate=False):
    out[...] = np.float64(x).sum(axis=0) + (out if accumulate else 0)


def sum_of_squares(x):
    return float(np.square(np.float64(x)).sum())


def encode_signs(x, reference, scales, bits):
    change = x - reference
    scales[...] = np.abs(change).mean(axis=1)
    negative = np.pad(change < 0, ((0, 0), (0, -x.shape[1] % 16)))
    bits[...] = np.packbits(negative, bitorder="little").view(np.uint16)


def expand(x, plain, sizes, ramps, out):
    parts = [x[:, :plain]]
    for code, size in enumerate(sizes):
        past = np.float64(x[:, plain + code, None]) - np.arange(size)
        parts.append(past.clip(0, 1) - 0.5 if code < ramps else past == 1)
    out[...] = np.hstack(parts)


def gather_rows(source, rows, out):
    out[...] = source[rows]


def pack(b, precision):
    return b


def _rows_at(places, width):
    return places[:, None] + np.arange(width)


def convolve(x, pixels, taps, w, out, places, *epilogue, **rounding):
    at = _rows_at(places, w.shape[1])
    out.flat[at] = gemm(x.ravel()[pixels[:, None] + taps], w, out.ravel()[at], *epilogue)


def convolve_weights(x, pixels, taps, dz, places, out):
    gemm(x.ravel()[pixels[:, None] + taps].T, dz.ravel()[_rows_at(places, out.shape[1])], out)


INSIDE = np.s_[:, 1:-1, 1:-1]


def _patches(x):
    return np.lib.stride_tricks.sliding_window_view(np.float64(x), (3, 3), (1, 2))


def winograd_prepare(kernel):
    return kernel.reshape(3, 3, -1, kernel.shape[1])


def winograd(x, prepared, out, added=None, bias=None):
    result = np.tensordot(_patches(x), prepared, ((4, 5, 3), (0, 1, 2)))
    result += 0 if added is None else added[INSIDE]
    if bias is not None:
        out[...], result = 0, np.maximum(result + bias, 0)
    out[INSIDE] = result


def winograd_kernel(x, dz, out):
    sums = np.tensordot(_patches(x), dz[INSIDE], ((0, 1, 2), (0, 1, 2)))
    out[...] = sums.transpose(1, 2, 0, 3).reshape(out.shape)


def sample(source, windows, out, is_back=False):
    first = (out.shape[3] - source.shape[3]) // 2
    if not is_back:
        out[...] = 0
    middle = out[:, 1:-1, 1:-1, first : first + source.shape[3]]
    for image, y, x in np.ndindex(middle.shape[:3]):
        row, column = windows[image, :2] + (y, x) * windows[image, 2:]
        if 0 <= row < source.shape[1] and 0 <= column < source.shape[2]:
            if is_back:
                source[image, row, column] += middle[image, y, x]
            else:
                middle[image, y, x] = source[image, row, column]


def channel_sums(z, out, gradient=None, gate=None):
    if gradient is not None:
        gradient[INSIDE] *= gate[INSIDE] > 0
    terms = np.float64(z if gradient is None else gradient)[INSIDE]
    out[...] = np.hstack([terms.sum((1, 2)), (terms * z[INSIDE]).sum((1, 2))])
    return out.sum(axis=0, dtype=np.float64).reshape(2, -1)


def channel_affine(z, other, factors, rectify, out):
    a, b, c = np.float64(factors)
    result = a * z[INSIDE] + (0 if other is None else b * other[INSIDE]) + c
    out[...] = 0
    out[INSIDE] = np.maximum(result, 0) if rectify else result


def embed(table, ids, factors, joined, sums, pooled):
    rows, width = np.float64(table)[ids], ids.shape[1] * factors
    joined[:, joined.shape[1] - width :] = rows[..., :factors].reshape(len(ids), width)
    sums[...] = pooled[...] = rows.sum(axis=1)
    first, second = np.triu_indices(ids.shape[1], 1)
    pooled[:, :factors] = (rows[:, first] * rows[:, second]).sum(axis=1)[:, :factors]


def embed_back(fields, factors, joined, sums, joined_gradient, pooled_gradient, out):
    vectors, direct = (
        a[:, -fields * factors :].reshape(-1, fields, factors) for a in (joined, joined_gradient)
    )
    each = np.repeat(np.float64(pooled_gradient)[:, None], fields, axis=1)
    each[..., :factors] = each[..., :factors] * (sums[:, None, :factors] - vectors) + direct
    out[...] = each.reshape(out.shape)


def sum_rows(rows, values):
    distinct, places = np.unique(rows, return_inverse=True)
    sums = np.zeros((len(distinct), values.shape[1]))
    np.add.at(sums, places, values)
    return distinct, sums


def cell(gates, recurrent, h_before, c_before, h, c):
    x, r = (
        np.split(np.float64(a), gates.shape[1] // h.shape[1], axis=1) for a in (gates, recurrent)
    )
    first, keep = expit(x[0] + r[0]), expit(x[1] + r[1] + 1)
    if len(x) == 3:
        h[...] = keep * h_before + (1 - keep) * np.tanh(x[2] + first * r[2])
    else:
        c[...] = keep * c_before + first * np.tanh(x[2] + r[2])
        h[...] = expit(x[3] + r[3]) * np.tanh(c)


def attend(queries, asking, keys, values, asked, weights, out):
    groups = (np.split(rows, starts[1:-1]) for rows, starts in (asking, asked))
    for mine, theirs in zip(*groups, strict=True):
        if len(mine):
            out[mine] += special.softmax(queries[mine] @ keys[theirs].T, axis=1) @ values[theirs]
