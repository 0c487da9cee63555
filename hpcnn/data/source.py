"""What every kind of input offers, once it is open."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

from hpcnn.config import DataConfig
from hpcnn.data.encoding import Encoding
from hpcnn.data.rows import Rows
from hpcnn.kernels import Array

CHUNK_VALUES = 1 << 20

Kept = dict[str, Any]  # Arrow arrays or lists, by name


class Source(Protocol):
    @property
    def unlabelled(self) -> int:
        """The rows that the last pass left out."""

    def count(self, config: DataConfig) -> int:
        """The rows that have a label."""

    def fit(self, config: DataConfig, training: Array) -> Encoding:
        """Decide the encoding, with statistics from the rows where `training` is true."""

    def chunks(self, encoding: Encoding) -> Iterator[Rows]:
        """In order, the rows that have a label."""

    def unlabelled_chunks(
        self, encoding: Encoding, keep: Sequence[str] = ()
    ) -> Iterator[tuple[Rows, Kept]]:
        """In order, all rows, with the raw values of the columns to keep."""
