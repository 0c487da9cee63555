"""One table from several files, or from a data frame."""

from collections.abc import Generator, Iterator, Sequence
from functools import cached_property
from typing import Any, Protocol

import pyarrow as pa

from hpcnn.config import SpellingConfig
from hpcnn.data.table.cells import Cells, Habits
from hpcnn.data.table.names import distinct_names, find
from hpcnn.errors import UserError, suggestion


def batch_rows(columns: int) -> int:
    return max(min((1 << 21) // max(columns, 1), 1 << 17), 1024)


class Part(Protocol):
    name: str
    has_header: bool
    usual_mark: str | None

    @property
    def names(self) -> list[str]: ...

    def batches(self, names: Sequence[str]) -> Iterator[pa.RecordBatch]: ...


class Frame:
    """Anything that Arrow can make a table of: pandas, Polars, or a dict of columns."""

    name, has_header = "the data frame", True
    usual_mark: str | None = "."

    def __init__(self, frame: Any) -> None:
        try:
            if hasattr(frame, "iloc"):  # an index is not a column
                self.table = pa.table(
                    [pa.array(column.values, from_pandas=True) for _, column in frame.items()],
                    list(map(str, frame.columns)),
                )
            else:
                self.table = pa.table(frame)
        except (pa.ArrowException, TypeError, ValueError) as error:
            raise UserError(f"the model needs a table with named columns: {error}") from error

    @cached_property
    def names(self) -> list[str]:
        return distinct_names(self.table.column_names)

    def batches(self, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        table = self.table.rename_columns(self.names).select(names)
        is_text = (pa.large_string(), pa.string_view())
        schema = pa.schema(
            f.with_type(pa.string()) if f.type in is_text else f for f in table.schema
        )
        yield from (table if schema == table.schema else table.cast(schema)).to_batches(
            batch_rows(len(names))
        )


def _own_names(part: Part, wanted: Sequence[str], layouts: Sequence[Sequence[str]]) -> list[str]:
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

    def read(
        self, wanted: Sequence[str], layouts: Sequence[Sequence[str]] = ()
    ) -> Generator[Cells, None, None]:
        """`layouts` are the orders of columns that a part with no header may have."""
        for number, part in enumerate(self.parts):
            for batch in part.batches(_own_names(part, wanted, layouts or [self.names])):
                batch = pa.RecordBatch.from_arrays(batch.columns, list(wanted))
                if number not in self._habits:
                    self._habits[number] = Habits(part.name, self._spelling, part.usual_mark)
                    self._habits[number].study(batch)
                yield Cells(batch, self._habits[number])
