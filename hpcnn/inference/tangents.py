"""Forward-mode derivatives, as a graph that is made from another.

A surrogate has few inputs and may have thousands of outputs, so this is far cheaper than a backward
pass for each output. And being a graph, it runs on the kernels and is exported like any other.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from hpcnn import ops
from hpcnn.autodiff.graph import Graph
from hpcnn.autodiff.operation import Operation, Spec
from hpcnn.autodiff.passes import Pass
from hpcnn.autodiff.tape import spelled_out
from hpcnn.autodiff.values import Value
from hpcnn.data.target import Classes, Target
from hpcnn.errors import UserError
from hpcnn.ops import Tape, Tensor
from hpcnn.ops.dense import Dense
from hpcnn.ops.functions import Function, kernel_of
from hpcnn.ops.mixture import Dispatch

Tensors = list[Tensor]


@dataclass(frozen=True, eq=False)
class Slope(Operation, stored_as=""):
    """The derivative of the function of this name. It is never trained."""

    name: str

    def result(self, x: Spec) -> Spec:
        return x

    def forward(self, run: Pass, x: Value) -> Value:
        values, slopes = run.buffer(*x.data.shape), run.buffer(*x.data.shape)
        run.kernels.activate(*kernel_of(self.name), x.data, values, None, slopes)
        return Value(slopes, None, False)


def _is_positive(x: Tensor) -> Tensor:
    return x.tape.apply(Slope("relu"), x)


def _linear(op: Any, y: Tensor, xs: Tensors, dxs: Tensors) -> Tensor:
    return y.tape.apply(op, *dxs)


def _arithmetic(op: Any, y: Tensor, xs: Tensors, dxs: Tensors) -> Tensor:
    (a, b), (da, db) = xs, dxs
    match op.kind:
        case "add" | "subtract":
            return _linear(op, y, xs, dxs)
        case "multiply":
            return da * b + a * db
        case "divide":
            return (da - y * db) / b
    is_first = _is_positive(a - b if op.kind == "maximum" else b - a)
    return is_first * da + (1 - is_first) * db


def _power(op: Any, y: Tensor, xs: Tensors, dxs: Tensors) -> Tensor:
    exponent: float = op.exponent
    return dxs[0] * exponent * ops.power(y.tape, xs[0], exponent - 1 if exponent else 0)


def _norm(op: Any, y: Tensor, xs: Tensors, dxs: Tensors) -> Tensor:
    def mean(values: Tensor) -> Tensor:
        return ops.mean(y.tape, values, -1, keepdims=True)

    x, dx = (each - mean(each) if op.is_centred else each for each in (*xs, *dxs))
    square, gain = (
        mean(x * x) + float(op.epsilon),
        ops.parameter(y.tape, f"{op.name}.gain", x.width),
    )
    return (dx - x * (mean(x * dx) / square)) / ops.sqrt(y.tape, square) * gain


def _of_log_softmax(probabilities: Tensor, dx: Tensor) -> Tensor:
    return dx - ops.sum(dx.tape, probabilities * dx, -1, keepdims=True)


def _softmax(op: Any, y: Tensor, xs: Tensors, dxs: Tensors) -> Tensor:
    return _of_log_softmax(ops.exp(y.tape, y), *dxs) if op.is_log else y * _of_log_softmax(y, *dxs)


def _convolution(op: Any, y: Tensor, xs: Tensors, dxs: Tensors) -> Tensor:
    return _linear(op, y, xs, dxs) - ops.parameter(y.tape, f"{op.name}.bias", op.channels)


def _largest(op: Any, y: Tensor, xs: Tensors, dxs: Tensors) -> Tensor:
    tape, shape = y.tape, (*y.shape[: op.axis], 1, *y.shape[op.axis :])
    is_largest = 1 - _is_positive(ops.reshape(tape, y, shape) - xs[0])
    return ops.sum(tape, is_largest * dxs[0], op.axis) / ops.sum(tape, is_largest, op.axis)


def _embedded_columns(op: Any, y: Tensor, xs: Tensors, dxs: Tensors) -> Tensor:
    return ops.concatenate(y.tape, [dxs[0], 0 * y[:, xs[0].width :]])


def _route(op: Any, y: Tensor, xs: Tensors, dxs: Tensors) -> Tensor:
    """That of the logarithm of each expert's weight, which is what `_combine` needs."""
    return _of_log_softmax(ops.softmax(y.tape, xs[0] * op.gain), dxs[0] * op.gain)


def _combine(op: Any, y: Tensor, xs: Tensors, dxs: Tensors) -> Tensor:
    tape, routes = y.tape, xs[0]
    terms = (
        d_result + result * tape.apply(Dispatch(n), dxs[0][:, n : n + 1], routes)
        for n, (result, d_result) in enumerate(zip(xs[1:], dxs[1:], strict=True))
    )
    return tape.apply(op, routes, *terms)


# From an operation, its first result, its inputs and their tangents, to that result's tangent.
RULES: dict[str, Callable[[Any, Tensor, Tensors, Tensors], Tensor | None]] = {
    **dict.fromkeys(("concatenate", "dropout", "reshape", "slice", "sum", "transpose"), _linear),
    "arithmetic": _arithmetic,
    "combine": _combine,
    "convolution": _convolution,
    "dense": lambda op, y, xs, dxs: y.tape.apply(replace(op, has_bias=False), *dxs),
    "dispatch": lambda op, y, xs, dxs: y.tape.apply(op, dxs[0], xs[1]),
    "embedded_columns": _embedded_columns,
    "embedding": lambda op, y, xs, dxs: None,
    "function": lambda op, y, xs, dxs: y.tape.apply(Slope(op.name), *xs) * dxs[0],
    "largest": _largest,
    "matmul": lambda op, y, xs, dxs: dxs[0] @ xs[1] + xs[0] @ dxs[1],
    "norm": _norm,
    "power": _power,
    "route": _route,
    "softmax": _softmax,
}


def _steps(operation: Operation) -> Iterator[Operation]:
    """An activation's slope needs the value before it, which a dense layer does not keep."""
    if isinstance(operation, Dense) and operation.activation:
        yield from (replace(operation, activation=None), Function(operation.activation))
    else:
        yield operation


def plain_answers(graph: Graph, target: Target) -> Graph:
    """In the plainest operations, and with probabilities in place of any logits."""
    tape = Tape.continuing(spelled_out(graph))
    return tape.finish(
        ops.softmax(tape, tape.output) if isinstance(target, Classes) else tape.output
    )


def tangent_graph(graph: Graph) -> Graph:
    """It has one more input, dx, and gives the derivative of the output in that direction."""
    specs = {name: graph.specs[number] for name, number in graph.inputs.items()}
    tape = Tape(**specs, dx=specs["x"])
    copies = {number: tape.inputs[name] for name, number in graph.inputs.items()}
    tangents = {tape.inputs["x"].number: tape.inputs["dx"]}

    def tangent_of(x: Tensor) -> Tensor:
        if x.number in tangents:
            return tangents[x.number]
        return 0 * x if x.spec.kind == "values" else x

    def copied(operation: Operation, xs: Tensors) -> Tensors:
        ys = tape.apply_all(operation, *xs)
        if any(x.number in tangents for x in xs):
            if not (rule := RULES.get(operation.stored_as)):
                raise UserError(f"the operation {operation.stored_as} has no Jacobian")
            if (dy := rule(operation, ys[0], xs, list(map(tangent_of, xs)))) is not None:
                tangents[ys[0].number] = dy
        return ys

    for node in graph.needed(graph.nodes):
        tensors = [copies[number] for number in node.inputs]
        for step in _steps(node.operation):
            tensors = copied(step, tensors)
        copies.update(zip(node.results, tensors, strict=True))
    return tape.finish(tangent_of(copies[graph.output]))
