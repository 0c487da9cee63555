"""Each operation in ONNX. A graph of any of them can be exported."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hpcnn.autodiff.graph import Graph
from hpcnn.autodiff.layer import precision_of
from hpcnn.autodiff.operation import ROWS, Spec
from hpcnn.errors import UserError
from hpcnn.interop.onnx_builder import Builder
from hpcnn.kernels import Array
from hpcnn.ops.functions import RECTIFIER_SLOPES
from hpcnn.ops.normalised_convolution import Parts, folded

END = 1 << 62
HALF, ONE = np.float32(0.5), np.float32(1)
ARITHMETIC = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "maximum": "Max",
    "minimum": "Min",
}


@dataclass(frozen=True)
class Site:
    """What the writer of one operation gets, beside the operation and the names of its inputs."""

    g: Builder
    tensors: dict[str, Array]
    precision: str
    specs: list[Spec]


def _function(g: Builder, x: str, name: str) -> str:
    match name:
        case "leaky-relu":
            return g.op("LeakyRelu", x, alpha=RECTIFIER_SLOPES[name])
        case "gelu":
            error = g.op("Erf", g.op("Mul", x, np.float32(0.5**0.5)))
            return g.op("Mul", g.op("Mul", x, HALF), g.op("Add", error, ONE))
        case "silu":
            return g.op("Mul", x, g.op("Sigmoid", x))
    return g.op(name.capitalize(), x)


def _int8_product(g: Builder, x: str, weight: Array) -> str:
    """Both sides are unsigned about 128, because ONNX Runtime's signed kernel can saturate."""
    tiny, zero = np.float32(1e-30), np.uint8(128)
    scales = np.maximum(np.abs(weight).max(axis=0), tiny) / 127
    largest = g.op("Max", g.op("ReduceMax", g.op("Abs", x), axes=[-1]), tiny)
    x_scales = g.op("Div", largest, np.float32(127))
    units = g.op("QuantizeLinear", g.op("Div", x, x_scales), ONE, zero)
    sums = g.op(
        "MatMulInteger", units, (np.round(weight / scales) + 128).astype(np.uint8), zero, zero
    )
    return g.op("Mul", g.op("Mul", g.cast(sums, np.float32), scales), x_scales)


def _dense(at: Site, op: Any, x: str) -> str:
    g, weight = at.g, at.tensors[f"{op.name}.weight"]
    # The sums of a deeper layer could overflow int32.
    is_int8 = precision_of(weight.shape, at.precision) == "int8" and len(weight) <= 2**31 // 127**2
    y = _int8_product(g, x, weight) if is_int8 else g.op("MatMul", x, weight)
    y = g.op("Add", y, at.tensors[f"{op.name}.bias"][0]) if op.has_bias else y
    return _function(g, y, op.activation) if op.activation else y


def _norm(at: Site, op: Any, x: str) -> str:
    g = at.g
    x = g.op("Sub", x, g.op("ReduceMean", x, axes=[-1])) if op.is_centred else x
    square = g.op("Add", g.op("ReduceMean", g.op("Mul", x, x), axes=[-1]), np.float32(op.epsilon))
    y = g.op("Mul", g.op("Div", x, g.op("Sqrt", square)), at.tensors[f"{op.name}.gain"][0])
    return g.op("Add", y, at.tensors[f"{op.name}.shift"][0]) if op.is_centred else y


def _reshape(at: Site, op: Any, x: str) -> str:
    return at.g.op("Reshape", x, np.array([0 if n == ROWS else n for n in op.shape], np.int64))


def _transpose(at: Site, op: Any, x: str) -> str:
    order = list(range(len(at.specs[0].shape)))
    order[op.first], order[op.second] = order[op.second], order[op.first]
    return at.g.op("Transpose", x, perm=order)


def _embedded_columns(at: Site, op: Any, x: str, ids: str) -> tuple[str, str]:
    g, table = at.g, at.tensors[op.name]

    def total(rows: str) -> str:
        return g.op("ReduceSum", rows, [1], keepdims=0)

    vectors = g.op("Gather", table[:, : op.factors], ids)
    sums, squares = total(vectors), total(g.op("Mul", vectors, vectors))
    pooled = [g.op("Mul", g.op("Sub", g.op("Mul", sums, sums), squares), HALF)]
    if op.width > op.factors:
        pooled.append(total(g.op("Gather", table[:, op.factors :], ids)))
    parts = [x] * bool(at.specs[0].width) + [g.op("Flatten", vectors)]
    return g.op("Concat", *parts, axis=1), g.op("Concat", *pooled, axis=1)


def _convolve(g: Builder, x: str, kernel: Array, bias: Array, size: Any, stride: int) -> str:
    """On channels that come first, as ONNX has them."""
    weights = np.moveaxis(kernel.reshape(*size, -1, bias.size), (-1, -2), (0, 1))
    pads, strides = [k // 2 for k in size] * 2, [stride] * len(size)
    return g.op("Conv", x, weights, bias[0], pads=pads, strides=strides)


def _convolution(at: Site, op: Any, x: str) -> str:
    g, axes = at.g, len(op.size)
    kernel, bias = (at.tensors[f"{op.name}.{part}"] for part in ("kernel", "bias"))
    x = g.op("Transpose", x, perm=[0, axes + 1, *range(1, axes + 1)])
    y = _convolve(g, x, kernel, bias, op.size, op.stride)
    return g.op("Transpose", y, perm=[0, *range(2, axes + 2), 1])


def _as_images(at: Site, op: Any, x: str) -> str:
    """Here, such images have no border, and their channels come first."""
    return at.g.op("Transpose", at.g.op("Reshape", x, [0, *op.plane]), perm=[0, 3, 1, 2])


def _normalised_convolution(at: Site, op: Any, x: str, *residual: str) -> str:
    kernel, bias = folded(*(at.tensors[f"{op.name}.{part}"] for part in Parts._fields))
    y = _convolve(at.g, x, kernel, bias, (3, 3), op.stride)
    return at.g.op("Relu", at.g.op("Add", y, *residual) if residual else y)


def _shortcut(at: Site, op: Any, x: str) -> str:
    x = at.g.op("Slice", x, [0, 0], [END] * 2, [2, 3], [op.stride] * 2)
    new = op.channels - at.specs[0].width
    return at.g.op("Pad", x, [0, new // 2, 0, 0, 0, new - new // 2, 0, 0])


def _route(at: Site, op: Any, gate: str) -> str:
    """Every expert runs, and those that were not chosen get the weight 0."""
    g = at.g
    weights = g.op("Softmax", g.op("Mul", gate, np.float32(op.gain)), axis=1)
    least = g.op("ReduceMin", g.op("TopK", weights, [op.chosen]), axes=[1])
    return g.op("Where", g.op("Less", weights, least), np.float32(0), weights)


def _combine(at: Site, op: Any, weights: str, *results: str) -> str:
    g = at.g
    terms = (g.op("Mul", y, g.op("Gather", weights, [n], axis=1)) for n, y in enumerate(results))
    return g.op("Sum", *terms)


WRITERS: dict[str, Callable[..., Any]] = {
    "arithmetic": lambda at, op, a, b: at.g.op(ARITHMETIC[op.kind], a, b),
    "as_images": _as_images,
    "combine": _combine,
    "concatenate": lambda at, op, *parts: at.g.op("Concat", *parts, axis=op.axis),
    "constant": lambda at, op: at.g.name_of(op.value.data),
    "convolution": _convolution,
    "dense": _dense,
    "dispatch": lambda at, op, x, routes: x,
    "dropout": lambda at, op, x: x,
    "embedded_columns": _embedded_columns,
    "embedding": lambda at, op, ids: at.g.op(
        "Gather", at.tensors[op.name], at.g.cast(ids, np.int64)
    ),
    "function": lambda at, op, x: _function(at.g, x, op.name),
    "image_means": lambda at, op, x: at.g.op("Flatten", at.g.op("GlobalAveragePool", x)),
    "largest": lambda at, op, x: at.g.op("ReduceMax", x, axes=[op.axis], keepdims=0),
    "matmul": lambda at, op, a, b: at.g.op("MatMul", a, b),
    "norm": _norm,
    "normalised_convolution": _normalised_convolution,
    "parameter": lambda at, op: at.g.name_of(at.tensors[op.name].reshape(op.shape)),
    "power": lambda at, op, x: at.g.op("Pow", x, np.float32(op.exponent)),
    "reshape": _reshape,
    "route": _route,
    "shortcut": _shortcut,
    "slice": lambda at, op, x: at.g.op("Gather", x, list(op.places(at.specs[0])), axis=op.axis),
    "softmax": lambda at, op, x: at.g.op("LogSoftmax" if op.is_log else "Softmax", x, axis=-1),
    "sum": lambda at, op, x: at.g.op("ReduceSum", x, list(op.axes), keepdims=int(op.keepdims)),
    "transpose": _transpose,
}


def write(
    g: Builder, graph: Graph, tensors: dict[str, Array], precision: str, inputs: dict[str, str]
) -> str:
    """Returns the name of the graph's output."""
    names = {number: inputs[name] for name, number in graph.inputs.items()}
    for node in graph.nodes:
        if not (writer := WRITERS.get(node.operation.stored_as)):
            raise UserError(f"the operation {node.operation.stored_as} cannot be exported")
        at = Site(g, tensors, precision, graph.specs_of(node))
        found = writer(at, node.operation, *(names[number] for number in node.inputs))
        names.update(zip(node.results, found if node.results[1:] else [found], strict=True))
    return names[graph.output]
