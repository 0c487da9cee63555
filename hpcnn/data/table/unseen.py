"""Refusing a table in which a category column holds almost nothing that the model knows.

Such a column was coded in another way, or is another column, and the answers would be wrong.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from hpcnn.data.table.cells import Cells
from hpcnn.data.table.columns import Category
from hpcnn.errors import UserError

LEAST_ROWS, SAMPLE_ROWS, NEARLY_ALL = 100, 1000, 0.9


@dataclass
class _Suspect:
    category: Category
    unseen: int = 0
    known: int = 0
    example: str = ""

    def count(self, sample: Cells, stride: int) -> None:
        keys, places = self.category.keys(sample)
        rows = (
            stride * np.bincount(places, minlength=len(keys)) * np.asarray(pc.not_equal(keys, ""))
        )
        unseen = rows * (self.category.numbers(keys) == 0)
        self.unseen, self.known = self.unseen + unseen.sum(), self.known + (rows - unseen).sum()
        if unseen.any():
            self.example = keys[int(unseen.argmax())].as_py()

    def verdict(self, file: str, rows: int) -> None:
        if self.unseen >= max(NEARLY_ALL * (self.known + self.unseen), rows / 2):
            name, known = self.category.name, [v for v in self.category.values[:4] if v]
            raise UserError(
                f"{file}: nearly all values in column {name!r}, such as {self.example!r}, are new "
                f"to the model, which knows {', '.join(map(repr, known))}"
                f"{', ...' * (len(self.category.values) > 4)}: "
                f"correct them, or give --allow-unseen {name!r}"
            )


def checked(stream: Iterable[Cells], categories: Sequence[Category]) -> Iterator[Cells]:
    """The same cells. The last wait for the verdict, so a small table gets no wrong answer."""
    suspects, held, rows = list(map(_Suspect, categories)), list[Cells](), 0
    for cells in stream:
        if rows >= LEAST_ROWS:
            yield from held
            held.clear()
        held.append(cells)
        rows += len(cells)
        for part in held if suspects and rows >= LEAST_ROWS else ():
            stride = len(part) // SAMPLE_ROWS | 1
            sample = part.only([c.name for c in categories])
            sample = sample.select(np.arange(len(part)) % stride == 0)
            for suspect in suspects:
                suspect.count(sample, stride)
    for suspect in suspects if rows >= LEAST_ROWS else ():
        suspect.verdict(held[-1].notation.file, rows)
    yield from held
