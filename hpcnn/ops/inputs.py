"""From a batch's encoded columns to the tensors that a model starts from."""

import numpy as np

from hpcnn.data.rows import Expansion
from hpcnn.kernels import Array
from hpcnn.ops.tape import Tape
from hpcnn.ops.tensor import Tensor


def expand(tape: Tape, x: Array, expansion: Expansion) -> Tensor:
    if expansion.pixels:
        mean, gain = expansion.mean_and_gain
        x = np.subtract(x, mean, out=tape.buffer(*x.shape))
        x *= gain
    elif expansion.ramps or expansion.one_hots:
        wide = tape.buffer(len(x), expansion.width)
        tape.kernels.expand(x, expansion.plain, expansion.sizes, len(expansion.ramps), wide)
        x = wide
    return Tensor(x, None, False)


def embed(
    tape: Tape, x: Tensor, ids: Array, shape: tuple[int, int], factors: int, bound: float
) -> tuple[Tensor, Tensor]:
    """Look up a table's row for each of an example's ids. A row starts with `factors` columns.

    The first result is x followed by those columns. The second has, for each of them, the sum of
    the products of all pairs of ids, and then the sum over the ids of each other column.
    """
    kernels, (count, fields), width = tape.kernels, ids.shape, shape[1]
    table = tape.parameters.whole("embedding", *shape, bound, sparse=True)
    ids = ids.astype(np.int64)
    tape.layout.fetch_rows(tape, table, ids)
    joined = Tensor(tape.buffer(count, x.width + fields * factors))
    sums, pooled = tape.buffer(count, width), Tensor(tape.buffer(count, width))
    joined.data[:, : x.width] = x.data
    kernels.embed(table.values, ids, factors, joined.data, sums, pooled.data)

    def backward(dy: Array) -> None:
        if pooled.grad is None:
            pooled.grad = tape.zeros(count, width)
        each = tape.buffer(ids.size, width)
        kernels.embed_back(fields, factors, joined.data, sums, dy, pooled.grad, each)
        tape.add_rows(ids.ravel(), each)

    return tape.record(joined, backward), pooled
