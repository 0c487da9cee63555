"""From whatever holds an array in memory to NumPy's numbers, with what it says of itself."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from hpcnn.errors import UserError
from hpcnn.kernels import Array


def _is_null(value: object) -> bool:
    return not isinstance(value, str) and str(value) in ("None", "nan", "<NA>", "NaT", "--")


def _nulls(objects: Array) -> Array:
    return np.array(list(map(_is_null, objects.ravel().tolist())), bool).reshape(objects.shape)


def _in_seconds(values: Array) -> Array:
    """Durations, or times since 1970."""
    durations = values - np.datetime64(0, "s") if values.dtype.kind == "M" else values
    return np.asarray(durations / np.timedelta64(1, "s"))


def _as_array(values: Any, name: str) -> Array:
    try:
        if isinstance(values, list | tuple) and any(map(np.ma.isMaskedArray, values)):
            return np.ma.array(values)
        return values if np.ma.isMaskedArray(values) else np.asarray(values)
    except (ValueError, TypeError) as error:
        raise UserError(f"{name} is not an array whose rows are all alike: {error}") from error


def as_rows(x: Any) -> Any:
    """Something with a shape and a dtype, of which `dense` takes any rows."""
    if hasattr(x, "tocsr"):  # one of SciPy's, which stays sparse until its rows are encoded
        return x.tocsr()
    x = _as_array(x, "x")
    if x.dtype.kind == "O" and x.ndim == 1 and len(x) and np.ndim(x[0]):  # a column of vectors
        return _as_array(x.tolist(), "x")
    if x.dtype.kind in "OSU":
        objects = np.asarray(x.astype(object))
        with suppress(ValueError, TypeError):
            gaps = np.ma.getmaskarray(x) | _nulls(objects)
            return np.where(gaps, np.nan, objects).astype(np.float64)
    return x


def dense(rows: Any, name: str = "x") -> Array:
    """Plain numbers, with NaN where they were masked."""
    if type(rows) is np.ndarray and rows.dtype.kind in "buif":
        return rows
    values = np.asarray(rows.toarray() if hasattr(rows, "toarray") else rows)
    values = _in_seconds(values) if values.dtype.kind in "mM" else values
    if values.dtype.kind not in "buif":
        raise UserError(
            f"{name} must be rows of real numbers, not {values.dtype}{values.shape}"
            + ". Complex data not supported" * (values.dtype.kind == "c")
        )
    return np.where(rows.mask, np.nan, values) if np.ma.is_masked(rows) else values


def columns_of(x: Any) -> Iterator[tuple[str, Any]]:
    """An array as a table: its named fields, or else its columns, named as if it had no header."""
    if x.dtype.names:
        yield from ((name, x[name]) for name in x.dtype.names)
    elif x.ndim in (1, 2) and x.dtype.kind in "OSU":
        for number, column in enumerate(x.reshape(len(x), -1).T):
            yield f"column{number}", [None if _is_null(v) else str(v) for v in column.tolist()]
    elif x.ndim == 2:
        yield from ((f"column{number}", column) for number, column in enumerate(dense(x).T))
    else:
        raise UserError(f"x must be a table, or rows of numbers, not {x.dtype}{x.shape}")


def as_labels(y: Any) -> np.ma.MaskedArray[Any, Any]:
    """In their own exact type, and masked where there is none."""
    if y is None:
        raise UserError("training requires y to be passed, but the target y is None")
    if hasattr(y, "isna") and np.any(y.isna()):  # pandas would make floats of whole numbers
        y = y.astype(object)
    y = _as_array(y.toarray() if hasattr(y, "toarray") else y, "y")
    gaps, y = np.ma.getmaskarray(y), np.asarray(y)
    if y.dtype.kind == "O":
        gaps = gaps | _nulls(y)
        present = _as_array(y[~gaps].tolist(), "y")
        if present.dtype.kind == "O" or present.ndim > 1:
            with suppress(ValueError, TypeError):
                present = present.astype(np.float64)  # such as decimals
        if present.dtype.kind == "O" or present.ndim > 1:
            present = np.array(list(map(str, y[~gaps])))
        y = np.zeros(y.shape, present.dtype)
        y[~gaps] = present
    if y.dtype.kind == "S":
        y = np.strings.decode(y)
    return np.ma.array(_in_seconds(y) if y.dtype.kind in "mM" else y, mask=gaps)
