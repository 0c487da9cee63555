"""Predictions as CSV or Parquet."""

import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, cast

import pyarrow as pa
from pyarrow.csv import WriteOptions, write_csv

from hpcnn.data.source import Kept
from hpcnn.data.table.formulas import as_text
from hpcnn.data.target import Classes, Target
from hpcnn.errors import UserError
from hpcnn.inference.intervals import values_of
from hpcnn.kernels import Array, cpu
from hpcnn.system.arithmetic import ceil_div
from hpcnn.system.files import is_stream, replacing


def _answers(target: Target, stack: Array, protect: Callable[[pa.Array], pa.Array]) -> Kept:
    outputs = stack[0]
    if isinstance(target, Classes):
        probabilities = zip(target.labels, target.probabilities(outputs).T, strict=True)
        labels = protect(pa.array(target.label_array)).take(outputs.argmax(axis=1))
        return {"prediction": labels, **{f"p_{label}": column for label, column in probabilities}}
    endings = [f"_{name}" for name in target.names] if target.width > 1 else [""]
    return {
        kind + ending: column
        for kind, values in values_of(target, stack).items()
        for ending, column in zip(endings, values.T, strict=True)
    }


def _decoded(values: Any) -> pa.Array:
    column = values if isinstance(values, pa.Array) else pa.array(values)
    return column.dictionary_decode() if isinstance(column, pa.DictionaryArray) else column


def _table(target: Target, stack: Array, kept: Kept, for_csv: bool) -> pa.Table:
    protect = as_text if for_csv else lambda column: column
    answers = _answers(target, stack, protect)
    names = pa.array([f"input_{name}" if name in answers else name for name in kept], pa.string())
    return pa.table(
        [*(protect(_decoded(column)) for column in kept.values()), *answers.values()],
        protect(names).to_pylist() + list(answers),
    )


class Text(NamedTuple):
    """Some predictions as CSV."""

    header: pa.Buffer
    rows: list[pa.Buffer]


def _csv(table: pa.Table, header: bool = False) -> pa.Buffer:
    text = pa.BufferOutputStream()
    write_csv(table, text, WriteOptions(include_header=header))
    return text.getvalue()


def is_csv(path: Path | None) -> bool:
    """Rather than Parquet."""
    suffix = path.suffix.lower() if path else ".csv"
    if path and suffix not in (".csv", ".parquet") and not is_stream(path):
        raise UserError(f"--out must end in .csv, .parquet, .npy, .npz or .h5, not {path}")
    return suffix != ".parquet"


def spelt(target: Target, as_csv: bool, stack: Array, kept: Kept) -> Text | pa.Table:
    """Ready to be written. Spelling out numbers is slow, so the threads share it."""
    table = _table(target, stack, kept, as_csv)
    if not as_csv:
        return table
    step = ceil_div(len(table), cpu.threads()) or 1
    parts = (table.slice(top, step) for top in range(0, len(table), step))
    with ThreadPoolExecutor(cpu.threads()) as pool:
        return Text(_csv(table.schema.empty_table(), header=True), list(pool.map(_csv, parts)))


def write(
    path: Path | None, answers: Iterator[Text | pa.Table], no_rows: Callable[[], Text | pa.Table]
) -> None:
    """A file appears only when it is whole, and bad input leaves no header behind."""
    if (first := next(answers, None)) is None:
        first = no_rows()
    with replacing(path) if path else nullcontext(sys.stdout.buffer) as sink:
        if isinstance(first, Text):
            sink.write(first.header)
            for text in chain([first], answers):
                sink.writelines(text.rows)
            return
        from pyarrow.parquet import ParquetWriter

        with ParquetWriter(sink, first.schema) as writer:
            for table in chain([first], answers):
                writer.write_table(cast(pa.Table, table).cast(first.schema))
