"""Numbers as people write them: 1,234.5 and 1.234,5, $12 and 7%."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hpcnn.kernels import Array

# What people put in a column of numbers where they have none.
NO_NUMBER = pa.array(
    [
        *("", "?", "??", "-", "--", "---", ".", "\N{EN DASH}", "\N{EM DASH}", "\\n", "*"),
        *("na", "n/a", "n.a.", "n.a", "<na>", "nan", "-nan", "null", "none", "nil", "nd", "n.d."),
        *("missing", "unknown", "undefined", "inf", "-inf", "+inf", "infinity", "-infinity"),
        *("#n/a", "#na", "#div/0!", "#value!", "#num!", "#null!", "#ref!"),
    ]
)
DECORATION = r"^[$€£¥]\s*|\s*[$€£¥%]$|[\s\x{a0}\x{202f}'\x{2019}](\d{3})"
OTHER_MARK = {".": ",", ",": "."}
# Fortran writes 1.0D+02, and drops the letter before three digits. 3d6 and 1-100 are no numbers.
FORTRAN = (
    r"^([+-]?)(?:(\d*\.\d+|\d+\.)[dD]([+-]?\d+)|(\d+)[dD]([+-]\d+)|(\d?\.\d+)([+-][1-3]\d\d))$"
)


def undecorated(texts: pa.Array) -> pa.Array:
    texts = pc.replace_substring_regex(texts, FORTRAN, r"\1\2\4\6e\3\5\7")
    texts = pc.replace_substring(texts, "\N{MINUS SIGN}", "-")
    texts = pc.replace_substring_regex(texts, r"^\((.*)\)$|^(\d[\d.,]*)-$", r"-\1\2")
    texts = pc.replace_substring_regex(texts, r"^-[$€£¥]", "-")
    return pc.utf8_trim_whitespace(pc.replace_substring_regex(texts, DECORATION, r"\1"))


def readable(texts: pa.Array, mark: str) -> Array:
    """Which undecorated texts are numbers, if this is the decimal mark."""
    whole = rf"([1-9]\d{{0,2}}(\{OTHER_MARK[mark]}\d{{3}})+|\d+)"
    pattern = rf"^[+-]?({whole}(\{mark}\d*)?|\{mark}\d+)([eE][+-]?\d+)?$"
    return np.asarray(pc.match_substring_regex(texts, pattern).fill_null(False))


def evident_mark(texts: pa.Array) -> str | None:
    """The decimal mark without which more of these texts would not be numbers."""
    point, comma = (int(readable(texts, mark).sum()) for mark in ".,")
    return None if point == comma else "." if point > comma else ","


def parse(texts: pa.Array, mark: str) -> Array:
    """float64, with NaN for whatever is not a number."""
    digits = pc.replace_substring(pc.replace_substring(texts, OTHER_MARK[mark], ""), mark, ".")
    return np.asarray(pc.if_else(readable(texts, mark), digits, "nan").cast(pa.float64()))
