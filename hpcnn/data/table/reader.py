"""One table from several parts, which are files or a data frame."""

import re
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from difflib import get_close_matches
from functools import cached_property, partial
from itertools import starmap
from typing import Any

from hpcnn.config import SpellingConfig
from hpcnn.data.table.cells import Cells, Notation
from hpcnn.data.table.names import find, is_unnamed, loose
from hpcnn.data.table.parts import Part
from hpcnn.data.table.pieces import Piece, Request, Work, try_out
from hpcnn.data.workers import ALONE, Workers
from hpcnn.errors import UserError, suggestion


def _check_list_lengths(part: Part, wanted: Collection[str], layout: Sequence[str]) -> None:
    """Of a longer list, the first numbers would be taken for the whole."""
    lists = {re.sub(r"\[\d+\]", "[]", name) for name in wanted if "[" in name}
    for name in set(part.names).difference(layout):
        if re.sub(r"\[\d+\]", "[]", name) in lists and find(name, layout) is None:
            whole = name.partition("[")[0]
            raise UserError(f"{part.name}: the lists in {whole!r} are longer than in training")


def own_names(part: Part, wanted: Sequence[str], layouts: Sequence[Sequence[str]]) -> list[str]:
    """What this part calls the wanted columns. Without names to go by, the positions count."""
    names = part.names
    if not part.has_header or (is_unnamed(layouts[0]) and not set(wanted) <= set(names)):
        for layout in layouts:
            if len(layout) == len(names) and set(wanted) <= set(layout):
                return [names[layout.index(name)] for name in wanted]
        raise UserError(f"{part.name} has {len(names)} unnamed columns, not {len(layouts[0])}")
    if part.nested_names:
        _check_list_lengths(part, set(wanted).intersection(layouts[0]), layouts[0])
    names = [*names, *part.nested_names]
    exact = set(names)
    found = [name if name in exact else find(name, names) for name in wanted]
    for name, own in zip(wanted, found, strict=True):
        if own is None and not part.is_sparse:
            raise UserError(f"{part.name} has no column {name!r}{suggestion(name, names)}")
    if None in found:
        _check_absent(part, wanted, found, layouts[0])
    return [own or name for name, own in zip(wanted, found, strict=True)]


def _check_absent(
    part: Part, wanted: Sequence[str], found: Sequence[str | None], layout: Sequence[str]
) -> None:
    """Sparse rows may all lack a column. Beside an unknown one, it may just be spelt otherwise."""
    known = set(map(loose, [*layout, *wanted]))
    unknown = [name for name in part.names if loose(name) not in known]
    for name in (name for name, own in zip(wanted, found, strict=True) if own is None):
        if not any(found) or get_close_matches(name, unknown, cutoff=0.8):
            raise UserError(f"{part.name} has no column {name!r}{suggestion(name, part.names)}")


def _cut(workers: Workers, part: Part) -> Part:
    return part.cut(workers)


class Table:
    def __init__(
        self, parts: Sequence[Part], spelling: SpellingConfig, workers: Workers = ALONE
    ) -> None:
        self.parts, self.workers = parts, workers
        self.notations = {p.name: Notation(p.name, spelling, p.usual_mark) for p in parts}

    @cached_property
    def names(self) -> list[str]:
        """Those of the first part, and any more that its sparse rows happen to lack."""
        first, *others = self.parts
        if not (others and first.is_sparse):
            return first.names
        known = set(map(loose, first.names))
        more = {loose(name): name for part in others for name in part.names}
        return first.names + [name for key, name in more.items() if key not in known]

    @property
    def readable_names(self) -> list[str]:
        """The names, and then those of the structs and lists that were spread over columns."""
        return [*self.names, *self.parts[0].nested_names]

    @cached_property
    def _cut_parts(self) -> list[Part]:
        return list(self.workers.map(partial(_cut, self.workers), self.parts))

    def pieces(
        self,
        wanted: Sequence[str],
        layouts: Sequence[Sequence[str]] = (),
        *,
        every_row: bool = False,
        labels: Sequence[str] = (),
    ) -> Iterator[Piece]:
        """The same ones in every pass. `layouts` are the orders that unnamed columns may have.

        Empty rows between others, and totals, come only with `every_row`. In the `labels`, an NA
        that the source marks as text comes as QUOTED_NA.
        """

        def pieces_of(part: Part) -> Iterator[Piece]:
            names = own_names(part, wanted, layouts or [self.names])
            present = {*part.names, *part.nested_names}
            own = {n: each for n, each in zip(wanted, names, strict=True) if each in present}
            request = Request(wanted, own, labels, every_row)
            sources = [(part, span) for span in part.spans] or request.read(part, None)
            return (Piece(request, self.notations[part.name], source) for source in sources)

        return (piece for part in self._cut_parts for piece in pieces_of(part))

    def read(self, *request: Any, **how: Any) -> Iterator[Cells]:
        """The cells of those pieces, on this rank alone."""
        return filter(None, map(Piece.cells, self.pieces(*request, **how)))

    def map(
        self, work: Work, pieces: Iterator[Piece], note: Callable[[int], Any] = lambda _: None
    ) -> Iterator[Any]:
        """The result for each piece that has rows, as if one rank had taken them in turn.

        A piece sets out with what is known of its file's notation, and with the note for its
        number. If the pieces before it then show that it was read wrongly, it is done again.
        """
        under_way = deque[Piece]()

        def set_out(number: int, piece: Piece) -> Piece:
            under_way.append(piece := replace(piece, note=note(number)))
            piece = piece if self.workers.see_files else piece.loaded()
            return replace(piece, notation=piece.notation.copy())

        trials = starmap(set_out, enumerate(pieces))
        for result, learnt, totals in self.workers.map(partial(try_out, work), trials):
            piece = under_way.popleft()
            if totals is not None and isinstance(piece.source, tuple):
                piece.source[0].totals = totals
            if learnt and piece.notation.allows(learnt):
                piece.notation.learn(learnt)
            else:
                result = (cells := piece.cells()) and work(cells, piece.note)
            if result is not None:
                yield result

    def adopted(self, cells: Cells) -> Cells:
        """Those that some rank has sent, with the one notation of their file."""
        return replace(cells, notation=self.notations[cells.notation.file])
