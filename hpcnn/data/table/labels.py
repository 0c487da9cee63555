"""Reading a table's target columns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hpcnn.data.spellings import NA_CODES
from hpcnn.data.table.cells import QUOTED_NA, Cells
from hpcnn.data.target import Classes, Target
from hpcnn.errors import UserError
from hpcnn.kernels import Array


@dataclass(frozen=True)
class LabelReader:
    names: Sequence[str]
    numeric: bool
    missing: Sequence[str] = ()
    na_labels: Sequence[str] = ()  # the spellings of NA that are a class
    is_flag: bool = False  # whether the numbers are 1 and 0

    @staticmethod
    def of(target: Target) -> "LabelReader":
        if not isinstance(target, Classes) or target.threshold is not None:
            return LabelReader(target.names, True, target.missing)
        labels = target.labels
        numeric = all(type(label) in (int, float) and float(label) == label for label in labels)
        na_labels = [na for na in NA_CODES if na in labels] + [QUOTED_NA] * ("NA" in labels)
        return LabelReader(target.names, numeric, target.missing, na_labels, labels == [0, 1])

    def values(self, cells: Cells) -> Array:
        cells, columns = cells.with_gaps(self.missing), []
        for name in self.names:
            values, strays = cells.read_numbers(name, self.is_flag)
            if strays:
                raise UserError(
                    f"{cells.notation.file}: the labels in {name!r} are numbers, but one is "
                    f"{strays[0]!r}: correct it, or train with it in --missing"
                )
            columns.append(values)
        return np.stack(columns, axis=1)

    def texts(self, cells: Cells) -> tuple[pa.Array, Array]:
        return cells.with_gaps(self.missing).texts(self.names[0], self.na_labels)

    def present(self, cells: Cells) -> Array:
        """Which rows have a label."""
        if self.numeric:
            return np.asarray(~np.isnan(self.values(cells)).any(axis=1))
        texts, places = self.texts(cells)
        return np.asarray(np.asarray(pc.not_equal(texts, ""))[places])

    def labelled(self, cells: Cells) -> Cells:
        return cells.select(self.present(cells))

    def encode(self, cells: Cells, target: Target) -> Array:
        if self.numeric or not isinstance(target, Classes):
            return target.encode(self.values(cells))
        texts, places = self.texts(cells)
        labels = ["NA" if text == QUOTED_NA else text for text in texts.to_pylist()]
        return np.asarray(target.numbers(labels)[places])
