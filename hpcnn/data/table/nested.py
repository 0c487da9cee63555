"""Structs, and lists of numbers that are all as long, are spread over columns: v.p and v[0]."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from hpcnn.data.table.arrow_types import plain
from hpcnn.data.table.names import distinct_names
from hpcnn.data.table.parts import Part

LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


class Route(NamedTuple):
    """The way to a column."""

    place: int  # among the source's own columns
    steps: tuple[str | int, ...]  # the fields and positions within that one
    type: pa.DataType

    def then(self, step: str | int, kind: pa.DataType) -> "Route":
        return Route(self.place, (*self.steps, step), kind)

    def within(self, column: pa.Array) -> pa.Array:
        for step in self.steps:
            is_position = isinstance(step, int)
            column = (
                pc.list_element(column, step) if is_position else pc.struct_field(column, [step])
            )
        return plain(column)


def is_list_of_numbers(kind: pa.DataType) -> bool:
    if not isinstance(kind, LISTS):
        return False
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, is_list_of_numbers
    return any(test(kind.value_type) for test in tests)


def lengths_in(lists: Iterable[pa.Array]) -> set[int]:
    return {n for each in lists for n in pc.list_value_length(each).drop_null().unique().tolist()}


class TypedPart(Part):
    @abstractmethod
    def _lengths(self, route: Route) -> set[int]:
        """Those that the lists there have, or at least the least and the greatest."""

    def _spread(self, route: Route) -> Iterator[Route]:
        if isinstance(route.type, pa.StructType) and route.type.num_fields:
            for field in route.type:
                yield from self._spread(route.then(field.name, field.type))
        elif is_list_of_numbers(route.type) and len(n := self._lengths(route)) == 1 and n != {0}:
            for position in range(n.pop()):
                yield from self._spread(route.then(position, route.type.value_type))
        else:
            yield route

    def _name_columns(self, names: Sequence[str], types: Sequence[pa.DataType]) -> None:
        names = distinct_names(names)
        own = [Route(place, (), kind) for place, kind in enumerate(types)]
        self._routes, self.names = dict(zip(names, own, strict=True)), names
        if not any(kind.num_fields for kind in types):
            return
        spread = [member for route in own for member in self._spread(route)]
        members = [route for route in spread if route.steps]
        spellings = (
            names[place] + "".join(f"[{s}]" if isinstance(s, int) else f".{s}" for s in steps)
            for place, steps, _ in members
        )
        # The source's own names come first, and so never get a number.
        self._routes = dict(zip(distinct_names([*names, *spellings]), own + members, strict=True))
        name_of = {route[:2]: name for name, route in self._routes.items()}
        self.names = [name_of[route[:2]] for route in spread]
        self.nested_names = list(dict.fromkeys(names[route.place] for route in members))
