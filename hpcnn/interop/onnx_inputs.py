"""A model's encoding as the start of an ONNX graph."""

from collections.abc import Sequence

import numpy as np

from hpcnn.data.array_features import ArrayFeatures
from hpcnn.data.encoding import Features
from hpcnn.data.gaps import gap_numbers
from hpcnn.data.image_features import ImageFeatures
from hpcnn.data.scaling import Z_LIMIT, Taming
from hpcnn.data.spellings import Lookup
from hpcnn.data.table.columns import Category, Number, TableFeatures
from hpcnn.interop.onnx_builder import Builder

HARMLESS_ERROR = 2e-4  # in deviations of an input


def _gaps(g: Builder, x: str, missing: Sequence[str]) -> str:
    found = g.op("Or", g.op("IsNaN", x), g.op("IsInf", x))
    for number in gap_numbers(missing):
        found = g.op("Or", found, g.op("Equal", x, number))
    return found


def _tamed(g: Builder, x: str, fit: Number | Taming) -> str:
    """For one variable or, if the fields of `fit` are arrays, for several."""
    centred = g.op("Clip", g.op("Div", g.op("Sub", x, fit.origin), fit.spread), -1e30, 1e30)
    tamed = g.cast(g.op("Asinh", g.cast(centred, np.float32)), np.float64)
    limits = fit.z_range if isinstance(fit, Number) else (-Z_LIMIT, Z_LIMIT)
    return g.op("Clip", g.op("Div", g.op("Sub", tamed, fit.mean), fit.scale), *limits)


def _array_inputs(g: Builder, features: ArrayFeatures) -> str:
    is_image = isinstance(features, ImageFeatures)
    is_narrow = is_image or features.is_float32 or features.float32_error < HARMLESS_ERROR
    x = g.input("x", np.float32 if is_narrow else np.float64, *features.shape)
    x = g.cast(g.op("Flatten", x), np.float64)
    gaps, (mean, gain) = _gaps(g, x, features.missing), features.mean_and_gain
    if isinstance(features, ImageFeatures) and features.limits:
        x = g.op("Clip", x, *map(float, features.limits))
    z = g.op("Mul", g.op("Sub", g.op("Where", gaps, mean, x), mean), gain)
    if features.tamed:
        fits = np.ones((features.width, len(Taming._fields)))
        fits[features.tamed_places] = features.tamings[:, :-1]
        fit = Taming(*fits.T)
        is_tamed = np.isin(np.arange(features.width), features.tamed_places)
        z = g.op("Where", is_tamed, _tamed(g, g.op("Where", gaps, fit.median, x), fit), z)
    return g.cast(z, np.float32)


def _number(g: Builder, number: Number, missing: Sequence[str]) -> tuple[list[str], ...]:
    """Its plain inputs, its ramps, and its bin."""
    note = "seconds since 1970" if number.is_time else ""
    x = g.op("Unsqueeze", g.input(number.name, np.float64, note=note), [1])
    gaps = _gaps(g, x, missing)
    if number.edges is not None:
        passed = g.cast(g.op("Greater", x, [-np.inf, *number.edges]), np.int64)
        return [], [], [g.op("Where", gaps, 0, g.op("ReduceSum", passed, [1]))]
    x = g.op("Where", gaps, number.median, x)
    plain = [_tamed(g, x, number), *[gaps] * number.has_gaps]
    plain += [
        g.op("Sin", g.op("Add", g.op("Mul", x, 2 * np.pi / t), [0, np.pi / 2]))
        for t in number.periods
    ]
    if not number.knots:
        return plain, [], []
    ramps = g.op("Div", g.op("Sub", x, number.knots[:-1]), np.diff(number.knots))
    return plain, [g.op("Sub", g.op("Clip", ramps, 0.0, 1.0), 0.5)], []


def _category_number(g: Builder, category: Category) -> str:
    note = "keeps its case" if category.exact_case else "in lower case"
    text = g.input(category.name, object, note=note)
    if category.buckets:
        hashed = g.op("MurmurHash3", text, domain="com.microsoft", positive=1)
        number = g.op("Mod", g.cast(hashed, np.int64), category.buckets)
    else:
        places = Lookup(category.values, category.aliases).places
        numbers = {"keys_strings": list(places), "values_int64s": [p + 1 for p in places.values()]}
        number = g.op("LabelEncoder", text, domain="ai.onnx.ml", default_int64=0, **numbers)
    return g.op("Unsqueeze", number, [1])


def _table_inputs(g: Builder, features: TableFeatures) -> tuple[list[str], str | None]:
    numbers = [_number(g, number, features.missing) for number in features.numbers]
    plain, ramps, bins = ([part for found in numbers for part in found[kind]] for kind in range(3))
    one_hots = [
        g.op("Equal", _category_number(g, category), np.arange(1, len(category.values) + 1))
        for category in features.categories_where(embedded=False)
    ]
    inputs = [g.cast(part, np.float32) for part in plain + ramps + one_hots]
    fields = [_category_number(g, c) for c in features.categories_where(embedded=True)] + bins
    firsts = np.cumsum([0, *features.vocabularies[:-1]])
    return inputs, g.op("Add", g.op("Concat", *fields, axis=1), firsts) if fields else None


def inputs_of(g: Builder, features: Features) -> dict[str, str]:
    """The names of a graph's x, and of any ids."""
    if not isinstance(features, TableFeatures):
        return {"x": _array_inputs(g, features)}
    parts, ids = _table_inputs(g, features)
    parts = parts or [g.cast(g.op("Slice", ids, [0], [0], [1]), np.float32)]
    return {"x": g.op("Concat", *parts, axis=1), **({"ids": ids} if ids else {})}
