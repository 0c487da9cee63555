"""One table from several parts, which are files or a data frame."""

import re
from collections.abc import Collection, Generator, Sequence
from difflib import get_close_matches
from functools import cached_property

import pyarrow as pa

from hpcnn.config import SpellingConfig
from hpcnn.data.table.cells import Cells, Notation
from hpcnn.data.table.names import find, is_unnamed, loose
from hpcnn.data.table.parts import Part
from hpcnn.errors import UserError, suggestion
from hpcnn.system import heartbeat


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


class Table:
    def __init__(self, parts: Sequence[Part], spelling: SpellingConfig) -> None:
        self.parts, self._spelling = parts, spelling
        self._notations: dict[int, Notation] = {}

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

    def read(
        self,
        wanted: Sequence[str],
        layouts: Sequence[Sequence[str]] = (),
        *,
        every_row: bool = False,
        labels: Sequence[str] = (),
    ) -> Generator[Cells, None, None]:
        """`layouts` are the orders of columns that a part with no header may have.

        Empty rows between others, and totals, come only with `every_row`. In the `labels`, an NA
        that the source marks as text comes as QUOTED_NA.
        """
        for number, part in enumerate(self.parts):
            names = own_names(part, wanted, layouts or [self.names])
            present = {*part.names, *part.nested_names}
            own = {n: each for n, each in zip(wanted, names, strict=True) if each in present}
            own_labels = [own[name] for name in labels if name in own]
            for batch in part.cells(list(own.values()), own_labels, every_row):
                heartbeat.beat()
                if number not in self._notations:
                    self._notations[number] = Notation(part.name, self._spelling, part.usual_mark)
                    self._notations[number].study(batch)
                columns = dict(zip(own, batch, strict=True))
                if len(own) < len(wanted):
                    columns = dict.fromkeys(wanted, pa.nulls(len(batch[0]), pa.string())) | columns
                yield Cells(columns, self._notations[number])
