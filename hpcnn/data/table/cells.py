"""Some rows of a table, whose columns can be read as keys, numbers or times."""

import unicodedata
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hpcnn.config import SpellingConfig
from hpcnn.data.table import numbers
from hpcnn.data.table.dates import Dates
from hpcnn.errors import UserError
from hpcnn.kernels import Array

BLANKS = ("", "?", "na", "n/a", "<na>", "nan", "null", "#n/a", "\\n")
MARKS = {"point": ".", "comma": ","}
WHICH_MARK = "--decimal comma or --decimal point"
EVIDENCE_CELLS = 50_000
TO_FLOAT = pc.CastOptions.unsafe(pa.float64())


@dataclass
class Habits:
    """How one file writes numbers and dates. A column's own evidence beats the file's."""

    file: str
    told: SpellingConfig
    usual_mark: str | None = "."  # None: a separator that suggests neither
    file_mark: str | None = None
    marks: dict[str, str] = field(default_factory=dict)
    orders: dict[str, str] = field(default_factory=dict)

    def mark_of(self, name: str) -> str | None:
        own = MARKS.get(self.told.decimal or "") or self.marks.get(name)
        return own or self.file_mark or self.usual_mark

    def study(self, columns: list[pa.Array]) -> None:
        rows = max(EVIDENCE_CELLS // max(len(columns), 1), 10)
        texts = [column[:rows] for column in columns if isinstance(column, pa.StringArray)]
        if texts:
            cells = pc.utf8_trim_whitespace(pa.concat_arrays(texts).unique())
            figures = cells.filter(pc.match_substring_regex(cells, r"\d"))
            self.file_mark = (
                numbers.evident_mark(numbers.undecorated(figures)) if len(figures) else None
            )


def _distinct(column: pa.Array) -> tuple[pa.Array, Array]:
    """The different values as trimmed text, with "" for none, and each row's place among them."""
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
        with suppress(pa.ArrowInvalid):  # whole numbers are floats in a data frame with gaps
            column = column.cast(pa.int64())
    coded = column.dictionary_encode(null_encoding="encode")
    try:
        texts = coded.dictionary.cast(pa.string())
    except pa.ArrowException:
        texts = pa.array([str(value or "") for value in coded.dictionary.to_pylist()], pa.string())
    return pc.utf8_trim_whitespace(texts.fill_null("")), np.asarray(coded.indices)


def _plain(texts: pa.Array) -> pa.Array:
    """One spelling of accents and wide digits, and single ordinary spaces."""
    if not pc.all(pc.string_is_ascii(texts)).as_py():
        texts = pa.array([unicodedata.normalize("NFKC", t) for t in texts.to_pylist()], pa.string())
    return pc.replace_substring_regex(texts, r"\s+", " ")


def holds_typed_numbers(column: pa.Array) -> bool:
    if isinstance(column, pa.FloatingPointArray | pa.IntegerArray):
        return True
    return bool(pa.types.is_decimal(column.type))


def _finite(column: pa.Array) -> Array:
    if not isinstance(column, pa.DoubleArray):
        column = pc.call_function("cast", [column], TO_FLOAT)
    values: Array = column.to_numpy(False)
    infinite = np.isinf(values)
    return np.where(infinite, np.nan, values) if np.count_nonzero(infinite) else values


@dataclass(frozen=True)
class Cells:
    columns: dict[str, pa.Array]
    habits: Habits
    _numbers: dict[str, tuple[Array, list[str]]] = field(default_factory=dict)  # already read

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def select(self, mask: Array) -> "Cells":
        if mask.all():
            return self
        kept = pa.RecordBatch.from_pydict(self.columns).filter(mask).columns
        return Cells(dict(zip(self.columns, kept, strict=True)), self.habits)

    def _column(self, name: str) -> pa.Array:
        column = self.columns[name]
        return column.dictionary_decode() if isinstance(column, pa.DictionaryArray) else column

    def texts(self, name: str) -> tuple[pa.Array, Array]:
        """The different texts of a column, with "" for any blank, and each row's place in them."""
        texts, places = _distinct(self._column(name))
        return pc.if_else(pc.is_in(pc.utf8_lower(texts), pa.array(BLANKS)), "", texts), places

    def keys(self, name: str, exact_case: bool = False) -> tuple[pa.Array, Array]:
        """As `texts`, in the one spelling by which a category is known."""
        texts, places = self.texts(name)
        texts = pc.replace_substring_regex(_plain(texts), r"^(-?\d+)[.,]0+$", r"\1")
        return texts if exact_case else pc.utf8_lower(texts), places

    def read_numbers(self, name: str) -> tuple[Array, list[str]]:
        """float64 with NaN for none, and the text of each cell that is something else."""
        if name not in self._numbers:
            self._numbers[name] = self._parse_numbers(name)
        return self._numbers[name]

    def _parse_numbers(self, name: str) -> tuple[Array, list[str]]:
        column, habits = self._column(name), self.habits
        if holds_typed_numbers(column):
            return _finite(column), []
        mark = MARKS.get(habits.told.decimal or "") or habits.marks.get(name)
        is_text = isinstance(column, pa.StringArray)
        if is_text and habits.mark_of(name) == ".":
            with suppress(pa.ArrowInvalid):  # most columns need none of the care below
                is_padded = len(column) and str(column[0]).startswith(" ")
                return _finite(pc.ascii_trim_whitespace(column) if is_padded else column), []

        def parse(texts: pa.Array) -> Array:
            texts = numbers.undecorated(texts)
            if found := mark or numbers.evident_mark(texts):
                habits.marks[name] = found
            elif not (found := habits.file_mark or habits.usual_mark):
                # A point alone, as in 1.234, is a decimal point unless the file shows otherwise.
                commas = texts.filter(
                    numbers.readable(texts, ",") & np.asarray(pc.match_substring(texts, ","))
                )
                if len(commas):
                    raise self._ambiguous(name, commas[0], WHICH_MARK)
            return numbers.parse(texts, found or ".")

        return self._read(column, parse)

    def read_times(self, name: str, usual_order: str | None = None) -> tuple[Array, list[str]]:
        """As `read_numbers`, in seconds since 1970."""
        column, habits = self._column(name), self.habits
        if pa.types.is_date(column.type) or pa.types.is_timestamp(column.type):
            return _finite(column.cast(pa.timestamp("ms"), safe=False).cast(pa.int64())) / 1000, []

        def parse(texts: pa.Array) -> Array:
            dates = Dates(texts)
            if order := habits.told.dates or habits.orders.get(name) or dates.evident_order():
                habits.orders[name] = order
            elif not (order := usual_order) and dates.ambiguous().any():
                example = texts.filter(dates.ambiguous())[0]
                raise self._ambiguous(name, example, "--dates day-first or --dates month-first")
            return dates.seconds(order)

        return self._read(column, parse)

    def _read(
        self, column: pa.Array, parse: Callable[[pa.Array], Array]
    ) -> tuple[Array, list[str]]:
        texts, places = _distinct(column)
        lowered = pc.utf8_lower(_plain(texts))
        values = parse(lowered)
        strays = np.isnan(values) & ~np.asarray(pc.is_in(lowered, numbers.NO_NUMBER))
        found = texts.take(places[strays[places]]).to_pylist()
        return np.where(np.isfinite(values), values, np.nan)[places], found

    def _ambiguous(self, name: str, example: pa.Scalar, remedy: str) -> UserError:
        where = f"{self.habits.file}: {example.as_py()!r} in column {name!r}"
        return UserError(f"{where} can be read in two ways: give {remedy}")

    def _only(self, kind: str, name: str, values: Array, strays: list[str]) -> Array:
        if strays:
            raise UserError(
                f"{self.habits.file}: column {name!r} holds {kind}, but also {strays[0]!r}: "
                "correct it, or train with that column in --categorical or --ignore"
            )
        return values

    def numbers(self, name: str, had_commas: bool = False) -> Array:
        """If other files had decimal commas, a lone 1.234 is not taken for granted."""
        values, column = self._only("numbers", name, *self.read_numbers(name)), self.columns[name]
        if had_commas and column.type == pa.string() and not self.habits.mark_of(name):
            doubtful = column.filter(pc.match_substring_regex(column, r"\d\.\d{3}"))
            if len(doubtful):
                raise self._ambiguous(name, doubtful[0], WHICH_MARK)
        return values

    def times(self, name: str, usual_order: str | None = None) -> Array:
        return self._only("dates", name, *self.read_times(name, usual_order))
