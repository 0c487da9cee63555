"""Arrays that a model knows by name. Their rows lie side by side, each flattened in C's order."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hpcnn.kernels import Array


@dataclass(frozen=True)
class NamedArray:
    name: str
    shape: list[int]  # of one row

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    def __str__(self) -> str:
        return self.name + f" ({' x '.join(map(str, self.shape))})" * bool(self.shape)


def listed(arrays: Sequence[NamedArray]) -> str:
    return ", ".join(map(str, arrays[:20])) + f" and {len(arrays) - 20:,} more" * (len(arrays) > 20)


def value_names(arrays: Sequence[NamedArray]) -> list[str]:
    """One for each value of a row, such as T[3,0]."""
    return [
        array.name + f"[{','.join(map(str, index))}]" * (array.width > 1)
        for array in arrays
        for index in np.ndindex(*array.shape)
    ]


def fits(given: Sequence[int], own: Sequence[int]) -> bool:
    """Rows may be flattened, but not laid out in another way."""
    given, own = ([side for side in shape if side != 1] for shape in (given, own))
    return own == given or (min(len(own), len(given)) == 1 and math.prod(given) == math.prod(own))


def side_by_side(parts: Sequence[Array]) -> Array:
    """One array alone keeps its shape."""
    if len(parts) == 1:
        return parts[0]
    return np.hstack([part.reshape(len(part), math.prod(part.shape[1:])) for part in parts])


def apart(values: Array, arrays: Sequence[NamedArray]) -> dict[str, Array]:
    """From [rows, all their values]."""
    parts = np.split(values, np.cumsum([array.width for array in arrays[:-1]], dtype=int), axis=1)
    return {a.name: p.reshape(len(p), *a.shape) for a, p in zip(arrays, parts, strict=True)}
