"""A model's numeric inputs, and where each one lies among the inputs of its network."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hpcnn.data.array_features import ArrayFeatures
from hpcnn.data.encoding import Features
from hpcnn.data.image_features import ImageFeatures
from hpcnn.data.named_arrays import value_names
from hpcnn.data.table.columns import Number, TableFeatures
from hpcnn.kernels import Array


class Variable(NamedTuple):
    name: str
    unit: float  # about its spread. Derivatives by this much of it are of a size that float32 holds
    number: Number | None  # None if it is only standardised
    plain: range  # its scaled value, any flag for a gap, and then any sines and cosines
    ramps: range = range(0)
    code: int = 0  # the column of `Rows.x` that those ramps are made from

    @property
    def waves(self) -> range:
        return self.plain[len(self.plain) - 2 * len(self.number.periods if self.number else ()) :]


def _of_array(features: ArrayFeatures) -> list[Variable]:
    scales = np.resize(features.scale, features.width).tolist()
    names = value_names(features.arrays) or [f"x[{n}]" for n in range(features.width)]
    found = [Variable(names[n], s or 1.0, None, range(n, n + 1)) for n, s in enumerate(scales)]
    for place, taming in zip(features.tamed_places, features.tamings.tolist(), strict=True):
        median, origin, spread, mean, scale, _ = taming
        number = Number(found[place].name, median, origin, spread, mean, scale, [], False)
        found[place] = found[place]._replace(unit=spread, number=number)
    return found


def _of_table(features: TableFeatures) -> list[Variable]:
    found, plain, code = [], range(0), features.expansion.plain
    ramps = range(code, code)
    for number in features.numbers:
        plain = range(plain.stop, plain.stop + number.plain_width)
        ramps = range(ramps.stop, ramps.stop + len(number.knots[1:]))
        found.append(Variable(number.name, number.spread, number, plain, ramps, code))
        code += bool(ramps)
    return found


def variables_of(features: Features) -> list[Variable]:
    if isinstance(features, TableFeatures):
        return _of_table(features)
    return [] if isinstance(features, ImageFeatures) else _of_array(features)


def joint_names(features: Features, names: Sequence[Sequence[str]]) -> list[str]:
    """Of the variables of several models, some of which may not use them all."""
    used = dict.fromkeys(name for own in names for name in own)
    is_mixed = len(used) > len(names[0])
    layout = features.layout if is_mixed and isinstance(features, TableFeatures) else []
    return list(dict.fromkeys(name for name in (*layout, *used) if name in used))


def places_among(names: Sequence[str], own: Sequence[str]) -> Array:
    places = {name: place for place, name in enumerate(names)}
    return np.array([places[name] for name in own], np.int64)


def owners_of(variables: Sequence[Variable], width: int) -> Array:
    """For each input of the network, the variable that it is made from, or -1."""
    owners = np.full(width, -1)
    for place, variable in enumerate(variables):
        owners[[*variable.plain, *variable.ramps]] = place
    return owners
