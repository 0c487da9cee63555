"""Each public operation's values, gradients and export, against PyTorch."""

import operator

import numpy as np
import onnxruntime
import pytest

from hpcnn.errors import UserError
from hpcnn.interop.onnx_builder import Builder
from hpcnn.interop.onnx_operations import write
from tests.ops.twins import FUNCTIONS, Twins, assert_close
from tests.support import normal


def check(function, each, prepare=lambda x: x, limit=0):
    twins, unfused = (Twins(function, each, limit, fuses) for fuses in (True, False))
    g = Builder()
    inputs = {"x": g.input("x", np.float32, *each)}
    if limit:
        inputs["ids"] = g.input("ids", np.int64, 2)
    result = twins.graph.specs[twins.graph.output].each
    g.output("y", write(g, twins.graph, twins.weights, "fp32", inputs), np.float32, *result)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(g.serialised(), options)
    for rows in (19, 0, 1, 4):  # 4 is also a side of most cases, so axes could be confused
        feed = {"x": prepare(normal(rows, *each))}
        if limit:
            feed["ids"] = np.random.default_rng(rows).integers(limit, size=(rows, 2))
        wanted = twins.check(**feed)
        unfused.check(**feed)
        if rows:
            assert_close(session.run(None, feed)[0], wanted, "ONNX")


def cases(**functions):
    return pytest.mark.parametrize("function", functions.values(), ids=list(functions))


def positive(x):
    return np.abs(x) + 0.5


OPERANDS = {
    "itself": lambda m, x: (x, x),
    "alike": lambda m, x: (x, m.cos(x) + 2),
    "number": lambda m, x: (x, 1.25),
    "array": lambda m, x: (x, m.array([1, 2, 0.75, 3])),
    "scalar": lambda m, x: (x, m.parameter("p", (), 1.0)),
    "vector": lambda m, x: (x, m.parameter("p", 4, 1.0)),
    "column": lambda m, x: (x, m.parameter("p", (3, 1), 1.0)),
    "matrix": lambda m, x: (x, m.parameter("p", (1, 3, 4), 1.0)),
    "one a row": lambda m, x: (x, m.mean(x, keepdims=True)),
    "one a line": lambda m, x: (x, m.mean(x, -1, True)),
    "one a channel": lambda m, x: (x, m.mean(x, 1, True)),
    "outer": lambda m, x: (x[:, :, :1], x[:, 1:2]),
    "both grow": lambda m, x: (x[:, 0, :1], m.parameter("p", 4, 1.0)),
    "no axes": lambda m, x: (x[:, 0, 0], m.parameter("p", (), 1.0)),
    "rectified": lambda m, x: (m.dense(x, "d", 4, "leaky-relu"), x),
}
OPERATORS = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "maximum": None,
    "minimum": None,
}


@pytest.mark.parametrize("operands", OPERANDS)
@pytest.mark.parametrize("name", OPERATORS)
def test_arithmetic_broadcasts_either_way_round(name, operands):
    def function(m, x):
        (a, b), named = OPERANDS[operands](m, x), getattr(m, name)
        return 0.3 * named(a, b) + (OPERATORS[name] or named)(b, a)

    check(function, (3, 4), positive)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions(name):
    def function(m, x):
        return m.activate(x, name) if name == "leaky-relu" else getattr(m, name)(x)

    check(function, (3, 7), positive if name in ("log", "sqrt") else lambda x: 3 * x)


@pytest.mark.parametrize(
    "name", ["relu", "leaky-relu", "abs", "tanh", "sigmoid", "silu", "softplus"]
)
def test_functions_at_zero_and_far_from_it(name):
    check(lambda m, x: m.activate(x, name), (9,), lambda x: 60 * np.round(x))


@pytest.mark.parametrize("exponent", [0, 1, 2, 3, 4, -1, -2, 0.5, 1.5, -0.5])
def test_powers_of_a_number(exponent):
    def away_from_zero(x):
        return positive(x) * (1 if exponent % 1 else np.sign(x))

    check(lambda m, x: x**exponent, (5,), away_from_zero)


@cases(
    negation=lambda m, x: abs(-x + 1),
    reflected_power=lambda m, x: 2**x,
    tensor_power=lambda m, x: m.power(x, m.sin(x)),
    array_power=lambda m, x: x ** m.array([1, 2, 0.5, -1]),
    learned_power=lambda m, x: x ** m.parameter("p", (), 1.0),
    scalars=lambda m, x: x * m.maximum(m.exp(p := m.parameter("p")) / (p + 2) ** 4, p - 1),
    constant=lambda m, x: x * m.tanh(m.constant([[1, 2, 3, 4]] * 3) - 2),
    unused=lambda m, x: [m.dense(x, "d", 2), m.parameter("p", 3), x + 1][-1],
    rowless=lambda m, x: x + m.sum(m.softmax(m.transpose(m.parameter("p", (4, 2))), 0) ** 2, 0),
    rowless_total=lambda m, x: x * m.mean(m.parameter("p", (4, 2)), (0, 1)),
    rowless_norm=lambda m, x: x * m.layer_norm(m.parameter("p", 4, bound=1), "n"),
    no_axes=lambda m, x: x * m.relu(m.reshape(m.parameter("p", 1, 1.0), ())),
    rowless_index=lambda m, x: x * (p := m.parameter("p", (2, 4)))[1] + p[0, -1],
)
def test_operators_constants_and_free_parameters(function):
    check(function, (3, 4), positive)


@cases(
    matrix=lambda m, x: x[:, 0] @ m.parameter("w", (4, 5)),
    lines=lambda m, x: m.matmul(x, m.parameter("w", (4, 5))),
    array=lambda m, x: x @ m.array(normal(4, 2)),
    reflected=lambda m, x: m.array(normal(2, 3)) @ x,
    left=lambda m, x: m.parameter("w", (5, 3)) @ x,
    vector=lambda m, x: x @ m.parameter("v", 4, 1.0),
    dot=lambda m, x: x[:, 0] @ m.parameter("v", 4, 1.0),
    left_vector=lambda m, x: m.parameter("v", 3, 1.0) @ x,
    two_vectors=lambda m, x: x * (m.parameter("v", 3, 1.0) @ m.parameter("u", 3, 1.0)),
    attention=lambda m, x: m.softmax(x @ m.transpose(x)) @ x,
    masked=lambda m, x: m.softmax(
        x @ m.transpose(x) + m.array(np.triu(np.full((3, 3), -np.inf), 1))
    ),
    itself=lambda m, x: (square := x[..., :3]) @ square,
    heads=lambda m, x: x[:, None] @ m.parameter("w", (2, 4, 5)),
    low_rank=lambda m, x: x @ (m.parameter("a", (4, 2)) @ m.parameter("b", (2, 6))),
    tied=lambda m, x: m.tanh(x @ (w := m.parameter("w", (4, 40)))) @ m.transpose(w),
    rectified=lambda m, x: m.dense(x, "d", 33, "relu") @ m.parameter("w", (33, 35)),
)
def test_products(function):
    check(function, (3, 4))


@pytest.mark.parametrize("keepdims", [False, True])
@pytest.mark.parametrize("axis", [None, 1, -1, (1, 3), (-1, 2)])
@pytest.mark.parametrize("name", ["sum", "mean"])
def test_sums_and_means(name, axis, keepdims):
    check(lambda m, x: getattr(m, name)(x, axis, keepdims), (3, 4, 2))


@pytest.mark.parametrize("scale", [1, 200])
@pytest.mark.parametrize("axis", [-1, 1, 2])
@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
def test_softmax(name, axis, scale):
    check(lambda m, x: getattr(m, name)(x, axis), (3, 4, 19), lambda x: scale * x)


@pytest.mark.parametrize("each", [(1,), (5,), (4, 37)])
@pytest.mark.parametrize("name", ["layer_norm", "rms_norm"])
def test_norms(name, each):
    check(lambda m, x: getattr(m, name)(x + getattr(m, name)(x, "n", 0.1), "n", 0.01), each)


@cases(
    reshape=lambda m, x: m.reshape(x, (-1, 6, 10)),
    rest=lambda m, x: m.reshape(x, (-1, 2, -1)),
    rectified=lambda m, x: m.reshape(m.dense(x, "d", 2, "relu"), (-1, -1)),
    transpose=lambda m, x: m.transpose(x),
    far_transpose=lambda m, x: m.transpose(x, 1, -1),
    slice=lambda m, x: m.slice(x, 1, -1),
    backwards=lambda m, x: m.slice(x, None, None, 2, -1),
    steps=lambda m, x: m.slice(x, -2, 0, 3, -2),
    index=lambda m, x: x[:, 1],
    last=lambda m, x: x[..., -1],
    mixed=lambda m, x: x[:, -2, None, 1:, ::2],
    ellipsis=lambda m, x: x[:, :2, ..., None],
    all_axes=lambda m, x: x[:, 0, 1, 2],
    overlapping=lambda m, x: x[..., 1:] * x[..., :-1],
    concatenate=lambda m, x: m.concatenate([x, m.dense(x, "d", 2, "relu"), x]),
    inner_concatenate=lambda m, x: m.concatenate([x[:, :1], m.sin(x)], 1),
    negative_axis=lambda m, x: m.concatenate([x, x * x], -2),
    one_part=lambda m, x: m.concatenate([x]),
)
def test_shapes(function):
    check(function, (3, 4, 5))


@pytest.mark.parametrize("each", [(5,), (3, 5)])
@pytest.mark.parametrize("name", [None, *sorted(FUNCTIONS.keys() - {"log", "sqrt"})])
def test_dense_layers_with_a_fused_activation_and_shared_weights(name, each):
    def function(m, x):
        h = m.dense(x / 4, "first", 35, name) / 4
        again = m.dense(m.dense(h, "shared", 35, name), "shared", 35, name, bias=False)
        return again + h

    check(function, each)


@cases(
    one=lambda m, x: m.embedding(x, "e", 5, 7),
    one_column=lambda m, x: m.embedding(x[:, 0], "e", 5, 7),
    two_tables=lambda m, x: m.embedding(x[:, 0], "a", 3, 7) * m.embedding(x[:, 1], "b", 3, 9),
    shared=lambda m, x: m.embedding(x[:, :1], "e", 4, 7) * m.embedding(x, "e", 4, 7),
    categories=lambda m, x: m.dense(m.embedding(m.category_ids(), "e", 4), "d", 2),
    one_category=lambda m, x: m.embedding(m.category_ids()[:, 1], "e", 3) * x,
)
def test_embeddings(function):
    check(function, (3,), lambda x: np.floor(np.abs(x) * 5) % 7, limit=6)


@pytest.mark.parametrize("stride", [1, 2, 3])
@pytest.mark.parametrize(
    ("each", "channels", "size"),
    [
        ((9, 2), 5, 3),
        ((8, 1), 1, 5),
        ((2, 3), 4, 7),
        ((6, 16), 33, 1),
        ((5, 6, 3), 4, 3),
        ((4, 7, 2), 3, (1, 5)),
        ((4, 4, 16), 16, 3),
    ],
)
def test_convolutions(each, channels, size, stride):
    check(lambda m, x: m.convolution(x, "c", channels, size, stride), each)


def test_a_convolution_that_is_used_twice():
    check(
        lambda m, x: m.convolution(m.convolution(x, "c", 3, activation="relu"), "c", 3, stride=2),
        (5, 4, 3),
    )


@pytest.mark.parametrize("prepare", [np.asarray, np.round], ids=["distinct", "ties"])
@pytest.mark.parametrize(
    ("each", "size"), [((8, 3), 2), ((8, 3), 3), ((4, 6, 2), 2), ((5, 7, 2), (2, 3))]
)
@pytest.mark.parametrize("name", ["max_pool", "average_pool"])
def test_pooling(name, each, size, prepare):
    check(lambda m, x: getattr(m, name)(x, size), each, prepare)


@pytest.mark.parametrize("each", [(), (40,), (5, 8)])
def test_dropout_passes_back_through_its_own_mask(each):
    twins, x = Twins(lambda m, x: m.dropout(x, 0.25), each), positive(normal(500, *each))
    assert_close(twins.ours(x)[1].data, x)
    given, y = twins.ours(x, key=1, needs_grad=True)
    kept = y.data > 0
    assert kept.mean() == pytest.approx(0.75, abs=0.06)
    assert_close(y.data, x * kept / 0.75)
    twins.run.add_gradient(y, np.ones_like(x))
    twins.run.backward()
    assert_close(given.grad, kept / 0.75)
    assert twins.ours(x[:0], key=1)[1].data.shape == (0, *each)


@cases(
    sum=lambda m, x: m.sum(x, 0),
    softmax=lambda m, x: m.softmax(x, 0),
    transpose=lambda m, x: m.transpose(x, 0, 1),
    row=lambda m, x: x[0],
    rows=lambda m, x: x[1:],
    new_first_axis=lambda m, x: x[None],
    beyond=lambda m, x: x[:, 3],
    before=lambda m, x: x[:, -4],
    two_ellipses=lambda m, x: x[..., 0, ...],
    list_index=lambda m, x: x[:, [0, 1]],
    array_index=lambda m, x: x[:, np.arange(2)],
    no_step=lambda m, x: x[:, ::0],
    reshape=lambda m, x: m.reshape(x, (-1, 5)),
    rows_reshaped=lambda m, x: m.reshape(x, (3, 4)),
    misaligned=lambda m, x: x + m.sum(x, 1),
    widths=lambda m, x: x + np.ones(3),
    product=lambda m, x: x @ x,
    scalar_product=lambda m, x: x @ 2,
    concatenate=lambda m, x: m.concatenate([x, x[..., 1:]], 1),
    even_size=lambda m, x: m.convolution(x, "c", 2, 2),
    wide_pool=lambda m, x: m.max_pool(x, 4),
    empty_pool=lambda m, x: m.max_pool(x, 0),
    two_shapes=lambda m, x: m.dense(m.dense(x, "d", 5), "d", 5),
    no_count=lambda m, x: m.embedding(x, "e", 2),
    no_categories=lambda m, x: m.category_ids(),
    text_power=lambda m, x: x ** "two",
)
def test_what_cannot_work_is_refused_as_it_is_recorded(function):
    with pytest.raises(UserError):
        Twins(function, (3, 4))


@pytest.mark.parametrize("wrong", [-1, 7, 0.5, np.nan])
def test_an_id_that_is_not_in_the_table_is_refused(wrong):
    with pytest.raises(UserError, match="whole numbers from 0 to 6"):
        Twins(lambda m, x: m.embedding(x, "e", 2, 7), (1,)).ours(np.float32([[1], [wrong]]))
