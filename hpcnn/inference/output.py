"""Predictions as CSV or Parquet."""

import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
from pyarrow.csv import WriteOptions, write_csv

from hpcnn.data.source import Kept
from hpcnn.data.table.formulas import as_text
from hpcnn.data.target import Classes, Target
from hpcnn.errors import UserError
from hpcnn.kernels import Array, cpu
from hpcnn.system.arithmetic import ceil_div
from hpcnn.system.files import is_stream, replacing


def _answers(target: Target, outputs: Array, protect: Callable[[pa.Array], pa.Array]) -> Kept:
    if isinstance(target, Classes):
        probabilities = zip(target.labels, target.probabilities(outputs).T, strict=True)
        labels = protect(pa.array(target.label_array)).take(outputs.argmax(axis=1))
        return {"prediction": labels, **{f"p_{label}": column for label, column in probabilities}}
    names = [f"prediction_{name}" for name in target.names] if target.width > 1 else ["prediction"]
    return dict(zip(names, target.decode(outputs).T, strict=True))


def _decoded(values: Any) -> pa.Array:
    column = values if isinstance(values, pa.Array) else pa.array(values)
    return column.dictionary_decode() if isinstance(column, pa.DictionaryArray) else column


def _table(target: Target, outputs: Array, kept: Kept, for_csv: bool) -> pa.Table:
    protect = as_text if for_csv else lambda column: column
    answers = _answers(target, outputs, protect)
    names = pa.array([f"input_{name}" if name in answers else name for name in kept], pa.string())
    return pa.table(
        [*(protect(_decoded(column)) for column in kept.values()), *answers.values()],
        protect(names).to_pylist() + list(answers),
    )


class _CsvWriter(ThreadPoolExecutor):
    """Spelling out the numbers takes longer than predicting them, so the threads share it."""

    def __init__(self, sink: BinaryIO, schema: pa.Schema) -> None:
        super().__init__(cpu.threads())
        self._sink = sink
        sink.write(self._text(schema.empty_table(), header=True))

    @staticmethod
    def _text(table: pa.Table, header: bool = False) -> pa.Buffer:
        text = pa.BufferOutputStream()
        write_csv(table, text, WriteOptions(include_header=header))
        return text.getvalue()

    def write_table(self, table: pa.Table) -> None:
        step = ceil_div(len(table), cpu.threads()) or 1
        parts = (table.slice(top, step) for top in range(0, len(table), step))
        self._sink.writelines(self.map(self._text, parts))


@contextmanager
def prediction_writer(path: Path | None, target: Target) -> Iterator[Callable[[Array, Kept], None]]:
    """Gives a function that takes the network's outputs. A file appears only when it is whole."""
    suffix = path.suffix.lower() if path else ".csv"
    suffix = ".csv" if path and suffix != ".parquet" and is_stream(path) else suffix
    kind: Any = _CsvWriter
    if suffix == ".parquet":
        from pyarrow.parquet import ParquetWriter

        kind = ParquetWriter
    elif suffix != ".csv":
        raise UserError(f"--out must end in .csv or .parquet, not {path}")
    with ExitStack() as stack:
        writers: list[Any] = []
        schemas: list[pa.Schema] = []

        def append(outputs: Array, kept: Kept) -> None:
            table = _table(target, outputs, kept, suffix == ".csv")
            if not writers:  # opened late, so that bad input leaves no header behind
                schemas.append(table.schema)
                sink = stack.enter_context(replacing(path)) if path else sys.stdout.buffer
                writers.append(stack.enter_context(kind(sink, table.schema)))
            writers[0].write_table(table if suffix == ".csv" else table.cast(schemas[0]))

        yield append
        if not writers:
            append(np.empty((0, target.width), np.float32), {})
