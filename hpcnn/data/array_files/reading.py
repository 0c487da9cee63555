"""The chosen arrays of all the shards, in blocks that do not depend on where a shard ends."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hpcnn.data.array_files.choice import Choice
from hpcnn.data.array_files.groups import Variable, naming_damage, variable_at, variables_in
from hpcnn.data.array_files.names import named
from hpcnn.data.array_files.shards import Shard
from hpcnn.data.arrays import block_rows
from hpcnn.data.conversion import as_labels, as_rows, dense
from hpcnn.data.gaps import with_gaps
from hpcnn.data.named_arrays import NamedArray, side_by_side
from hpcnn.errors import UserError
from hpcnn.kernels import Array
from hpcnn.system import heartbeat

MOST_READ_AHEAD_BYTES = 1 << 28  # for all of a shard's arrays together


class Block(NamedTuple):
    x: Array
    y: Array
    gaps: Array  # where a file masks y
    kept: list[Array]


class _Cursor:
    """Gives an array's rows in order. It reads whole chunks, which are then unpacked only once."""

    def __init__(self, variable: Variable, row_bytes: int) -> None:
        self._variable, self._top, self._ahead = variable, 0, np.empty(0)
        self._grain = max(1, min(variable.chunk_rows, MOST_READ_AHEAD_BYTES // row_bytes))

    def take(self, rows: int) -> Array:
        values = self._ahead
        if (lacking := rows - len(values)) > 0:
            stop = min(self._top + lacking + -lacking % self._grain, self._variable.shape[0])
            fresh, self._top = self._variable.read(slice(self._top, stop)), stop
            self._ahead = fresh[lacking:]
            if not len(values):
                return fresh[:lacking]
            join = np.ma.concatenate if any(map(np.ma.is_masked, (values, fresh))) else _stacked
            return join([values, fresh[:lacking]])
        self._ahead = values[rows:]
        return values[:rows]


def _stacked(parts: Sequence[Array]) -> Array:
    return np.ascontiguousarray(parts[0]) if len(parts) == 1 else np.concatenate(parts)


def _checked(shard: Shard, array: NamedArray, choice: Choice) -> Variable:
    if not (variable := variable_at(shard.group, array.name)):
        variables = variables_in(shard.group)
        variable = variables[named(array.name, variables, shard.name)[0]]
    shape = variable.shape
    if not (shape or choice.is_row_per_shard):
        raise UserError(f"{shard.name}: {array.name!r} is one value, not one for each row")
    if list(shape if choice.is_row_per_shard else shape[1:]) != array.shape:
        own = ["rows"] * (not choice.is_row_per_shard) + list(map(str, array.shape))
        raise UserError(
            f"{shard.name}: {array.name!r} has the shape {shape}, but in {choice.first} "
            f"it has ({', '.join(own)})"
        )
    return variable


def _rows_in(shard: Shard, arrays: list[NamedArray], variables: list[Variable]) -> int:
    rows = variables[0].shape[0]
    for array, variable in zip(arrays, variables, strict=True):
        if variable.shape[0] != rows:
            raise UserError(
                f"{shard.name} has {rows:,} rows of {arrays[0].name!r}, but "
                f"{variable.shape[0]:,} of {array.name!r}: the first axis must count the rows"
            )
    return rows


class Reader:
    def __init__(self, choice: Choice, missing: Sequence[str]) -> None:
        self._choice, self._missing = choice, missing
        self._arrays = [*choice.inputs, *choice.targets, *choice.kept]
        widths = [sum(array.width for array in role) for role in (choice.inputs, choice.targets)]
        self._step, self._row_bytes = block_rows(*widths), 8 * sum(widths)
        self._has_text_labels: bool | None = None
        self.rows = 0  # so far
        self.starts: list[int] = []  # of the shards so far
        self.names: list[str] = []

    def _input(self, where: str, array: NamedArray, values: Array) -> Array:
        values = dense(as_rows(values), f"{where}: {array.name!r}")
        if np.isinf(values).any() and np.isinf(with_gaps(values, self._missing)).any():
            raise UserError(f"{where}: {array.name!r} holds an infinite value")
        return values

    def _labels(self, where: str, parts: list[Array]) -> tuple[Array, Array]:
        if not parts:
            return np.empty(0), np.empty(0)
        parts = [part if part.dtype.kind in "buif" else as_labels(part) for part in parts]
        for array, part in zip(self._choice.targets, parts, strict=True):
            is_text = part.dtype.kind == "U"
            if self._has_text_labels is None:
                self._has_text_labels = is_text
            if part.dtype.kind not in ("U" if self._has_text_labels else "buif"):
                kind = "text" if self._has_text_labels else "real numbers"
                raise UserError(f"{where}: {array.name!r} must be {kind}, not {part.dtype}")
        values, gaps = map(np.asarray, parts), map(np.ma.getmaskarray, parts)
        return side_by_side(list(values)), side_by_side(list(gaps))

    def _block(self, where: str, parts: list[Array]) -> Block:
        inputs, targets, *_ = self._choice
        x = [self._input(where, array, part) for array, part in zip(inputs, parts, strict=False)]
        y, gaps = self._labels(where, parts[len(inputs) :][: len(targets)])
        kept = [
            (dense(part) if part.dtype.kind in "buif" else np.asarray(as_labels(part))).ravel()
            for part in parts[len(inputs) + len(targets) :]
        ]
        if self._choice.is_row_per_shard and not targets:
            kept.append(np.array([where]))
        return Block(side_by_side(x), y, gaps, kept)

    def _pieces(self, shard: Shard) -> Iterator[Block]:
        """None of them runs over the end of a block."""
        self.starts.append(self.rows)
        self.names.append(shard.name)
        with naming_damage(shard.name):
            variables = [_checked(shard, array, self._choice) for array in self._arrays]
            if self._choice.is_row_per_shard:
                self.rows += 1
                yield self._block(shard.name, [v.read(...)[np.newaxis] for v in variables])
                return
            end = self.rows + _rows_in(shard, self._arrays, variables)
            cursors = [_Cursor(variable, self._row_bytes) for variable in variables]
            while rows := min(end - self.rows, self._step - self.rows % self._step):
                heartbeat.beat()
                self.rows += rows
                yield self._block(shard.name, [cursor.take(rows) for cursor in cursors])

    def blocks(self, shards: Iterable[Shard]) -> Iterator[Block]:
        pieces: list[Block] = []
        for piece in (piece for shard in shards for piece in self._pieces(shard)):
            pieces.append(piece)
            if self.rows % self._step == 0:
                yield _joined(pieces)
                pieces = []
        if pieces:
            yield _joined(pieces)


def _joined(pieces: list[Block]) -> Block:
    x, y, gaps, kept = zip(*pieces, strict=True)
    columns = [_stacked(column) for column in zip(*kept, strict=True)]
    return Block(_stacked(x), _stacked(y), _stacked(gaps), columns)
