"""What every kind of input offers, once it is open."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

from hpcnn.config import DataConfig
from hpcnn.data.digest import Digest
from hpcnn.data.encoding import Encoding
from hpcnn.data.target import Target
from hpcnn.kernels import Array

CHUNK_VALUES = 1 << 20

Kept = dict[str, Any]  # Arrow arrays or lists, by name
Then = Callable[[Any], Any]
"""What becomes of each chunk, on whichever rank has it."""


def as_it_is(chunk: Any) -> Any:
    return chunk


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

    def chunks(self, encoding: Encoding, then: Then = as_it_is) -> Iterator[Any]:
        """In order, the `Rows` that have a label."""

    def unlabelled_chunks(
        self, encoding: Encoding, keep: Sequence[str] = (), then: Then = as_it_is
    ) -> Iterator[Any]:
        """In order, all `Rows`, each paired with the raw values of the columns that are `Kept`."""
