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

LEAST_ROWS, NEARLY_ALL = 100, 0.9


@dataclass
class _Suspect:
    category: Category
    unseen: int = 0
    known: int = 0
    example: str = ""

    def count(self, cells: Cells) -> None:
        keys, places = self.category.keys(cells)
        rows = np.bincount(places, minlength=len(keys)) * np.asarray(pc.not_equal(keys, ""))
        unseen = rows * (self.category.numbers(keys) == 0)
        self.unseen, self.known = self.unseen + unseen.sum(), self.known + (rows - unseen).sum()
        if unseen.any():
            self.example = keys[int(unseen.argmax())].as_py()

    @property
    def is_cleared(self) -> bool:
        return self.known > max((1 - NEARLY_ALL) * (self.known + self.unseen), LEAST_ROWS / 4)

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
    """The same cells. While a column is in doubt, the last are held back from being answered."""
    suspects, held, rows = list(map(_Suspect, categories)), list[Cells](), 0
    for cells in stream:
        if rows >= LEAST_ROWS:
            yield from held
            held.clear()
        waiting, rows = [*held, cells], rows + len(cells)
        held.append(cells)
        for part in waiting if suspects and rows >= LEAST_ROWS else ():
            for piece in part.rows(0, 2 * LEAST_ROWS), part.rows(2 * LEAST_ROWS, len(part)):
                for suspect in suspects:
                    suspect.count(piece)
                suspects = [suspect for suspect in suspects if not suspect.is_cleared]
    for suspect in suspects if rows >= LEAST_ROWS else ():
        suspect.verdict(held[-1].habits.file, rows)
    yield from held
