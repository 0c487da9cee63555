"""Deciding what a column is, from a sample of it."""

import re
from collections.abc import Sequence
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hpcnn.data.spellings import TRUTHS
from hpcnn.data.table.cells import Cells
from hpcnn.data.table.names import loose
from hpcnn.errors import UserError
from hpcnn.kernels import Array

HASH = re.compile("([0-9a-f]{8})*")
IDENTIFIER = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid|zip|zipcode|postcode|sku)$|^id[\W_])|[a-z]I[dD]$"
)
# What pandas, R and spreadsheets call a saved row index, and what people call one.
SAVED_INDEX = re.compile(r"unnamed:\d+(\.\d+)?|indexlevel\d|level0|\.\.\.1|row\.?names")
NAMED_INDEX = re.compile(r"index|idx|row(no|nr|num|number|index)")
COUNTER = re.compile(r"row|(s[lr]?\.?)?no\.?|nr\.?|#|serial")


def is_named_like_identifier(name: str) -> bool:
    return bool(IDENTIFIER.search(name))


def _numbers(name: str, sample: Sequence[Cells]) -> Array:
    values = np.concatenate([cells.read_numbers(name)[0] for cells in sample])
    return np.asarray(values[~np.isnan(values)])


def _mostly(readings: list[tuple[Array, list[str]]]) -> bool:
    """Whether the cells that could not be read look like slips, rather than like categories."""
    values = np.concatenate([values for values, _ in readings])
    values, strays = values[~np.isnan(values)], [text for _, texts in readings for text in texts]
    if len(strays) > len(values) / 10:
        return len(set(strays)) <= 3 and len(np.unique(values)) > 20
    is_flag = strays and all(s.lower() in TRUTHS for s in strays) and np.isin(values, (0, 1)).all()
    return len(values) > 0 and not is_flag


def holds_numbers(name: str, sample: Sequence[Cells]) -> bool:
    return _mostly([cells.read_numbers(name) for cells in sample])


def holds_times(name: str, sample: Sequence[Cells]) -> bool:
    return _mostly([cells.read_times(name, "day-first") for cells in sample])


def is_beyond_floats(text: str) -> bool:
    """Whether these are more digits than a float could have been written with."""
    if not re.fullmatch(r"-?\d{16,300}", text):
        return False
    return int(text) not in (int(float(text)), Decimal(repr(float(text))))


def _has_codes(name: str, sample: Sequence[Cells]) -> bool:
    """Whether the numbers of a column are names for things."""
    values = _numbers(name, sample)
    if (values != np.round(values)).any():
        return False
    if is_named_like_identifier(name):
        return True
    texts = pa.concat_arrays([cells.texts(name)[0] for cells in sample])
    if (np.abs(values) >= 2**53).mean() > 0.1:
        return any(map(is_beyond_floats, texts.to_pylist()))
    return bool(pc.any(pc.match_substring_regex(texts, r"^0\d{3,}$")).as_py())


def _has_hashes(name: str, sample: Sequence[Cells]) -> bool:
    """Some hexadecimal codes, such as 68123e64, look like numbers, and one may fill a column."""
    if not all(HASH.fullmatch(str(cell or "")) for cell in sample[0].columns[name][:4].to_pylist()):
        return False
    texts = sample[0].texts(name)[0].to_pylist()
    return all(map(HASH.fullmatch, texts)) and any(re.search("[a-f]", text) for text in texts)


def kind_of(name: str, sample: Sequence[Cells]) -> str:
    """One of number, time, category and code, which is a category that identifies something."""
    column = sample[0].columns[name]
    if pa.types.is_nested(column.type):
        raise UserError(f"column {name!r} holds lists of unequal length: leave it out by --ignore")
    if is_declared_category(column):
        return "category"
    if _has_hashes(name, sample):
        return "code"
    if holds_numbers(name, sample):
        return "code" if _has_codes(name, sample) else "number"
    return "time" if holds_times(name, sample) else "category"


def is_declared_category(column: pa.Array) -> bool:
    return isinstance(column, pa.DictionaryArray)


def counts_rows(name: str, sample: Sequence[Cells], rows: int) -> bool:
    """Whether a column of numbers goes 1, 2, 3, but for rows that were left out."""
    values = _numbers(name, sample)
    is_dense = len(values) > 2 and values[0] >= 0 and values[-1] < 1.25 * rows
    return bool(is_dense and (np.diff(values) >= 1).all() and (values == np.round(values)).all())


def is_row_index(name: str, names: Sequence[str], sample: Sequence[Cells], rows: int) -> bool:
    """Whether a column of numbers was saved with the table only to number its rows."""
    is_blank = name == "column0" and "column1" not in names
    if is_blank or SAVED_INDEX.fullmatch(loose(name)) or NAMED_INDEX.fullmatch(loose(name)):
        values = _numbers(name, sample)
        distinct = len(np.unique(values))
        # Tables that were joined end to end repeat their indexes.
        is_varied = distinct == len(values) or (
            distinct > 20 and not NAMED_INDEX.fullmatch(loose(name))
        )
        return is_varied and bool((values == np.round(values)).all())
    may_count = COUNTER.fullmatch(loose(name)) or (name == names[0] and name in ("column0", "X"))
    return bool(may_count) and counts_rows(name, sample, rows)
