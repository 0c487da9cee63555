"""What a strategy asks of a mixer."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import ExitStack
from typing import NamedTuple

from hpcnn.config import ParallelConfig
from hpcnn.kernels import Array
from hpcnn.parallel.world import World


class Piece(NamedTuple):
    """A matrix within a flat buffer, the values in each row of which are of one magnitude."""

    start: int
    rows: int
    columns: int

    def of(self, flat: Array) -> Array:
        return flat[self.start :][: self.rows * self.columns].reshape(self.rows, self.columns)


class Mixed(NamedTuple):
    """What one rank mixes with its peers."""

    values: Array  # all of them, every time
    pieces: list[Piece]  # that they consist of, apart from padding
    tables: Mapping[str, Array]  # only the rows that have changed


class Mixer(ExitStack, ABC):
    def __init__(self, peers: World, mixed: Mixed, settings: ParallelConfig) -> None:
        super().__init__()
        self.peers, self.values, self.tables = peers, mixed.values, mixed.tables

    @abstractmethod
    def mix(self, touched: Mapping[str, Array]) -> None:
        """`touched` has the rows of each table that this worker has changed, ascending."""

    def finish(self) -> None:
        """Leave no message on its way."""

    def restart(self) -> None:
        """All peers have just been given the same values."""

    @property
    def state(self) -> list[Array]:
        """What a checkpoint must keep."""
        return []
