"""Keeping a spreadsheet from running the text in a CSV file."""

import json

import pyarrow as pa
import pyarrow.compute as pc

FORMULA = r"^[\s\pZ]*[-+=@\x{ff0b}\x{ff0d}\x{ff1d}\x{ff20}]"  # the last four are their wide forms
HARMLESS = r"^\s*([-+][\d.,\s]*(\d\.?[eE][-+]?\d+\s*)?|-+)$"  # a signed number, or a dash


def _spelt(value: object) -> str | None:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return None if value is None else str(value)


def _is_harmless(column: pa.Array) -> bool:
    kind = column.type
    if pa.types.is_floating(kind):
        return not pc.any(pc.equal(column, float("-inf"))).as_py()
    tests = pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal, pa.types.is_temporal
    return any(test(kind) for test in tests) and not pa.types.is_interval(kind)


def as_text(column: pa.Array) -> pa.Array:
    """Any column as CSV can hold it, with an apostrophe before what a spreadsheet would run."""
    if _is_harmless(column):
        return column
    try:
        texts = column.cast(pa.string())
    except pa.ArrowException:
        texts = pa.array(map(_spelt, column.to_pylist()), pa.string())
    runs = pc.match_substring_regex(texts, FORMULA)
    if not pc.any(runs).as_py():
        return texts
    runs = pc.and_not(runs, pc.match_substring_regex(texts, HARMLESS))
    return pc.if_else(runs, pc.binary_join_element_wise("'", texts, ""), texts)
