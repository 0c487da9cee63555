"""How the panels of a matrix get round a row or a column of the grid."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, ClassVar

import numpy as np

from hpcnn.autodiff.parameters import padded
from hpcnn.autodiff.values import Block
from hpcnn.kernels import Array, cpu
from hpcnn.kernels.workspace import Workspace
from hpcnn.parallel.in_flight import InFlight
from hpcnn.parallel.startup import MPI
from hpcnn.parallel.team import Team
from hpcnn.parallel.world import World

Do = Callable[..., Any]  # calls a function, as `Pass.do` does


@dataclass(frozen=True, eq=False)
class GridBlock(Block):
    """A rank's window of a matrix whose columns are split along `axis` of the grid."""

    axis: int
    phase: int  # added to a rank's skew, gives the first panel of its window
    height: int  # of the whole matrix, in examples
    between: tuple[int, ...]  # any axes between those and the columns, which make more rows
    sizes: list[int]  # the rows of every panel, from that one on
    room: int  # the values in the largest of all ranks' windows


@dataclass
class Traveller:
    """This rank's buffer for each panel of a matrix, in the order in which the panels call."""

    role: str
    ring: "Ring"
    panels: list[Array]
    needs: range  # the panels that must be received; the rest start here

    @property
    def window(self) -> int:
        return len(self.panels) // self.ring.size


class Shift:
    """One panel leaves and another arrives. A sum's is added to this rank's own term."""

    def __init__(
        self, ring: "MessageRing", way: int, out: Array, back: Array, is_sum: bool
    ) -> None:
        self._comm, self._in_flight = ring.comm, InFlight(ring.world)
        self._source, self._destination = ring.comm.Shift(ring.axis, -way)
        self._out, self._back, self._is_sum = out, back, is_sum
        self.outbox, self.inbox = out, back

    def start(self) -> None:
        if self.outbox is not self._out:
            cpu.add_up(self._out, self.outbox)
        receive = self._comm.Irecv(self.inbox, self._source, 0)
        self._in_flight.add(
            self.outbox.nbytes, receive, self._comm.Isend(self.outbox, self._destination)
        )

    def finish(self) -> None:
        self._in_flight.wait()
        if self.inbox is not self._back:
            cpu.add_up(self.inbox, self._back, self._is_sum)


class Ring(ABC):
    """The ranks that have the same columns of a matrix. Each is the home of one window of it."""

    is_shared: ClassVar[bool]

    def __init__(self, size: int) -> None:
        self.size = size

    @property
    def sums_in_place(self) -> bool:
        """Whether a rank finds the earlier terms of a sum in the panel that it multiplies into."""
        return self.is_shared or self.size == 1

    @abstractmethod
    def home(self, key: Hashable, block: GridBlock) -> Array:
        """A buffer for this rank's window, which lasts until the key is used again."""

    @abstractmethod
    def _windows(
        self,
        key: tuple[str, int],
        block: GridBlock,
        home: Array,
        turn: int,
        rows: list[int],
        do: Do,
    ) -> list[Array]:
        """A buffer for each of the windows that call here, of which `home` is number `turn`."""

    def traveller(
        self,
        key: tuple[str, int],
        block: GridBlock,
        sizes: list[int],
        home: Array,
        starts_at_home: bool,
        do: Do,
    ) -> Traveller:
        """`key` is its role and the number of its product. `sizes` are its panels' rows."""
        window = len(sizes) // self.size
        edges = [[0, *accumulate(sizes[at : at + window])] for at in range(0, len(sizes), window)]
        turn, rows = 0 if starts_at_home else self.size - 1, [each[-1] for each in edges]
        windows = zip(self._windows(key, block, home, turn, rows, do), edges, strict=True)
        panels = [held[top:end] for held, each in windows for top, end in pairwise(each)]
        return Traveller(key[0], self, panels, range(len(panels)))

    def shift(
        self, traveller: Traveller, step: int, way: int, is_sum: bool, is_narrow: bool
    ) -> Shift | None:
        return None


class SharedRing(Ring):
    """Within a node nothing moves: each rank works on a window where it lies."""

    is_shared = True

    def __init__(self, team: Team, members: list[int]) -> None:
        """`members` are places in the team, from this rank on, as their windows call here."""
        super().__init__(len(members))
        self._team, self._members, self._workspace = team, members, Workspace(team)
        self._homes: dict[Hashable, tuple[Array, Array]] = {}  # this rank's, and everyone's

    def home(self, key: Hashable, block: GridBlock) -> Array:
        rooms = self._workspace.array(key, (self._team.size, padded(block.room)))
        shape = len(block.rows), len(block.columns)
        self._homes[key] = rooms[self._team.rank, : shape[0] * shape[1]].reshape(shape), rooms
        return self._homes[key][0]

    def _windows(
        self,
        key: tuple[str, int],
        block: GridBlock,
        home: Array,
        turn: int,
        rows: list[int],
        do: Do,
    ) -> list[Array]:
        rooms = next((rooms for own, rooms in self._homes.values() if own is home), None)
        if rooms is None:  # another operation has made it, in private memory
            do(np.copyto, self.home(key, block), home)
            rooms = self._homes[key][1]
        width, members = len(block.columns), self._members
        return [
            rooms[members[number - turn], : height * width].reshape(height, width)
            for number, height in enumerate(rows)
        ]


class MessageRing(Ring):
    """Windows from elsewhere take turns in three spaces a role.

    Two would not do: panels differ in size, so an arriving one could overlap one that is leaving.
    """

    is_shared = False

    def __init__(self, world: World, comm: MPI.Cartcomm, axis: int) -> None:
        super().__init__(comm.dims[axis])
        self.world, self.comm, self.axis, self._workspace = world, comm, axis, Workspace(cpu)

    def home(self, key: Hashable, block: GridBlock) -> Array:
        return self._workspace.array(key, (len(block.rows), len(block.columns)))

    def _windows(
        self,
        key: tuple[str, int],
        block: GridBlock,
        home: Array,
        turn: int,
        rows: list[int],
        do: Do,
    ) -> list[Array]:
        def space(number: int) -> Hashable:
            # The backward pass starts from the window of x that is here at the end.
            is_kept = key[0] == "x" and number == self.size - 1
            return (key, "kept") if is_kept else (key[0], "passing", number % 3)

        width = len(block.columns)
        return [
            home if number == turn else self._workspace.array(space(number), (height, width))
            for number, height in enumerate(rows)
        ]

    def shift(
        self, traveller: Traveller, step: int, way: int, is_sum: bool, is_narrow: bool
    ) -> Shift | None:
        if (arriving := step + way * traveller.window) not in traveller.needs:
            return None
        out, back = traveller.panels[step].ravel(), traveller.panels[arriving].ravel()

        def box(name: str, size: int) -> Array:
            space = self._workspace.array((traveller.role, name, step % traveller.window), (size,))
            return space.view(np.uint16)[:size] if is_narrow else space

        shift = Shift(self, way, out, back, is_sum)
        shift.outbox = box("outbox", out.size) if is_narrow else out
        shift.inbox = box("inbox", back.size) if is_narrow or is_sum else back
        return shift
