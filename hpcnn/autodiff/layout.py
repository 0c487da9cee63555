"""Where tensors lie among the ranks. Operations that may have to communicate ask the layout."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from hpcnn.autodiff.graph import Graph
from hpcnn.autodiff.layer import Layer
from hpcnn.autodiff.parameters import Parameter
from hpcnn.autodiff.passes import Pass
from hpcnn.autodiff.values import Value
from hpcnn.kernels import Array
from hpcnn.system.arithmetic import block_range


class Layout:
    """Each rank has whole rows and whole weights, so nothing travels."""

    is_grid: ClassVar[bool] = False

    def shard(self, graph: Graph) -> dict[str, tuple[range, range]]:
        """This rank's rows and columns of each parameter that it does not keep whole."""
        return {}

    def parts(self, rows: range, batch_size: int, count: int) -> Iterator[tuple[range, range]]:
        """For gradient accumulation: this rank's rows of each part, and the batch around them."""
        for part in range(count := max(min(count, len(rows)), 1)):
            own = block_range(len(rows), count, part)
            yield rows[own.start : own.stop], range(batch_size)

    def product(self, run: Pass, x: Value, layer: Layer) -> Value:
        """Apply a layer whose weights are sharded, and record the backward pass."""
        raise NotImplementedError

    def whole_rows(self, run: Pass, x: Value) -> Value:
        """x, as this rank's share of the rows with all their columns."""
        return x

    def fetch_rows(self, run: Pass, table: Parameter, rows: Array) -> None:
        """Bring these rows of an embedding table up to date."""

    def batch_means(self, sums: Array, count: int) -> Array:
        """From this rank's sums of `count` terms, the means over the batch that it is part of."""
        return sums / max(count, 1)

    def batch_total(self, count: int) -> int:
        return count

    def batch_union(self, values: Array) -> Array:
        return np.unique(values)
