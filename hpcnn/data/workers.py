"""Sharing the pieces of some work among ranks, without knowing how they talk.

One rank leads. It cuts the data into pieces that depend on the data alone, and takes their results
in order, so the outcome is the same on any number of ranks.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakValueDictionary

Piece = TypeVar("Piece")
Result = TypeVar("Result")


class Workers:
    """This rank alone. `parallel.helpers` adds the others."""

    size = 1
    see_files = True  # until one has failed to read what the leader could

    def map(self, work: Callable[[Piece], Result], pieces: Iterable[Piece]) -> Iterator[Result]:
        """Lazily and in order, failures too. The work, its pieces and its results must pickle."""
        return map(work, pieces)

    def __reduce__(self) -> tuple[Any, ...]:
        """A rank that is given a piece has nobody to pass it on to."""
        return Workers, ()


ALONE = Workers()


class Resident:
    """Each rank has its own, which lasts from piece to piece. Only its key travels."""

    def __init__(self, key: Hashable) -> None:
        self._key = key
        residents[type(self), key] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return _resident, (type(self), self._key)


residents: WeakValueDictionary[tuple[type, Hashable], Resident] = WeakValueDictionary()


def _resident(kind: type[Resident], key: Hashable) -> Resident:
    return residents.get((kind, key)) or kind(key)


class SameFile:
    """Goes with a piece to another rank, which refuses it unless it sees this very file."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def __getstate__(self) -> tuple[Path, tuple[int, int] | None]:
        with suppress(OSError):
            status = self.path.stat()
            return self.path, (status.st_size, status.st_mtime_ns)
        return self.path, None

    def __setstate__(self, state: tuple[Path, tuple[int, int] | None]) -> None:
        self.path = state[0]
        if self.__getstate__() != state:
            raise FileNotFoundError(f"this node does not see the same {self.path}")
