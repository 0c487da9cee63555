"""Refusing a table in which a category column holds almost nothing that the model knows.

Such a column was coded in another way, or is another column, and the answers would be wrong.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow.compute as pc

from hpcnn.data.table.cells import Cells
from hpcnn.data.table.columns import Category
from hpcnn.errors import UserError

T = TypeVar("T")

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


class Glimpse(NamedTuple):
    """Every so many rows of a piece."""

    sample: Cells
    stride: int
    rows: int


def glimpse(cells: Cells, categories: Sequence[Category]) -> Glimpse:
    stride, sample = len(cells) // SAMPLE_ROWS | 1, cells.only([c.name for c in categories])
    kept = np.arange(len(cells)) % stride == 0
    return Glimpse(sample.select(kept) if categories else sample, stride, len(cells))


def checked(stream: Iterable[tuple[Glimpse, T]], categories: Sequence[Category]) -> Iterator[T]:
    """The pieces' results. The last wait for the verdict, so a small table gets no wrong answer."""
    suspects, held, rows = list(map(_Suspect, categories)), list[tuple[Glimpse, T]](), 0
    for seen, result in stream:
        if rows >= LEAST_ROWS:
            yield from (earlier for _, earlier in held)
            held.clear()
        held.append((seen, result))
        rows += seen.rows
        for (sample, stride, _), _ in held if rows >= LEAST_ROWS else ():
            for suspect in suspects:
                suspect.count(sample, stride)
    for suspect in suspects if rows >= LEAST_ROWS else ():
        suspect.verdict(held[-1][0].sample.notation.file, rows)
    yield from (last for _, last in held)
