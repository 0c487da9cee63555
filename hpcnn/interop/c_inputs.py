"""A model's encoding as a C function, from a row of raw numbers to its network's inputs."""

from collections.abc import Iterator, Sequence

import numpy as np

from hpcnn.data.array_features import ArrayFeatures
from hpcnn.data.encoding import Features
from hpcnn.data.gaps import gap_numbers
from hpcnn.data.table.columns import Number
from hpcnn.inference.variables import Variable, variables_of
from hpcnn.interop.c_builder import Source, literal, loop

# The slopes are those of each input, by a unit of the variable that it is made from.
PARAMETERS = "const double *raw, float *x, float *slopes, float *ids"


def _listed(source: Source, values: Sequence[float]) -> str:
    return f"{source.constant(values, 'double')}, {len(values)}"


def _standardised(source: Source, features: ArrayFeatures, marks: str) -> str:
    mean, gain = (source.constant(values, "double") for values in features.mean_and_gain)
    return loop(
        "i",
        features.width,
        f"x[i] = is_gap(raw[i], {marks}) ? 0 : (float)((raw[i] - {mean}[i]) * {gain}[i]);",
        f"slopes[i] = {gain}[i] > 0;",
    )


def _number(
    source: Source, variable: Variable, number: Number, raw: str, is_gap: str
) -> Iterator[str]:
    first, unit = variable.plain.start, literal(variable.unit)
    yield f"value = {is_gap} ? {literal(number.median)} : {raw};"
    fit = ", ".join(map(literal, (number.mean, number.scale, *number.z_range)))
    centred = f"(value - {literal(number.origin)}) / {unit}"
    yield f"x[{first}] = tame({centred}, {fit}, slopes + {first});"
    if number.has_gaps:
        yield f"x[{first + 1}] = (float){is_gap}, slopes[{first + 1}] = 0;"
    for sine, period in zip(variable.waves[::2], number.periods, strict=True):
        rate = literal(2 * np.pi / period)
        yield f"wave(value * {rate}, {rate} * {unit}, x + {sine}, slopes + {sine});"
    if ramps := variable.ramps:
        knots, start = source.constant(number.knots, "double"), ramps.start
        yield f"ramps(value, {knots}, {len(ramps)}, {unit}, x + {start}, slopes + {start});"


def encoder_of(source: Source, features: Features, places: Sequence[int]) -> str:
    """The name of the function. `places` are those of its variables in the raw row."""
    marks = _listed(source, gap_numbers(features.missing).tolist())
    lines = ["double value;", "(void)value, (void)x, (void)slopes, (void)ids;"]
    if isinstance(features, ArrayFeatures):
        lines.append(_standardised(source, features, marks))
    firsts = enumerate(np.cumsum([0, *features.vocabularies]).tolist())
    for place, variable in zip(places, variables_of(features), strict=True):
        number, raw = variable.number, f"raw[{place}]"
        is_gap = f"is_gap({raw}, {marks})"
        if number and number.edges is not None:
            field, first = next(firsts)
            below = f"count_below({raw}, {_listed(source, number.edges)})"
            lines.append(f"ids[{field}] = (float)({first} + ({is_gap} ? 0 : 1 + {below}));")
        elif number:
            lines += _number(source, variable, number, raw, is_gap)
    return source.function("encode", PARAMETERS, lines)
