"""Several encodings of the same inputs, side by side, for models that work together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from hpcnn.data.array_features import ArrayFeatures
from hpcnn.data.encoding import Encoding, Features
from hpcnn.data.gaps import joined
from hpcnn.data.image_features import ImageFeatures
from hpcnn.data.rows import Rows
from hpcnn.data.spellings import twin_key
from hpcnn.data.table.columns import Category, TableFeatures
from hpcnn.data.target import Classes, spelt
from hpcnn.errors import UserError
from hpcnn.kernels import Array

if TYPE_CHECKING:
    from hpcnn.data.table.cells import Cells


@dataclass(frozen=True)
class _JointArrays(ArrayFeatures):
    parts: tuple[ArrayFeatures, ...] = ()

    @property
    def origins(self) -> tuple[list[str], list[str]]:
        columns = sum(len(part.origins[0]) for part in self.parts)
        return super().origins[0] * (columns // self.width), []

    def encode(self, x: Array) -> Array:
        return np.hstack([part.encode(x) for part in self.parts])


@dataclass(frozen=True)
class _JointTable(TableFeatures):
    parts: tuple[TableFeatures, ...] = ()

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for part in self.parts for name in part.names))

    @property
    def origins(self) -> tuple[list[str], list[str]]:
        x, ids = ([name for part in self.parts for name in part.origins[side]] for side in (0, 1))
        return x, ids

    @property
    def closed_categories(self) -> list[Category]:
        return [category for part in self.parts for category in part.closed_categories]

    def encode_cells(self, cells: "Cells") -> Rows:
        encoded = [part.encode_cells(cells) for part in self.parts]
        ids = [rows.ids for rows in encoded if rows.ids is not None]
        return Rows(np.hstack([rows.x for rows in encoded]), ids=np.hstack(ids) if ids else None)


def _inputs(encoding: Encoding) -> str:
    features = encoding.features
    if isinstance(features, TableFeatures):
        return f"the columns {', '.join(sorted(set(features.layout) - set(encoding.target.names)))}"
    if isinstance(features, ImageFeatures):
        return features.describe()[0]
    if features.arrays[1:]:  # whose order matters
        return f"the arrays {', '.join(map(str, features.arrays))}"
    return f"rows of {features.width} numbers"


def _class_keys(target: Classes) -> list[str]:
    """Spellings count only where they tell classes apart."""
    keys = [twin_key(spelt(label)) for label in target.labels]
    return keys if len(set(keys)) == len(keys) else list(map(spelt, target.labels))


def _outputs(encoding: Encoding) -> str:
    target = encoding.target
    if not isinstance(target, Classes):
        return f"the values of {', '.join(target.names)}"
    if target.threshold is not None:
        return f"whether {target.names[0]} reaches {target.threshold:g}"
    return f"the classes {', '.join(_class_keys(target))}"


def check_alike(encodings: Sequence[Encoding], names: Sequence[object]) -> None:
    for verb, describe in (("takes", _inputs), ("predicts", _outputs)):
        for name, encoding in zip(names, encodings, strict=True):
            if (own := describe(encoding)) != (first := describe(encodings[0])):
                raise UserError(f"{name} {verb} {own:.300}, but {names[0]} {verb} {first:.300}")


class Joint:
    """Models that were trained apart have their own encodings. Equal ones are kept once."""

    def __init__(self, encodings: Sequence[Encoding]) -> None:
        features, distinct = [encoding.features for encoding in encodings], list[Features]()
        for own in features:
            # Images are the same bytes to every model.
            if not (own in distinct or (distinct and isinstance(own, ImageFeatures))):
                distinct.append(own)
        edges = np.cumsum([(0, 0), *(tuple(map(len, own.origins)) for own in distinct)], axis=0)
        spans = [tuple(map(slice, starts, stops)) for starts, stops in pairwise(edges.tolist())]
        # Each member's columns of x, and of the ids.
        self._columns = [spans[distinct.index(own) if own in distinct else 0] for own in features]
        self._is_shared = len(distinct) == 1
        first = distinct[0]
        tables = tuple(own for own in distinct if isinstance(own, TableFeatures))
        arrays = tuple(own for own in distinct if isinstance(own, ArrayFeatures))
        if tables[1:]:
            first = _JointTable(tables[0].layout, [], [], [], tables[0].missing, parts=tables)
        elif arrays[1:]:
            named = next((own.arrays for own in arrays if own.arrays), ())
            first = _JointArrays(arrays[0].shape, [], [], arrays=named, parts=arrays)
        missing = joined(*(encoding.target.missing for encoding in encodings))
        self.encoding = Encoding(first, replace(encodings[0].target, missing=missing))

    def rows_of(self, member: int, rows: Rows) -> Rows:
        if self._is_shared:
            return rows
        x, ids = self._columns[member]
        own_ids = None if rows.ids is None or ids.start == ids.stop else rows.ids[:, ids].copy()
        return rows._replace(x=rows.x[:, x].copy(), ids=own_ids)
