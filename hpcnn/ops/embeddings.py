"""Rows of learned tables. A step updates, and sends, only the rows that it uses."""

from dataclasses import dataclass

import numpy as np

from hpcnn.autodiff.operation import Cost, Declaration, Operation, Role, Spec, require
from hpcnn.autodiff.parameters import Parameter
from hpcnn.autodiff.passes import Pass
from hpcnn.autodiff.tape import Tape, Tensor
from hpcnn.autodiff.values import Value
from hpcnn.kernels import Array
from hpcnn.ops.free import whole

BOUND, DENSE_BOUND, MOST_ROWS = 0.05, 0.2, 2**31 - 1


def rows_of(run: Pass, table: Parameter, rows: Array) -> Array:
    run.layout.fetch_rows(run, table, rows)
    found = run.buffer(len(rows), table.shape[1])
    run.kernels.gather_rows(table.values, rows, found)
    return found


@dataclass(frozen=True, eq=False)
class Embedding(Operation, stored_as="embedding"):
    name: str
    count: int
    width: int

    takes = ("ids|values",)
    beyond_cannon = "embeddings"

    def result(self, ids: Spec) -> Spec:
        is_sound = ids.rows and self.width > 0 and max(ids.limit, 1) <= self.count <= MOST_ROWS
        require(is_sound, f"{self.name} needs ids with rows, and a count that covers them")
        return ids.with_each(*ids.each, self.width)

    def parameters(self, ids: Spec) -> list[Declaration]:
        return [Declaration(self.name, (self.count, self.width), Role.TABLE, BOUND)]

    def cost(self, ids: Spec) -> Cost:
        return Cost(values=ids.size * self.width, ids=ids.size)

    def forward(self, run: Pass, ids: Value) -> Value:
        table, given = run.parameters[self.name], ids.data.ravel()
        require(
            ((given >= 0) & (given < self.count) & (given % 1 == 0)).all(),
            f"the ids of {self.name} must be whole numbers from 0 to {self.count - 1:,}. "
            "Those in an array need --scaling none",
        )
        rows = given.astype(np.int64)
        y = Value(rows_of(run, table, rows).reshape(*ids.data.shape, self.width))
        return run.record(
            y, lambda dy: run.add_rows(table, rows, dy.reshape(len(rows), self.width))
        )


def embedding(tape: Tape, ids: Tensor, name: str, width: int, count: int | None = None) -> Tensor:
    """A learned vector for each id from 0 to count - 1, along a new last axis."""
    require(count or ids.spec.limit, f"{name} needs count=, the number of different ids")
    return tape.apply(Embedding(name, whole(count or ids.spec.limit), whole(width)), ids)


def category_ids(tape: Tape) -> Tensor:
    """[rows, columns]: for each embedded column of a table, a number that its value alone has."""
    require("ids" in tape.inputs, "the data has no embedded columns: --embed all would make some")
    return tape.inputs["ids"]


@dataclass(frozen=True, eq=False)
class EmbeddedColumns(Operation, stored_as="embedded_columns"):
    """Looks up a row for each id, in one pass with what a factorisation machine needs of them.

    The first result is x followed by the first `factors` columns of each row. The second has, for
    each of those, the sum of the products of all pairs of ids, and then the other columns' sums.
    """

    name: str
    factors: int
    width: int
    bound: float

    takes = ("values", "ids")
    beyond_cannon = "the embeddings that this table needs"

    def result(self, x: Spec, ids: Spec) -> tuple[Spec, Spec]:
        is_sound = len(x.shape) == len(ids.shape) == 2 and 0 < self.factors <= self.width
        require(is_sound and x.rows == ids.rows, f"{self.name} cannot embed {ids.shape}")
        return x.with_each(x.width + ids.width * self.factors), x.with_each(self.width)

    def parameters(self, x: Spec, ids: Spec) -> list[Declaration]:
        return [Declaration(self.name, (ids.limit, self.width), Role.TABLE, self.bound)]

    def cost(self, x: Spec, ids: Spec) -> Cost:
        return Cost(ids=ids.width)

    def forward(self, run: Pass, x: Value, ids: Value) -> tuple[Value, Value]:
        table, (count, fields), plain = run.parameters[self.name], ids.data.shape, x.data.shape[1]
        run.layout.fetch_rows(run, table, ids.data)
        joined = Value(run.buffer(count, plain + fields * self.factors))
        sums, pooled = run.buffer(count, self.width), Value(run.buffer(count, self.width))
        joined.data[:, :plain] = x.data
        run.kernels.embed(table.values, ids.data, self.factors, joined.data, sums, pooled.data)

        def backward(dy: Array) -> None:
            d_pooled = run.zeros(count, self.width) if pooled.grad is None else pooled.grad
            each = run.buffer(count * fields, self.width)
            run.kernels.embed_back(fields, self.factors, joined.data, sums, dy, d_pooled, each)
            run.add_rows(table, ids.data.ravel(), each)

        return run.record(joined, backward), pooled


@dataclass(frozen=True, eq=False)
class DenseEmbedding(Operation, stored_as="dense_embedding"):
    """For a vocabulary of which a batch uses much. Its gradient is whole, as a matrix's is."""

    name: str
    width: int

    takes = ("ids",)

    def result(self, ids: Spec) -> Spec:
        require(ids.rows and min(self.width, ids.limit) > 0, f"{self.name} needs ids with rows")
        return ids.with_each(*ids.each, self.width)

    def parameters(self, ids: Spec) -> list[Declaration]:
        return [Declaration(self.name, (ids.limit, self.width), Role.WEIGHTS, DENSE_BOUND)]

    def is_replayable(self, ids: Spec) -> bool:
        return True

    def forward(self, run: Pass, ids: Value) -> Value:
        table, rows, kernels = (
            run.parameters[self.name],
            ids.data.reshape(-1),
            run.parameters.kernels,
        )
        out = run.buffer(*ids.data.shape, self.width)
        run.kernels.gather_rows(table.values, rows, out)

        def add_up(dy: Array) -> None:
            used, sums = kernels.sum_rows(rows, dy.reshape(len(rows), self.width))
            table.gradient[used] += sums

        def backward(dy: Array) -> None:
            if not run.must_accumulate(table):
                run.do(table.gradient.fill, 0)
            run.do(add_up, dy)

        return run.record(Value(out), backward)
