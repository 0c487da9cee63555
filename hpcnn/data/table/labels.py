"""A table's target columns."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hpcnn.config import DataConfig
from hpcnn.data.moments import standardisation
from hpcnn.data.table.cells import Cells, holds_typed_numbers
from hpcnn.data.table.fitting import Census, holds_numbers
from hpcnn.data.target import (
    MOST_CLASSES,
    Classes,
    Label,
    Target,
    Values,
    are_class_numbers,
    label_key,
    yes_or_no,
)
from hpcnn.errors import UserError
from hpcnn.kernels import Array


def are_numeric(first: Cells, names: Sequence[str], task: str | None, is_typed: bool) -> bool:
    """From the first cells that have a label. `is_typed` says that text is meant as text."""
    if len(names) > 1 and task == "classification":
        raise UserError("classification takes one --target")
    if task != "classification":
        return len(names) > 1 or task == "regression" or holds_numbers(names[0], [first])
    if is_typed:
        return holds_typed_numbers(first.columns[names[0]])
    # Classes that are asked for are numbers only if they are written as such: 007 stays text.
    texts = first.texts(names[0])[0].to_pylist()
    return all(re.fullmatch(r"([+-]?(0|[1-9]\d{0,14})([.,]0{1,2})?)?", text) for text in texts)


def is_numeric(target: Target) -> bool:
    return isinstance(target, Values) or type(target.labels[0]) in (int, float)


def present(cells: Cells, names: Sequence[str], numeric: bool) -> Array:
    """Which rows have a label."""
    if numeric:
        return np.asarray(~np.isnan(_values(cells, names)).any(axis=1))
    texts, places = cells.texts(names[0])
    return np.asarray(np.asarray(pc.not_equal(texts, ""))[places])


def _values(cells: Cells, names: Sequence[str]) -> Array:
    columns = []
    for name in names:
        values, strays = cells.read_numbers(name)
        if strays:
            raise UserError(
                f"{cells.habits.file}: the labels in {name!r} are numbers, but one is {strays[0]!r}"
            )
        columns.append(values)
    return np.stack(columns, axis=1)


def _some_numbers(cells: Cells, name: str) -> tuple[pa.Array, Array]:
    """Enough of them to tell classes from measurements."""
    distinct, places = np.unique(cells.numbers(name), return_inverse=True)
    return pa.array(distinct[: MOST_CLASSES + 1]).cast(pa.string()), places.clip(max=MOST_CLASSES)


def census(name: str, numeric: bool) -> Census:
    return Census(partial(_some_numbers if numeric else Cells.texts, name=name), 10 * MOST_CLASSES)


def fit(
    names: list[str], numeric: bool, config: DataConfig, seen: Census, training: Iterator[Cells]
) -> Target:
    """Classes come from all rows, so that no rare one falls out. Reads `training` to its end."""
    if asked := yes_or_no(names, config):
        deque(training, maxlen=0)
        return asked
    counted, task = seen.commonest(), config.task
    labels: Sequence[Label]
    if numeric:
        distinct = np.sort(counted["value"].cast(pa.float64()).to_numpy())
        is_classes = len(names) == 1 and are_class_numbers(
            distinct, pc.sum(counted["rows"]).as_py()
        )
        if task == "regression" or not (task or is_classes):
            mean, scale = standardisation(_values(cells, names) for cells in training)
            return Values(names, mean.tolist(), scale.tolist())
        labels = [int(value) if value.is_integer() else value for value in distinct.tolist()]
    else:
        # Each class goes by its commonest spelling.
        spellings = {label_key(text): text for text in reversed(counted["value"].to_pylist())}
        labels = sorted(spellings.values())
    classes = Classes(names, list(labels))
    deque(training, maxlen=0)
    return classes


def encode(cells: Cells, target: Target) -> Array:
    if is_numeric(target):
        return target.encode(_values(cells, target.names))
    assert isinstance(target, Classes)
    texts, places = cells.texts(target.names[0])
    return np.asarray(target.numbers(texts.to_pylist())[places])
