"""From a batch's encoded columns to the one tensor that a forward function starts from."""

from hpcnn.data.rows import Expansion
from hpcnn.kernels import Array
from hpcnn.ops.parameters import Parameter
from hpcnn.ops.sparse import RowGradient
from hpcnn.ops.tape import Tape
from hpcnn.ops.tensor import Tensor

EMBEDDING_WIDTH, EMBEDDING_BOUND = 16, 0.05


def expand(tape: Tape, x: Array, expansion: Expansion) -> Tensor:
    if expansion.ramps or expansion.one_hots:
        wide = tape.buffer(len(x), expansion.width)
        tape.kernels.expand(x, expansion.plain, expansion.sizes, len(expansion.ramps), wide)
        x = wide
    return Tensor(x, None, False)


def append_embeddings(tape: Tape, x: Tensor, ids: Array, vocabulary: int) -> Tensor:
    """x, followed by the row of the embedding table for each of an example's ids."""
    parameters, shape = tape.parameters, (vocabulary, EMBEDDING_WIDTH)
    table = parameters.table or parameters.declare(
        Parameter(
            "embedding", shape, range(shape[0]), range(shape[1]), EMBEDDING_BOUND, sparse=True
        )
    )
    rows = ids.ravel().astype("int64")
    tape.layout.fetch_rows(tape, table, rows)
    found = tape.buffer(len(rows), EMBEDDING_WIDTH)
    tape.kernels.gather_rows(table.values, rows, found)
    joined = tape.buffer(len(ids), x.width + ids.shape[1] * EMBEDDING_WIDTH)
    joined[:, : x.width] = x.data
    joined[:, x.width :] = found.reshape(len(ids), ids.shape[1] * EMBEDDING_WIDTH)

    def backward(dy: Array) -> None:
        parameters.table_gradient = RowGradient.summed(rows, dy[:, x.width :].reshape(found.shape))

    return tape.record(Tensor(joined), backward)
