"""A saved model as an ONNX graph, from raw columns to answers in the label's own terms."""

import numpy as np

from hpcnn import model_file
from hpcnn.config import ExportConfig
from hpcnn.data.encoding import ArrayFeatures
from hpcnn.data.table.columns import Z_LIMIT, Category, Number, TableFeatures
from hpcnn.data.target import Classes, Target
from hpcnn.errors import UserError
from hpcnn.files import replacing
from hpcnn.inference.onnx_graph import Graph
from hpcnn.kernels import Array
from hpcnn.ops.elementwise import RECTIFIER_SLOPES
from hpcnn.ops.layer import precision_of

MOST_BYTES = 2**31 - 2**24  # of one protobuf message
ACTIVATIONS = {"relu": "Relu", "leaky-relu": "LeakyRelu", "tanh": "Tanh", "sigmoid": "Sigmoid"}


def _array_inputs(g: Graph, features: ArrayFeatures) -> str:
    x = g.cast(g.op("Flatten", g.input("x", np.float32, *features.shape)), np.float64)
    x = g.op("Div", g.op("Sub", x, features.mean), features.scale)
    return g.cast(g.op("Where", g.op("IsNaN", x), 0.0, x), np.float32)


def _number(g: Graph, number: Number) -> tuple[list[str], list[str]]:
    """Its plain inputs, and its ramps."""
    x = g.op("Unsqueeze", g.input(number.name, np.float64), [1])
    missing = g.op("Or", g.op("IsNaN", x), g.op("IsInf", x))
    x = g.op("Where", missing, number.median, x)
    centred = g.op("Clip", g.op("Div", g.op("Sub", x, number.origin), number.spread), -1e30, 1e30)
    tamed = g.cast(g.op("Asinh", g.cast(centred, np.float32)), np.float64)
    plain = [
        g.op("Clip", g.op("Div", g.op("Sub", tamed, number.mean), number.scale), -Z_LIMIT, Z_LIMIT)
    ]
    plain += [missing] if number.has_gaps else []
    plain += [
        g.op("Sin", g.op("Add", g.op("Mul", x, 2 * np.pi / t), [0, np.pi / 2]))
        for t in number.periods
    ]
    if not number.knots:
        return plain, []
    ramps = g.op("Div", g.op("Sub", x, number.knots[:-1]), np.diff(number.knots))
    return plain, [g.op("Sub", g.op("Clip", ramps, 0.0, 1.0), 0.5)]


def _category_number(g: Graph, category: Category) -> str:
    text, values = g.input(category.name, object), category.values
    numbers = {
        "keys_strings": values,
        "values_int64s": range(1, len(values) + 1),
        "default_int64": 0,
    }
    return g.op("LabelEncoder", text, domain="ai.onnx.ml", **numbers)


def _table_inputs(g: Graph, features: TableFeatures, table: Array | None) -> str:
    numbers = [_number(g, number) for number in features.numbers]
    parts = [part for plain, _ in numbers for part in plain] + [
        part for _, ramps in numbers for part in ramps
    ]
    for category in features.categories_where(embedded=False):
        number = g.op("Unsqueeze", _category_number(g, category), [1])
        parts.append(g.op("Equal", number, np.arange(1, len(category.values) + 1)))
    if table is not None:
        own_rows = np.split(table, np.cumsum(features.vocabularies)[:-1])
        for category, rows in zip(features.categories_where(embedded=True), own_rows, strict=True):
            parts.append(g.op("Gather", rows, _category_number(g, category)))
    return g.op("Concat", *(g.cast(part, np.float32) for part in parts), axis=1)


def _int8_product(g: Graph, x: str, weight: Array) -> str:
    """Both sides are unsigned about 128, because ONNX Runtime's signed kernel can saturate."""
    tiny, zero = np.float32(1e-30), np.uint8(128)
    scales = np.maximum(np.abs(weight).max(axis=0), tiny) / 127
    largest = g.op("Max", g.op("ReduceMax", g.op("Abs", x), axes=[1]), tiny)
    x_scales = g.op("Div", largest, np.float32(127))
    units = g.op("QuantizeLinear", g.op("Div", x, x_scales), np.float32(1), zero)
    sums = g.op(
        "MatMulInteger", units, (np.round(weight / scales) + 128).astype(np.uint8), zero, zero
    )
    return g.op("Mul", g.op("Mul", g.cast(sums, np.float32), scales), x_scales)


def _dense(g: Graph, x: str, saved: model_file.SavedModel, name: str, precision: str) -> str:
    weight = saved.tensors[f"{name}.weight"]
    # The sums of a deeper layer could overflow int32.
    is_int8 = precision_of(weight, precision) == "int8" and len(weight) <= 2**31 // 127**2
    product = _int8_product(g, x, weight) if is_int8 else g.op("MatMul", x, weight)
    return g.op("Add", product, saved.tensors[f"{name}.bias"])


def _answers(g: Graph, outputs: str, target: Target) -> None:
    if isinstance(target, Classes):
        labels = np.array(target.labels, object if isinstance(target.labels[0], str) else None)
        g.output(
            "prediction",
            g.op("Gather", labels, g.op("ArgMax", outputs, axis=1, keepdims=0)),
            labels.dtype,
        )
        g.output("probabilities", g.op("Softmax", outputs, axis=1), np.float32, target.width)
    else:
        values = g.op("Add", g.op("Mul", g.cast(outputs, np.float64), target.scale), target.mean)
        g.output("prediction", values, np.float64, target.width)


def export(config: ExportConfig) -> None:
    saved, g = model_file.read(config.run), Graph()
    if config.out.suffix.lower() != ".onnx":
        raise UserError(f"the exported file must end in .onnx, not {config.out}")
    if saved.architecture is None:
        raise UserError("a model with its own forward function cannot be exported")
    if sum(tensor.nbytes for tensor in saved.tensors.values()) > MOST_BYTES:
        raise UserError("an ONNX file holds at most 2 GB of weights")
    features, activation = saved.encoding.features, str(saved.architecture.activation)
    if isinstance(features, TableFeatures):
        x = _table_inputs(g, features, saved.tensors.get("embedding"))
    else:
        x = _array_inputs(g, features)
    slope = {"alpha": RECTIFIER_SLOPES[activation]} if activation == "leaky-relu" else {}
    for number, _ in enumerate(saved.architecture.hidden or (), 1):
        x = g.op(
            ACTIVATIONS[activation],
            _dense(g, x, saved, f"hidden{number}", config.precision),
            domain="",
            **slope,
        )
    _answers(g, _dense(g, x, saved, "output", config.precision), saved.encoding.target)
    with replacing(config.out) as file:
        file.write(g.serialised())
