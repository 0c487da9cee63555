"""Dates and times as people write them, as seconds since 1970.

DuckDB's cast knows only dates that start with the year, and takes 31-03-24 for the year 31.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hpcnn.kernels import Array

MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = f"(?:{'|'.join(MONTHS)})[a-z]*"
_GAP = r"(?:st|nd|rd|th)?(?P<{}>[-/., ]+)"
PATTERN = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?P<a>\d{{4}}|\d\d?|{_MONTH}){_GAP.format('gap')}(?P<b>\d\d?|{_MONTH}){_GAP.format('_')}"
    r"(?P<c>\d{4}|\d\d?)"
    r"(?:[t, ]+(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))? ?(?P<half>[ap]m)?"
    r" ?(?:z|utc|gmt)?(?:(?P<sign>[+-])(?P<zone_hours>\d\d):?(?P<zone_minutes>\d\d)?)?)?$"
)
CENTURY_TURNS = 69  # as in POSIX: 68 is 2068, and 69 is 1969


class Dates:
    """Lower-case texts, split into fields. The order of day and month may still be open."""

    def __init__(self, texts: pa.Array) -> None:
        self._fields = pc.extract_regex(texts, PATTERN)
        self._matched = np.asarray(self._fields.is_valid())
        self._a, a_named = self._month_or_number("a")
        self._b, b_named = self._month_or_number("b")
        self._year_first, self._month_first = self._a > 31, a_named
        self._open = self._matched & ~(self._year_first | a_named | b_named)

    def _is(self, field: str, text: str) -> Array:
        return np.asarray(pc.equal(self._fields.field(field), text).fill_null(False))

    def _number(self, field: str) -> Array:
        text = self._fields.field(field)
        is_number = pc.match_substring_regex(text, r"^\d").fill_null(False)
        return np.asarray(pc.if_else(is_number, text, "0").cast(pa.float64()))

    def _month_or_number(self, field: str) -> tuple[Array, Array]:
        start = pc.utf8_slice_codeunits(self._fields.field(field), 0, 3)
        month = np.asarray(pc.index_in(start, pa.array(MONTHS)).fill_null(-1)) + 1
        return month + self._number(field), month > 0

    def evident_orders(self) -> list[str]:
        signs = {"day-first": (self._a > 12) | self._is("gap", "."), "month-first": self._b > 12}
        return [order for order, shown in signs.items() if (self._open & shown).any()]

    def evident_order(self) -> str | None:
        return next(iter(self.evident_orders()), None)

    def ambiguous(self) -> Array:
        """Which texts mean another day in the other order."""
        return np.asarray(self._open & (self._a != self._b))

    def seconds(self, order: str | None) -> Array:
        """float64, with NaN for whatever is not a date."""
        a, b, c = self._a, self._b, self._number("c")
        month_first = self._month_first | (self._open & (order == "month-first"))
        year, month = np.where(self._year_first, a, c), np.where(month_first, a, b)
        day = np.where(self._year_first, c, np.where(month_first, b, a))
        year += np.where(year >= 100, 0, np.where(year < CENTURY_TURNS, 2000, 1900))
        months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
        first, end = (m.astype("datetime64[D]").astype(np.int64) for m in (months, months + 1))
        hour, is_pm = self._number("hour"), self._is("half", "pm")
        hour = np.where(is_pm | self._is("half", "am"), hour % 12 + 12 * is_pm, hour)
        zone = self._number("zone_hours") * 60 + self._number("zone_minutes")
        minute = self._number("minute") + np.where(self._is("sign", "-"), zone, -zone)
        seconds = (first + day - 1) * 86400 + hour * 3600 + minute * 60 + self._number("second")
        real = self._matched & (month >= 1) & (month <= 12) & (day >= 1) & (day <= end - first)
        return np.where(real, seconds, np.nan)
