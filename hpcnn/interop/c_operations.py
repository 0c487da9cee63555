"""Each operation in C, for one row. Derivatives are graphs too, so they need nothing more."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hpcnn.autodiff.graph import Graph
from hpcnn.autodiff.operation import ROWS, Spec
from hpcnn.errors import UserError
from hpcnn.inference.tangents import Slope
from hpcnn.interop.c_builder import Source, View, block, each, literal, loop
from hpcnn.kernels import Array
from hpcnn.ops.functions import RECTIFIER_SLOPES

TILE_INPUTS, TILE_OUTPUTS = 8, 16  # as `dense` in c_helpers.c has them
ARITHMETIC = {
    "add": "{1} + {2}",
    "subtract": "{1} - {2}",
    "multiply": "{1} * {2}",
    "divide": "{1} / {2}",
    "maximum": "{1} < {2} ? {2} : {1}",
    "minimum": "{1} > {2} ? {2} : {1}",
}
LEAK = literal(RECTIFIER_SLOPES["leaky-relu"], "float")
FUNCTIONS = {  # each one's value and slope
    "abs": ("fabsf({1})", "(float)(({1} > 0) - ({1} < 0))"),
    "cos": ("cosf({1})", "-sinf({1})"),
    "exp": ("expf({1})", "expf({1})"),
    "gelu": (
        "{1} * normal_below({1})",
        "normal_below({1}) + 0.39894228f * {1} * bounded_exp(-0.5f * {1} * {1})",
    ),
    "leaky-relu": ("{1} * " + LEAK + " > {1} ? {1} * " + LEAK + " : {1}", "{1} > 0 ? 1 : " + LEAK),
    "log": ("logf({1})", "1 / {1}"),
    "relu": ("{1} < 0 ? 0 : {1}", "{1} > 0 ? 1.0f : 0"),
    "sigmoid": ("sigmoid({1})", "sigmoid_slope({1})"),
    "silu": ("{1} * sigmoid({1})", "sigmoid({1}) + {1} * sigmoid_slope({1})"),
    "sin": ("sinf({1})", "cosf({1})"),
    "softplus": ("({1} < 0 ? 0 : {1}) + log1pf(expf(-fabsf({1})))", "sigmoid({1})"),
    "sqrt": ("sqrtf({1})", "0.5f / sqrtf({1})"),
    "tanh": ("2 * sigmoid(2 * {1}) - 1", "4 * sigmoid_slope(2 * {1})"),
}


def _shape(spec: Spec) -> tuple[int, ...]:
    return tuple(1 if side == ROWS else side for side in spec.shape)


@dataclass
class Site:
    """What the writer of one operation gets, beside the operation and the views of its inputs."""

    source: Source
    tensors: dict[str, Array]
    specs: list[Spec]
    results: list[View]  # a writer fills these, or else returns the name of an array that it is
    lines: list[str] = field(default_factory=list)
    scratch_values: int = 0  # that those lines declare

    @property
    def y(self) -> View:
        return self.results[0]

    def weights(self, name: str) -> str:
        return self.source.constant(self.tensors[name])

    def each(self, statement: str, *views: View) -> None:
        self.lines.append(each(statement, *views))

    def each_line(self, call: str, x: View, y: View) -> None:
        """Along the last axis. In the call, {0} and {1} point to the starts of lines."""
        self.each(call.format("&{0}", "&{1}"), *(view.sliced(-1, range(1)) for view in (x, y)))


def _product(at: Site, x: str, weight: Array, bias: str, y: str) -> str:
    inputs, outputs = weight.shape
    padded = np.pad(weight, ((0, -inputs % TILE_INPUTS), (0, -outputs % TILE_OUTPUTS)))
    tiles = padded.reshape(-1, TILE_INPUTS, padded.shape[1] // TILE_OUTPUTS, TILE_OUTPUTS)
    w = at.source.constant(tiles.swapaxes(1, 2))
    return f"dense({x}, {inputs}, {w}, {bias}, {outputs}, {y});"


def _function(at: Site, name: str, x: View, is_slope: bool = False) -> None:
    flat = (View.of(view.name, [view.size]) for view in (at.y, x))
    at.each("{0} = " + FUNCTIONS[name][is_slope] + ";", *flat)


def _dense(at: Site, op: Any, x: View) -> None:
    bias = at.weights(f"{op.name}.bias") if op.has_bias else "NULL"
    at.each_line(_product(at, "{0}", at.tensors[f"{op.name}.weight"], bias, "{1}"), x, at.y)
    if op.activation:
        _function(at, op.activation, at.y)


def _norm(at: Site, op: Any, x: View) -> None:
    gain, epsilon = at.weights(f"{op.name}.gain"), literal(op.epsilon, "float")
    shift = at.weights(f"{op.name}.shift") if op.is_centred else "NULL"
    at.each_line(f"normalise({{0}}, {x.shape[-1]}, {gain}, {shift}, {epsilon}, {{1}});", x, at.y)


def _softmax(at: Site, x: View, is_log: bool, gain: float = 1) -> None:
    settings = f"{x.shape[-1]}, {literal(gain, 'float')}, {is_log:d}"
    at.each_line(f"softmax({{0}}, {settings}, {{1}});", x, at.y)


def _concatenate(at: Site, axis: int, *parts: View) -> None:
    places = range(0)
    for part in parts:
        places = range(places.stop, places.stop + part.shape[axis])
        at.each("{0} = {1};", at.y.sliced(axis, places), part)


def _reduce(at: Site, x: View, axes: tuple[int, ...], first: str, step: str) -> None:
    y = View.of(at.y.name, [1 if axis in axes else side for axis, side in enumerate(x.shape)])
    at.each("{0} = " + first + ";", y)
    at.each(step, y, x)


def _matmul(at: Site, op: Any, a: View, b: View) -> None:
    at.each("{0} = 0;", at.y)
    at.each("{0} += {1} * {2};", at.y.with_axis(-1), a.with_axis(len(a.shape)), b.with_axis(-2))


def _convolution(at: Site, op: Any, x: View) -> None:
    """Each window of a padded copy is gathered, and goes through a dense layer."""
    (_, *sides, channels), y, kernel = x.shape, at.y, at.tensors[f"{op.name}.kernel"]
    wider = (side + k - 1 for side, k in zip(sides, op.size, strict=True))
    inner = padded = View.of("padded", [1, *wider, channels])
    corners = padded.sliced(-1, range(1))
    for axis, (side, k) in enumerate(zip(sides, op.size, strict=True), 1):
        inner = inner.sliced(axis, range(k // 2, k // 2 + side))
        corners = corners.sliced(axis, range(0, side, op.stride))
    window = View.of("window", [1, *op.size, channels])
    bias = at.weights(f"{op.name}.bias")
    pixel = [
        "const float *corner = &{0};",
        "float *out = &{1};",
        each("{0} = {1};", window, View("corner", window.shape, padded.strides)),
        _product(at, "window", kernel, bias, "out"),
    ]
    lines = [
        f"float padded[{padded.size}] = {{0}}, window[{window.size}];",
        each("{0} = {1};", inner, x),
        each("\n".join(pixel), corners, y.sliced(-1, range(1))),
    ]
    at.lines.append(block("", lines).lstrip())
    at.scratch_values = padded.size + window.size


def _look_up(at: Site, table: Array, ids: View, y: View) -> None:
    settings = f"{at.source.constant(table)}, {len(table)}, {table.shape[1]}"
    statement = f"look_up({settings}, {{0}}, &{{1}});"
    at.each(statement, ids.with_axis(len(ids.shape)), y.sliced(-1, range(1)))


def _embedded_columns(at: Site, op: Any, x: View, ids: View) -> None:
    (joined, pooled), table, fields = at.results, at.tensors[op.name], ids.size
    vectors = View.of(joined.name, [1, fields, op.factors])._replace(start=x.size)
    _concatenate(at, 1, x)
    _look_up(at, table[:, : op.factors], ids, vectors)
    rows, width = at.source.constant(table), op.width
    total = [
        "float sum = 0, squares = 0;",
        loop(
            "f",
            fields,
            f"const float value = {rows}[(int){ids.name}[f] * {width} + j];",
            "sum += value, squares += value * value;",
        ),
        f"{pooled.name}[j] = j < {op.factors} ? (sum * sum - squares) / 2 : sum;",
    ]
    at.lines += [loop("j", width, *total), f"(void){pooled.name};"]


def _route(at: Site, op: Any, gate: View) -> None:
    _softmax(at, gate, False, op.gain)
    at.lines.append(f"keep_largest({at.y.name}, {gate.size}, {op.chosen});")


def _combine(at: Site, op: Any, weights: View, *results: View) -> None:
    at.each("{0} = 0;", at.y)
    for n, result in enumerate(results):
        at.each("{0} += {1} * {2};", at.y, weights.sliced(1, range(n, n + 1)), result)


WRITERS: dict[str, Callable[..., str | None]] = {
    "arithmetic": lambda at, op, a, b: at.each("{0} = " + ARITHMETIC[op.kind] + ";", at.y, a, b),
    "combine": _combine,
    "concatenate": lambda at, op, *parts: _concatenate(at, op.axis, *parts),
    "constant": lambda at, op: at.source.constant(op.values),
    "convolution": _convolution,
    "dense": _dense,
    "dispatch": lambda at, op, x, routes: x.name,
    "dropout": lambda at, op, x: x.name,
    "embedded_columns": _embedded_columns,
    "embedding": lambda at, op, ids: _look_up(at, at.tensors[op.name], ids, at.y),
    "function": lambda at, op, x: _function(at, op.name, x),
    "largest": lambda at, op, x: _reduce(
        at, x, (op.axis,), "-FLT_MAX", "{0} = {0} < {1} ? {1} : {0};"
    ),
    "matmul": _matmul,
    "norm": _norm,
    "parameter": lambda at, op: at.weights(op.name),
    "power": lambda at, op, x: at.each(
        "{0} = powf({1}, " + literal(op.exponent, "float") + ");", at.y, x
    ),
    "reshape": lambda at, op, x: x.name,
    "route": _route,
    "slice": lambda at, op, x: at.each(
        "{0} = {1};", at.y, x.sliced(op.axis, op.places(at.specs[0]))
    ),
    "slope": lambda at, op, x: _function(at, op.name, x, is_slope=True),
    "softmax": lambda at, op, x: _softmax(at, x, op.is_log),
    "sum": lambda at, op, x: _reduce(at, x, op.axes, "0", "{0} += {1};"),
    "transpose": lambda at, op, x: at.each("{0} = {1};", at.y, x.swapped(op.first, op.second)),
}


@dataclass
class Code:
    """A graph's statements, which read arrays named as its inputs are."""

    output: str = ""
    once: list[str] = field(default_factory=list)
    for_each_dx: list[str] = field(default_factory=list)  # those that depend on that input
    stack_values: int = 0


def write(source: Source, graph: Graph, tensors: dict[str, Array]) -> Code:
    names = {number: name for name, number in graph.inputs.items()}
    code, tangents = Code(), {graph.inputs.get("dx")}
    is_chosen: dict[str | None, str] = {}  # for the rows of each expert, whether to run it
    for operation, inputs, results in graph.needed(graph.nodes):
        kind = "slope" if isinstance(operation, Slope) else operation.stored_as
        if not (writer := WRITERS.get(kind)):
            raise UserError(f"the operation {kind} cannot be exported as C")
        xs = [View.of(names[n], _shape(graph.specs[n])) for n in inputs]
        ys = [View.of(f"t{n}", _shape(graph.specs[n])) for n in results]
        at = Site(source, tensors, [graph.specs[n] for n in inputs], ys)
        lines, rows = code.once, graph.specs[results[0]].rows
        if tangents.intersection(inputs):
            lines = code.for_each_dx
            tangents.update(results)
        if kind == "dispatch":
            is_chosen[rows] = f"{xs[1].name}[{vars(operation)['expert']}] > 0"
        if same := writer(at, operation, *xs):
            names[results[0]] = same
            continue
        code.stack_values += at.scratch_values
        for number, y in zip(results, ys, strict=True):
            names[number], room = y.name, y.size + TILE_OUTPUTS
            lines.append(f"float {y.name}[{room}]{' = {0}' * (rows in is_chosen)};")
            code.stack_values += room
        lines += [block(f"if ({is_chosen[rows]})", at.lines)] if rows in is_chosen else at.lines
    code.output = names[graph.output]
    return code
