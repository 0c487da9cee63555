"""A model's encoding as the start of an ONNX graph."""

import numpy as np

from hpcnn.data.encoding import ArrayFeatures, Features
from hpcnn.data.table.columns import Z_LIMIT, Category, Number, TableFeatures
from hpcnn.inference.onnx_graph import Graph


def _array_inputs(g: Graph, features: ArrayFeatures) -> str:
    x = g.cast(g.op("Flatten", g.input("x", np.float32, *features.shape)), np.float64)
    mean, scale = (np.resize(part, features.width) for part in (features.mean, features.scale))
    x = g.op("Div", g.op("Sub", x, mean), scale)
    return g.cast(g.op("Where", g.op("IsNaN", x), 0.0, x), np.float32)


def _number(g: Graph, number: Number) -> tuple[list[str], list[str], list[str]]:
    """Its plain inputs, its ramps, and its bin."""
    x = g.op("Unsqueeze", g.input(number.name, np.float64), [1])
    missing = g.op("Or", g.op("IsNaN", x), g.op("IsInf", x))
    if number.edges is not None:
        passed = g.cast(g.op("Greater", x, [-np.inf, *number.edges]), np.int64)
        return [], [], [g.op("Where", missing, 0, g.op("ReduceSum", passed, [1]))]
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
        return plain, [], []
    ramps = g.op("Div", g.op("Sub", x, number.knots[:-1]), np.diff(number.knots))
    return plain, [g.op("Sub", g.op("Clip", ramps, 0.0, 1.0), 0.5)], []


def _category_number(g: Graph, category: Category) -> str:
    text, values = g.input(category.name, object), category.values
    if category.buckets:
        hashed = g.op("MurmurHash3", text, domain="com.microsoft", positive=1)
        number = g.op("Mod", g.cast(hashed, np.int64), category.buckets)
    else:
        numbers = {"keys_strings": values, "values_int64s": range(1, len(values) + 1)}
        number = g.op("LabelEncoder", text, domain="ai.onnx.ml", default_int64=0, **numbers)
    return g.op("Unsqueeze", number, [1])


def _table_inputs(g: Graph, features: TableFeatures) -> tuple[list[str], str | None]:
    numbers = [_number(g, number) for number in features.numbers]
    plain, ramps, bins = ([part for found in numbers for part in found[kind]] for kind in range(3))
    one_hots = [
        g.op("Equal", _category_number(g, category), np.arange(1, len(category.values) + 1))
        for category in features.categories_where(embedded=False)
    ]
    inputs = [g.cast(part, np.float32) for part in plain + ramps + one_hots]
    fields = [_category_number(g, c) for c in features.categories_where(embedded=True)] + bins
    firsts = np.cumsum([0, *features.vocabularies[:-1]])
    return inputs, g.op("Add", g.op("Concat", *fields, axis=1), firsts) if fields else None


def inputs_of(g: Graph, features: Features) -> tuple[list[str], str | None]:
    """The matrices that make up x side by side, and any rows of the embedding table."""
    if isinstance(features, TableFeatures):
        return _table_inputs(g, features)
    return [_array_inputs(g, features)], None
