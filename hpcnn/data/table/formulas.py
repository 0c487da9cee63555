"""Keeping a spreadsheet from running the text in a CSV file."""

import pyarrow as pa
import pyarrow.compute as pc

FORMULA = r"(?s)^(\s*([=@]|[+-].*[^\d.,eE+\s-]))"  # what a spreadsheet would run, rather than show


def as_text(column: pa.Array) -> pa.Array:
    return (
        pc.replace_substring_regex(column, FORMULA, r"'\1")
        if column.type == pa.string()
        else column
    )
