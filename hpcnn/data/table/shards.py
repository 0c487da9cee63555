"""Many small files that are alike are read as one, since each part has a cost of its own."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import accumulate, chain, groupby
from typing import Any, Protocol

import pyarrow as pa
import pyarrow.compute as pc

from hpcnn.data.table import numbers
from hpcnn.data.table.dates import Dates
from hpcnn.data.table.parts import Memory, Part
from hpcnn.data.workers import Workers
from hpcnn.errors import UserError

FEWEST_FILES = 16  # fewer are left apart, so that a message can name the very file
SMALL_BYTES, JOINED_BYTES = 1 << 18, 1 << 24


class Shard(Protocol):
    """A file, of which only the start has been looked at."""

    name: str
    size: int  # roughly its bytes once unpacked, if it is small
    layout: object  # files can be joined if theirs are equal

    def alone(self, workers: Workers) -> Part: ...

    def join(self, run: Sequence[Any], name: str) -> tuple[Part, Sequence[int]]:
        """A part of one span for these shards, which are like this one, and the rows of each."""


def _runs(shards: Iterable[Shard]) -> Iterator[list[Shard]]:
    for _, alike in groupby(shards, lambda s: s.layout if s.size < SMALL_BYTES else object()):
        run, size = list[Shard](), 0
        for shard in alike:
            run.append(shard)
            if (size := size + shard.size) > JOINED_BYTES:
                yield run
                run, size = [], 0
        if run:
            yield run


def _has_two_spellings(column: pa.Array) -> bool:
    """Both decimal marks, or both orders of day and month. Each file must then speak for itself."""
    if not isinstance(column, pa.StringArray):
        return False
    with suppress(pa.ArrowInvalid):
        return column.cast(pa.float64()) is None
    texts = pc.utf8_lower(pc.utf8_trim_whitespace(column.drop_null().unique()))
    point, comma = (numbers.readable(numbers.undecorated(texts), mark) for mark in ".,")
    has_both_marks = (point & ~comma).any() and (comma & ~point).any()
    return bool(has_both_marks) or len(Dates(texts).evident_orders()) > 1


def _joined(run: list[Shard], memory: Memory) -> Part | None:
    """None if the files differ, or one is faulty: read by itself, it will name its line."""
    try:
        part, counts = run[0].join(run, f"one of the files from {run[0].name} to {run[-1].name}")
        part.memory = memory
        columns = [column for batch in part.batches(part.names) for column in batch.columns]
    except UserError:
        return None
    if not columns or len(columns[0]) != sum(counts) or any(map(_has_two_spellings, columns)):
        return None
    part.find_totals([columns], list(accumulate(filter(None, counts)))[:-1])
    return part


def _opened(memory: Memory, workers: Workers, run: list[Shard]) -> list[Part]:
    if len(run) >= FEWEST_FILES and (joined := _joined(run, memory)):
        return [joined]
    parts = [shard.alone(workers) for shard in run]
    for part in parts:
        part.memory = memory
    return parts


def parts_of(shards: Iterable[Shard], memory: Memory, workers: Workers) -> list[Part]:
    return list(chain.from_iterable(workers.map(partial(_opened, memory, workers), _runs(shards))))
