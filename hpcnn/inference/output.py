"""Predictions as CSV or Parquet."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa

from hpcnn.data.target import Classes, Target
from hpcnn.errors import UserError
from hpcnn.files import replacing
from hpcnn.kernels import Array

FORMULA = r"^([=@\t\r]|[+-].*[^\d.,eE+-])"  # what a spreadsheet would run, rather than show


def _as_text(label: object) -> object:
    return f"'{label}" if isinstance(label, str) and re.match(FORMULA, label, re.S) else label


def _table(target: Target, outputs: Array, for_csv: bool) -> pa.Table:
    if isinstance(target, Classes):
        labels = pa.array(map(_as_text, target.labels) if for_csv else target.labels)
        columns = [labels.take(outputs.argmax(axis=1)), *target.probabilities(outputs).T]
        return pa.table(columns, ["prediction", *(f"p_{label}" for label in target.labels)])
    names = [f"prediction_{name}" for name in target.names] if target.width > 1 else ["prediction"]
    return pa.table(list(target.decode(outputs).T), names)


@contextmanager
def prediction_writer(path: Path | None, target: Target) -> Iterator[Callable[[Array], None]]:
    """Gives a function that takes the network's outputs. A file appears only when it is whole."""
    suffix = path.suffix.lower() if path else ".csv"
    if suffix == ".csv":
        from pyarrow.csv import CSVWriter as Writer
    elif suffix == ".parquet":
        from pyarrow.parquet import ParquetWriter as Writer
    else:
        raise UserError(f"--out must end in .csv or .parquet, not {path}")
    with ExitStack() as stack:
        writers: list[Writer] = []

        def append(outputs: Array) -> None:
            table = _table(target, outputs, suffix == ".csv")
            if not writers:  # opened late, so that bad input leaves no header behind
                sink = stack.enter_context(replacing(path)) if path else sys.stdout.buffer
                writers.append(stack.enter_context(Writer(sink, table.schema)))
            writers[0].write_table(table)

        yield append
        if not writers:
            append(np.empty((0, target.width), np.float32))
