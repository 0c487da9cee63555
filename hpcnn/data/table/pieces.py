"""Some rows of a table, with all that any rank needs to read them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import pyarrow as pa

from hpcnn.data.table.cells import Cells, Notation
from hpcnn.data.table.parts import Part, Span
from hpcnn.errors import UserError
from hpcnn.system import heartbeat

Work = Callable[[Cells, Any], Any]
"""From the cells of a piece, and a note about it, to a result that is not None."""


class Request(NamedTuple):
    """The columns that a pass wants, as one part has them."""

    wanted: Sequence[str]
    own: dict[str, str]  # what the part calls those that it has
    labels: Sequence[str]
    every_row: bool

    def read(self, part: Part, span: Span | None) -> Iterator[list[pa.Array]]:
        labels = [self.own[name] for name in self.labels if name in self.own]
        return part.cells(list(self.own.values()), labels, self.every_row, span)


class Outcome(NamedTuple):
    result: Any  # None for no rows
    notation: Notation | None  # with what the work has learnt; None if it has refused the cells
    totals: list[int] | None


@dataclass(frozen=True)
class Piece:
    """A span that is yet to be read, or else columns that the leader has read."""

    request: Request
    notation: Notation
    source: tuple[Part, Span] | list[pa.Array]
    note: Any = None

    def _columns(self) -> list[pa.Array]:
        if isinstance(self.source, list):
            return self.source
        return next(self.request.read(*self.source), [])

    def loaded(self) -> "Piece":
        """For a rank that cannot see the file."""
        return replace(self, source=self._columns())

    def cells(self) -> Cells | None:
        heartbeat.beat()
        if not (found := self._columns()):
            return None
        if not self.notation.is_studied:
            self.notation.study(found)
        wanted, columns = self.request.wanted, dict(zip(self.request.own, found, strict=True))
        if len(columns) < len(wanted):
            columns = dict.fromkeys(wanted, pa.nulls(len(found[0]), pa.string())) | columns
        return Cells(columns, self.notation)


def try_out(work: Work, piece: Piece) -> Outcome:
    """A refusal is not final, since the rows before these may yet show how to read them."""
    cells = piece.cells()
    totals = None if isinstance(piece.source, list) else piece.source[0].totals
    try:
        return Outcome(cells and work(cells, piece.note), piece.notation, totals)
    except UserError:
        return Outcome(None, None, totals)
