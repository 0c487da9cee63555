"""One table from several parts, which are files or a data frame."""

from collections.abc import Generator, Iterator, Sequence
from typing import Protocol

import pyarrow as pa

from hpcnn.config import SpellingConfig
from hpcnn.data.table.cells import Cells, Habits
from hpcnn.data.table.names import find
from hpcnn.errors import UserError, suggestion


def batch_rows(columns: int) -> int:
    return max(min((1 << 21) // max(columns, 1), 1 << 17), 1024)


class Part(Protocol):
    name: str

    @property
    def has_header(self) -> bool: ...

    @property
    def usual_mark(self) -> str | None: ...

    @property
    def names(self) -> list[str]: ...

    def batches(self, names: Sequence[str]) -> Iterator[list[pa.Array]]: ...


def own_names(part: Part, wanted: Sequence[str], layouts: Sequence[Sequence[str]]) -> list[str]:
    """What this part calls the wanted columns. Without names to go by, the positions count."""
    names = part.names
    unnamed = all(name == f"column{position}" for position, name in enumerate(layouts[0]))
    if not part.has_header or (unnamed and not set(wanted) <= set(names)):
        for layout in layouts:
            if len(layout) == len(names) and set(wanted) <= set(layout):
                return [names[layout.index(name)] for name in wanted]
        raise UserError(f"{part.name} has {len(names)} unnamed columns, not {len(layouts[0])}")
    exact = set(names)
    found = [name if name in exact else find(name, names) for name in wanted]
    for name, own in zip(wanted, found, strict=True):
        if own is None:
            raise UserError(f"{part.name} has no column {name!r}{suggestion(name, names)}")
    return [str(own) for own in found]


class Table:
    def __init__(self, parts: Sequence[Part], spelling: SpellingConfig) -> None:
        self.parts, self._spelling = parts, spelling
        self._habits: dict[int, Habits] = {}

    @property
    def names(self) -> list[str]:
        return self.parts[0].names

    @property
    def readable_names(self) -> list[str]:
        """The names, and then those of the structs and lists that were spread over columns."""
        return self.names

    def read(
        self,
        wanted: Sequence[str],
        layouts: Sequence[Sequence[str]] = (),
        *,
        every_row: bool = False,
        labels: Sequence[str] = (),
    ) -> Generator[Cells, None, None]:
        """`layouts` are the orders of columns that a part with no header may have."""
        for number, part in enumerate(self.parts):
            for batch in part.batches(own_names(part, wanted, layouts or [self.names])):
                if number not in self._habits:
                    self._habits[number] = Habits(part.name, self._spelling, part.usual_mark)
                    self._habits[number].study(batch)
                yield Cells(dict(zip(wanted, batch, strict=True)), self._habits[number])
