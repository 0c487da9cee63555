"""What every kind of input offers, once it is open."""

from collections.abc import Iterator
from typing import Protocol

from hpcnn.config import DataConfig
from hpcnn.data.encoding import Encoding
from hpcnn.data.rows import Rows
from hpcnn.kernels import Array

CHUNK_VALUES = 1 << 20


class Source(Protocol):
    def count(self, config: DataConfig) -> int:
        """The rows that have a label."""

    def fit(self, config: DataConfig, training: Array) -> Encoding:
        """Decide the encoding, with statistics from the rows where `training` is true."""

    def chunks(self, encoding: Encoding, labelled: bool) -> Iterator[Rows]:
        """In order, the rows that have a label, with it; or else all rows, without."""
