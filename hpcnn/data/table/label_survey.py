"""What a table's labels are, from a look at all of them."""

import re
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hpcnn.config import DataConfig
from hpcnn.data import target_fitting as fitting
from hpcnn.data.spellings import NA_CODES, is_code_among
from hpcnn.data.table import kinds
from hpcnn.data.table.cells import QUOTED_NA, Cells, holds_typed_numbers
from hpcnn.data.table.census import Census, as_dict, counts_of
from hpcnn.data.table.labels import LabelReader
from hpcnn.data.target import MOST_CLASSES, Classes, Label, Target
from hpcnn.errors import UserError
from hpcnn.kernels import Array

INTEGER = re.compile(r"-?(0|[1-9]\d{0,19})")


def are_numeric(first: Cells, names: Sequence[str], config: DataConfig, is_typed: bool) -> bool:
    """From the first cells that have a label. `is_typed` says that text is meant as text."""
    if len(names) > 1 and config.task == "classification":
        raise UserError("classification takes one --target")
    if len(names) > 1 or config.task == "regression" or config.threshold is not None:
        return True
    if config.task is None:
        return kinds.holds_numbers(names[0], [first])
    if is_typed:
        return holds_typed_numbers(first.column(names[0]))
    # Classes that are asked for are numbers only if they are written as such: 1.10 stays text.
    texts = first.texts(names[0])[0].to_pylist()
    return all(re.fullmatch(r"([+-]?\d+([.,]0{1,2})?)?", text) for text in texts)


def _is_code(text: str) -> bool:
    """Whether a whole number has more to it than its float."""
    return bool(re.fullmatch(r"0\d+", text)) or (
        bool(INTEGER.fullmatch(text) or text.isdecimal()) and abs(float(text)) >= 2**53
    )


def _exact(counts: Mapping[str, int]) -> dict[Label, int]:
    """Codes are numbers if 64 bits hold them as they are written, and else text."""
    if all(map(INTEGER.fullmatch, counts)):
        numbers: dict[Label, int] = {int(text): rows for text, rows in counts.items()}
        low, high = min(map(int, counts)), max(map(int, counts))
        if (low >= -(2**63) and high < 2**63) or (low >= 0 and high < 2**64):
            return numbers
    return dict(counts.items())


class LabelCounts(NamedTuple):
    """Of one piece of a table."""

    rows: int
    extremes: Array | None = None  # (2, targets)
    texts: pa.Table | None = None  # this and the next, if they could be classes
    numbers: dict[float, int] | None = None


def _may_be_classes(reader: LabelReader, config: DataConfig) -> bool:
    return len(reader.names) == 1 and config.task != "regression" and config.threshold is None


def count_labels(
    reader: LabelReader, config: DataConfig, found: Cells
) -> tuple[Cells, LabelCounts]:
    """With the rows that have one."""
    cells = reader.labelled(found)
    counts = LabelCounts(len(cells))
    if not reader.numeric:
        texts = replace(reader, na_labels=(*NA_CODES, QUOTED_NA)).texts(found)
        return cells, counts._replace(texts=counts_of(*texts))
    if not len(cells):
        return cells, counts
    values = reader.values(cells)
    counts = counts._replace(extremes=np.stack([values.min(0), values.max(0)]))
    if _may_be_classes(reader, config):
        distinct, rows = np.unique(values, return_counts=True)
        could_be_classes = (distinct == np.round(distinct)).all() and len(distinct) <= MOST_CLASSES
        if config.task or could_be_classes or len(distinct) <= 2:
            numbers = dict(zip(distinct.tolist(), rows.tolist(), strict=True))
            counts = counts._replace(texts=counts_of(*reader.texts(cells)), numbers=numbers)
    return cells, counts


class LabelSurvey:
    """Classes come from all rows, so that no rare one falls out."""

    def __init__(self, reader: LabelReader, config: DataConfig) -> None:
        self.reader, self._config, self.rows = reader, config, 0
        self._texts, self._numbers = Census(10 * MOST_CLASSES), Counter[float]()
        self._extremes = np.full((2, len(reader.names)), np.nan)
        self._may_be_classes = _may_be_classes(reader, config)

    def add(self, counts: LabelCounts) -> None:
        self.rows += counts.rows
        if counts.extremes is not None:
            both = np.vstack([self._extremes, counts.extremes])
            self._extremes = np.stack([np.fmin.reduce(both), np.fmax.reduce(both)])
            self._may_be_classes &= counts.numbers is not None
        if counts.texts is not None and (self._may_be_classes or not self.reader.numeric):
            self._texts.add(counts.texts)
            self._numbers.update(counts.numbers)
            self._may_be_classes &= bool(self._config.task) or len(self._numbers) <= MOST_CLASSES

    def better_reader(self) -> LabelReader | None:
        """One for which NA is a class, if the labels show that it is."""
        reader, counts = self.reader, as_dict(self._texts.commonest()[:1000])
        if reader.numeric or "na" in map(str.lower, reader.missing):
            return None
        if QUOTED_NA in counts:  # a file that quotes the class may write NA for a gap too
            gaps = ["NA"] * ("NA" in counts)
            return replace(reader, na_labels=[QUOTED_NA], missing=(*reader.missing, *gaps))
        codes = [na for na in NA_CODES if na in counts and is_code_among(na, counts)]
        return replace(reader, na_labels=codes) if codes else None

    def _text_counts(self) -> dict[str, int]:
        gaps = {"", QUOTED_NA, *NA_CODES} - set(self.reader.na_labels)
        counts = as_dict(self._texts.commonest())
        return {"NA" if t == QUOTED_NA else t: n for t, n in counts.items() if t not in gaps}

    def _numeric_classes(self) -> dict[Label, int] | None:
        """The rows of each class, or None if the numbers are measurements."""
        distinct, name = np.array(sorted(self._numbers)), self.reader.names[0]
        is_asked = self._config.task == "classification"
        is_repeated = fitting.are_repeated_integers(distinct, self.rows)
        if not (self._may_be_classes and (is_asked or is_repeated or len(distinct) <= 2)):
            return None
        texts = self._text_counts()
        has_codes = any(map(_is_code, texts))
        if not is_asked and len(distinct) > fitting.FEW_CLASSES:
            if (
                fitting.counts_up(distinct)
                or any(map(kinds.is_beyond_floats, texts))
                or (has_codes and distinct[-1] < 2**53)
            ):
                raise UserError(
                    f"{name} holds {len(distinct):,} whole numbers from {distinct[0]:.0f} to "
                    f"{distinct[-1]:.0f}, which could be amounts or classes: give --task "
                    "regression or --task classification"
                )
            return None
        if not (is_asked or fitting.are_class_numbers(distinct, self.rows)):
            return None
        if has_codes:
            return _exact(texts)
        return {int(n) if n.is_integer() else n: rows for n, rows in self._numbers.items()}

    def _classes(self, counts: Mapping[Label, int]) -> Classes:
        classes = fitting.fit_classes(self.reader.names[0], counts, self._config)
        return replace(classes, missing=self.reader.missing)

    def fit(self, sample: Sequence[Cells], training: Iterator[Array]) -> Target:
        """`training` has the values of numeric labels. It is read to its end."""
        reader, config, names = self.reader, self._config, list(self.reader.names)
        if reader.numeric:
            seen = np.vstack([*map(reader.values, sample), self._extremes])
            asked, counts = fitting.yes_or_no(names, config), self._numeric_classes()
            fitting.check_sentinels(names, seen, config, are_classes=bool(counts))
            if not (target := self._classes(counts) if counts else asked):
                return fitting.fit_values(names, seen, training, config)
        else:
            target = self._classes(dict(self._text_counts().items()))
        deque(training, maxlen=0)
        return target
