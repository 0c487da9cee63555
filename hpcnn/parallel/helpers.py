"""The root leads, and the other ranks do the pieces of work that it hands them."""

import pickle
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from typing import Any, Generic, NamedTuple, TypeVar, cast

from hpcnn.data.workers import Piece, Resident, Result, Workers, residents
from hpcnn.errors import UserError
from hpcnn.parallel.startup import pkl5
from hpcnn.parallel.world import World, attempt
from hpcnn.system import heartbeat

T = TypeVar("T")
Spread = Callable[[list[Piece]], list[Result]]
"""From a piece for each rank to their results."""

ROOT, TAG = 0, 1


class OnEachRank(Resident, Generic[Piece, Result]):
    """A function that every rank has made for itself, such as a model, and that need not pickle."""

    def __init__(self, name: str, function: Callable[[Piece], Result]) -> None:
        super().__init__(name)
        self._function = function

    def __call__(self, piece: Piece) -> Result:
        return self._function(piece)


class _Order(NamedTuple):
    """Still pickled, since to unpickle it may fail."""

    work: bytes | None  # None: the same again
    piece: bytes


def _send(world: World, message: object, rank: int) -> None:
    pkl5.Intracomm(world.comm).send(message, rank, TAG)


def _receive(world: World, rank: int) -> Any:
    world.wait_until(partial(world.comm.Iprobe, rank, TAG))
    return pkl5.Intracomm(world.comm).recv(None, rank, TAG)


def _serve(world: World) -> None:
    """A result waits here until the root asks for it, so the root holds only one at a time."""
    kept, pickled_work = set[Resident](), b""
    unpickled = lru_cache(maxsize=1)(pickle.loads)

    def do(pickled_piece: bytes) -> Any:
        work, piece = unpickled(pickled_work), pickle.loads(pickled_piece)
        kept.update(residents.values())
        return work(piece)

    while order := _receive(world, ROOT):
        pickled_work = order.work or pickled_work
        with world.being_waited_for():
            outcome = attempt(partial(do, order.piece))
        _receive(world, ROOT)
        _send(world, outcome, ROOT)
        heartbeat.beat()


class _Helpers(Workers):
    """The root's view of all the ranks. Work within work gets those that are idle."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._idle = set(range(1, world.size))
        self._last_work: dict[int, bytes] = {}

    @property
    def size(self) -> int:  # type: ignore[override]
        return 1 + len(self._idle)

    def _give(self, rank: int, work: bytes, piece: object) -> None:
        is_new = self._last_work.get(rank) is not work
        _send(self._world, _Order(work if is_new else None, pickle.dumps(piece)), rank)
        self._last_work[rank] = work
        self._idle.remove(rank)

    def _collect(self, rank: int) -> Any:
        _send(self._world, None, rank)
        outcome = _receive(self._world, rank)
        self._idle.add(rank)
        heartbeat.beat()
        return outcome

    def _result(self, rank: int, do_here: Callable[[], Result]) -> Result:
        if rank == ROOT:
            return do_here()
        outcome = self._collect(rank)
        if isinstance(outcome, UserError | OSError):
            outcome = do_here()  # which fails too, unless only the root can see the data
            self.see_files = False
        if isinstance(outcome, Exception):
            raise outcome
        return cast(Result, outcome)

    def map(self, work: Callable[[Piece], Result], pieces: Iterable[Piece]) -> Iterator[Result]:
        """The ranks take turns, so each gets the same pieces in every pass over the data."""
        turns, pickled = deque([ROOT, *sorted(self._idle)]), b""
        waiting, dealt = iter(pieces), deque[tuple[int, Piece]]()
        end: Exception | None = None  # of the pieces, which comes after the results of those before

        def deal() -> None:
            nonlocal end, pickled
            while turns and not end:
                try:
                    rank, piece = turns[0], next(waiting)
                except Exception as error:
                    end = error
                    return
                if rank != ROOT:
                    self._give(rank, pickled := pickled or pickle.dumps(work), piece)
                dealt.append((turns.popleft(), piece))

        deal()
        while dealt:
            rank, piece = dealt.popleft()
            result = self._result(rank, partial(work, piece))
            turns.append(rank)
            if rank != ROOT:  # a helper goes on while the root uses its result
                deal()
            yield result
            deal()
        if end and not isinstance(end, StopIteration):
            raise end

    def dismiss(self) -> None:
        for rank in range(1, self._world.size):
            if rank not in self._idle:
                self._collect(rank)
            _send(self._world, None, rank)


def with_workers(world: World, lead: Callable[[Workers], T]) -> T:
    """Run `lead` on the root, with all ranks to work for it. They get its result or its failure."""

    def lead_and_dismiss() -> T:
        helpers = _Helpers(world)
        try:
            return lead(helpers)
        finally:
            helpers.dismiss()

    if not world.is_root:
        _serve(world)
    return world.on_root(lead_and_dismiss)


def with_helpers(
    world: World, work: Callable[[Piece], Result], lead: Callable[[Spread[Piece, Result]], T]
) -> T:
    """For one kind of work, which each rank brings itself."""
    own = OnEachRank("work", work)
    return with_workers(world, lambda helpers: lead(lambda pieces: list(helpers.map(own, pieces))))
