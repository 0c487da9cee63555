"""Some rows of a table, whose columns can be read as keys, numbers or times."""

import unicodedata
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hpcnn.config import SpellingConfig
from hpcnn.data.gaps import gap_numbers, with_gaps
from hpcnn.data.spellings import TRUTHS
from hpcnn.data.table import durations, numbers
from hpcnn.data.table.dates import Dates
from hpcnn.errors import UserError
from hpcnn.kernels import Array

BLANKS = ("", "?", "na", "n/a", "<na>", "nan", "null", "#n/a", "\\n")
QUOTED_NA = '"NA"'  # how a reader passes on a label NA that its source marks as text
MARKS = {"point": ".", "comma": ","}
WHICH_MARK = "--decimal comma or --decimal point"
EVIDENCE_CELLS = 50_000
TO_FLOAT = pc.CastOptions.unsafe(pa.float64())


@dataclass
class Notation:
    """How one file writes numbers and dates. A column's own evidence beats the file's."""

    file: str
    told: SpellingConfig
    usual_mark: str | None = "."  # None: a separator that suggests neither
    file_mark: str | None = None
    is_studied: bool = False
    marks: dict[str, str] = field(default_factory=dict)
    orders: dict[str, str] = field(default_factory=dict)

    def mark_of(self, name: str) -> str | None:
        own = MARKS.get(self.told.decimal or "") or self.marks.get(name)
        return own or self.file_mark or self.usual_mark

    def copy(self) -> "Notation":
        return replace(self, marks=dict(self.marks), orders=dict(self.orders))

    def allows(self, later: "Notation") -> bool:
        """Whether later rows, which were read knowing less than this, were still read right."""
        file_marks = {each.file_mark or each.usual_mark for each in (self, later)}
        return (
            (len(file_marks) == 1 or not self.is_studied)
            and all(later.mark_of(name) == mark for name, mark in self.marks.items())
            and self.orders.items() <= later.orders.items()
        )

    def learn(self, later: "Notation") -> None:
        if later is self:
            return
        self.marks, self.orders = later.marks | self.marks, later.orders | self.orders
        if not self.is_studied:
            self.file_mark, self.is_studied = later.file_mark, later.is_studied

    def study(self, columns: list[pa.Array]) -> None:
        """The file's mark is that of its first rows."""
        self.is_studied = True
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
    notation: Notation
    missing: Sequence[str] = ()  # the values that --missing names
    _read_already: dict[object, tuple[Array, list[str]]] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def select(self, mask: Array) -> "Cells":
        if mask.all():
            return self
        kept = pa.RecordBatch.from_pydict(self.columns).filter(mask).columns
        return replace(self, columns=dict(zip(self.columns, kept, strict=True)))

    def only(self, names: Sequence[str]) -> "Cells":
        return replace(self, columns={name: self.columns[name] for name in names})

    def with_gaps(self, missing: Sequence[str]) -> "Cells":
        return self if tuple(missing) == tuple(self.missing) else replace(self, missing=missing)

    def with_durations_as_ticks(self) -> "Cells":
        timed = {n: c for n, c in self.columns.items() if isinstance(c, pa.DurationArray)}
        ticks = {name: column.cast(pa.int64()) for name, column in timed.items()}
        return replace(self, columns=self.columns | ticks) if ticks else self

    def column(self, name: str) -> pa.Array:
        """Without any dictionary, and null where --missing names its text."""
        column = self.columns[name]
        column = column.dictionary_decode() if isinstance(column, pa.DictionaryArray) else column
        if not (self.missing and isinstance(column, pa.StringArray)):
            return column
        lowered = pc.utf8_lower(pc.utf8_trim_whitespace(column))
        is_gap = pc.is_in(lowered, pc.utf8_lower(pa.array(self.missing)))
        return pc.if_else(is_gap, None, column)

    def texts(self, name: str, kept: Sequence[str] = ()) -> tuple[pa.Array, Array]:
        """The different texts of a column, and each row's place in them.

        A gap is "", unless `kept` has its spelling.
        """
        texts, places = _distinct(self.column(name))
        is_gap = np.array(pc.is_in(pc.utf8_lower(texts), pa.array([*BLANKS, QUOTED_NA.lower()])))
        if kept:
            is_gap &= ~np.asarray(pc.is_in(texts, pa.array(kept)))
        if self.missing:
            is_gap |= np.isin(numbers.parse(texts, "."), gap_numbers(self.missing))
        return pc.if_else(is_gap, "", texts), places

    def keys(
        self, name: str, exact_case: bool = False, kept: Sequence[str] = ()
    ) -> tuple[pa.Array, Array]:
        """As `texts`, in the one spelling by which a category is known."""
        texts, places = self.texts(name, kept)
        texts = pc.replace_substring_regex(_plain(texts), r"^(-?\d+)[.,]0+$", r"\1")
        return texts if exact_case else pc.utf8_lower(texts), places

    def read_numbers(self, name: str, is_flag: bool = False) -> tuple[Array, list[str]]:
        """float64 with NaN for none, and the text of each cell that is something else.

        A flag may also be spelt in words, such as True and False.
        """
        if name not in self._read_already:
            values, strays = self._parse_numbers(name)
            self._read_already[name] = with_gaps(values, self.missing), strays
        values, strays = self._read_already[name]
        if not (is_flag and strays):
            return values, strays
        texts, places = self.keys(name)
        truths = np.array([TRUTHS.get(text, np.nan) for text in texts.to_pylist()], float)
        return np.fmax(values, truths[places]), [s for s in strays if s.lower() not in TRUTHS]

    def _parse_numbers(self, name: str) -> tuple[Array, list[str]]:
        column, notation = self.column(name), self.notation
        if holds_typed_numbers(column):
            return _finite(column), []
        if isinstance(column, pa.DurationArray):
            return durations.in_seconds(column), []
        mark = MARKS.get(notation.told.decimal or "") or notation.marks.get(name)
        is_text = isinstance(column, pa.StringArray)
        if is_text and notation.mark_of(name) == ".":
            with suppress(pa.ArrowInvalid):  # most columns need none of the care below
                is_padded = len(column) and str(column[0]).startswith(" ")
                return _finite(pc.ascii_trim_whitespace(column) if is_padded else column), []

        def parse(cells: pa.Array) -> Array:
            texts = numbers.undecorated(cells)
            if found := mark or numbers.evident_mark(texts):
                notation.marks[name] = found
            elif not (found := notation.file_mark or notation.usual_mark):
                # A point alone, as in 1.234, is a decimal point unless the file shows otherwise.
                commas = texts.filter(
                    numbers.readable(texts, ",") & np.asarray(pc.match_substring(texts, ","))
                )
                if len(commas):
                    raise self._ambiguous(name, commas[0], WHICH_MARK)
            return np.asarray(np.fmax(numbers.parse(texts, found or "."), durations.parse(cells)))

        return self._read(column, parse)

    def read_times(self, name: str, usual_order: str | None = None) -> tuple[Array, list[str]]:
        """As `read_numbers`, in seconds since 1970."""
        if (name, usual_order) not in self._read_already:
            self._read_already[name, usual_order] = self._parse_times(name, usual_order)
        return self._read_already[name, usual_order]

    def _parse_times(self, name: str, usual_order: str | None) -> tuple[Array, list[str]]:
        column, notation = self.column(name), self.notation
        if pa.types.is_date(column.type) or pa.types.is_timestamp(column.type):
            return _finite(column.cast(pa.timestamp("ms"), safe=False).cast(pa.int64())) / 1000, []

        def parse(texts: pa.Array) -> Array:
            dates = Dates(texts)
            if order := notation.told.dates or notation.orders.get(name) or dates.evident_order():
                notation.orders[name] = order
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
        strays &= np.asarray(pc.not_equal(texts, QUOTED_NA))
        found = texts.take(places[strays[places]]).to_pylist()
        return np.where(np.isfinite(values), values, np.nan)[places], found

    def _ambiguous(self, name: str, example: pa.Scalar, remedy: str) -> UserError:
        where = f"{self.notation.file}: {example.as_py()!r} in column {name!r}"
        return UserError(f"{where} can be read in two ways: give {remedy}")

    def _only(self, kind: str, name: str, values: Array, strays: list[str]) -> Array:
        if strays:
            raise UserError(
                f"{self.notation.file}: column {name!r} holds {kind}, but also {strays[0]!r}: "
                "correct it, or train with it in --missing, "
                "or with that column in --categorical or --ignore"
            )
        return values

    def numbers(self, name: str, had_commas: bool = False, is_flag: bool = False) -> Array:
        """If other files had decimal commas, a lone 1.234 is not taken for granted."""
        values = self._only("numbers", name, *self.read_numbers(name, is_flag))
        column = self.columns[name]
        if had_commas and column.type == pa.string() and not self.notation.mark_of(name):
            doubtful = column.filter(pc.match_substring_regex(column, r"\d\.\d{3}"))
            if len(doubtful):
                raise self._ambiguous(name, doubtful[0], WHICH_MARK)
        return values

    def times(self, name: str, usual_order: str | None = None) -> Array:
        return self._only("dates", name, *self.read_times(name, usual_order))
