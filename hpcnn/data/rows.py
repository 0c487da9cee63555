"""Encoded examples, and the sets that batches are drawn from."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from hpcnn.kernels import Array, cpu


class Rows(NamedTuple):
    x: Array  # float32, scaled; or the bytes of images
    y: Array | None = None  # int32 class numbers, or a float32 matrix of scaled values
    weights: Array | None = None
    ids: Array | None = None  # int32 rows of the embedding table

    @property
    def size(self) -> int:
        return len(self.x)

    @staticmethod
    def joined(parts: "list[Rows]") -> "Rows":
        sides = zip(*parts, strict=True)
        return Rows(*(None if side[0] is None else np.concatenate(side) for side in sides))  # type: ignore[arg-type]

    def select(self, which: Array | slice) -> "Rows":
        return Rows(*(part if part is None else part[which] for part in self))  # type: ignore[arg-type]


@dataclass(frozen=True)
class Expansion:
    """The columns of x: some plain inputs, and then codes that each stand for several.

    A place t becomes ramps, clip(t - j, 0, 1) - 1/2. A number n becomes a one-hot, n == j + 1.
    """

    plain: int
    ramps: tuple[int, ...] = ()
    one_hots: tuple[int, ...] = ()
    pixels: tuple[tuple[float, float], ...] = ()  # if x is bytes: each channel's mean and scale

    @cached_property
    def mean_and_gain(self) -> tuple[Array, Array]:
        mean, scale = np.tile(np.array(self.pixels, np.float32).T, self.plain // len(self.pixels))
        return mean, 1 / scale

    @cached_property
    def sizes(self) -> Array:
        return np.array(self.ramps + self.one_hots, np.int32)

    @property
    def first_one_hot(self) -> int:
        return self.plain + sum(self.ramps)

    @property
    def columns(self) -> int:
        return self.plain + len(self.sizes)

    @cached_property
    def width(self) -> int:
        return self.plain + sum(self.ramps + self.one_hots)


class Dataset(Protocol):
    def __len__(self) -> int: ...

    def take(self, indices: Array) -> Rows:
        """These rows, in buffers that the next call may overwrite."""


@dataclass(frozen=True)
class Selection:
    """Some rows of another data set."""

    rows: Dataset
    size: int
    places_of: Callable[[Array], Array]  # its own rows, among those of the other

    def __len__(self) -> int:
        return self.size

    def take(self, indices: Array) -> Rows:
        return self.rows.take(self.places_of(indices))


class StoredRows:
    """A data set over arrays, which are usually memory maps."""

    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        self._batch = rows.select(slice(0))

    def __len__(self) -> int:
        return self._rows.size

    def take(self, indices: Array) -> Rows:
        if self._batch.size < len(indices):
            self._batch = self._rows.select(np.zeros_like(indices))
        batch = self._batch.select(slice(len(indices)))
        for source, out in zip(self._rows, batch, strict=True):
            if source is not None and out is not None:
                cpu.gather_rows(source, indices, out)
        return batch
