"""What every kind of input offers, once it is open."""

import zlib
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import numpy as np

from hpcnn.config import DataConfig
from hpcnn.data.encoding import Encoding
from hpcnn.data.rows import Rows
from hpcnn.data.target import Target
from hpcnn.kernels import Array

CHUNK_VALUES = 1 << 20

Kept = dict[str, Any]  # Arrow arrays or lists, by name


class Digest(dict[str, int]):
    """A checksum of each raw column. Encoded inputs would differ a little between processors."""

    def add(self, name: str, values: Array) -> None:
        self[name] = zlib.crc32(
            np.ascontiguousarray(values).ravel().view(np.uint8).data, self.get(name, 0)
        )


class Source(Protocol):
    @property
    def digest(self) -> Digest:
        """Of those inputs of the last pass that its rows do not hold exactly."""

    @property
    def unlabelled(self) -> int:
        """The rows that the last pass left out."""

    def count(self, config: DataConfig, given: Target | None = None) -> int:
        """The rows that have a label, as any given target reads them."""

    def fit(self, config: DataConfig, training: Array) -> Encoding:
        """Decide the encoding, with statistics from the rows where `training` is true."""

    def chunks(self, encoding: Encoding) -> Iterator[Rows]:
        """In order, the rows that have a label."""

    def unlabelled_chunks(
        self, encoding: Encoding, keep: Sequence[str] = ()
    ) -> Iterator[tuple[Rows, Kept]]:
        """In order, all rows, with the raw values of the columns to keep."""
