"""The passes over a table that decide its encoding: one to count and sample, and one to fit."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import mmh3
import numpy as np
import pyarrow as pa

from hpcnn.config import DataConfig
from hpcnn.data.encoding import Encoding
from hpcnn.data.spellings import NA_CODES
from hpcnn.data.table import fitting, kinds
from hpcnn.data.table.categories import fit_category
from hpcnn.data.table.cells import Cells, Notation
from hpcnn.data.table.census import Census, counts_of
from hpcnn.data.table.columns import Category, Number, TableFeatures
from hpcnn.data.table.frames import Frame
from hpcnn.data.table.label_survey import LabelCounts, LabelSurvey, are_numeric, count_labels
from hpcnn.data.table.labels import LabelReader
from hpcnn.data.table.pieces import Piece
from hpcnn.data.table.reader import Table
from hpcnn.data.table.roles import Roles
from hpcnn.data.table.sample import (
    ColumnSample,
    Drawn,
    Sample,
    draw,
    rare_rows,
    usual_values,
    with_rare_rows,
)
from hpcnn.data.target import Classes, Target
from hpcnn.data.workers import ALONE
from hpcnn.errors import UserError
from hpcnn.kernels import Array

SAMPLE_ROWS, SAMPLE_CELLS = 100_000, 4_000_000


def _count_piece(
    reader: LabelReader, config: DataConfig, most_rows: int, found: Cells, note: tuple[int, int]
) -> tuple[int, LabelCounts, Drawn]:
    number, earlier_rows = note
    cells, counts = count_labels(reader, config, found.with_gaps(config.missing))
    return number, counts, draw(cells, number, earlier_rows, most_rows)


def _on_training_rows(
    work: Callable[[Cells], Any],
    reader: LabelReader,
    missing: Sequence[str],
    found: Cells,
    training: Array,
) -> Any:
    return work(reader.labelled(found.with_gaps(missing)).select(training))


def _measure(
    categories: list[str], reader: LabelReader, cells: Cells
) -> tuple[list[pa.Table], Array]:
    """The counts of each column's categories, and the values of any numeric labels."""
    counts = [counts_of(*cells.keys(name, True, NA_CODES)) for name in categories]
    return counts, reader.values(cells) if reader.numeric else np.empty(0)


def _hashes(name: str, cells: Cells) -> Array:
    keys, places = cells.keys(name, kept=NA_CODES)
    hashes = [mmh3.hash64(key)[0] if key else 0 for key in keys.to_pylist()]
    return np.asarray(np.array(hashes, np.int64)[places])


def _times(name: str, are_dates: bool, cells: Cells) -> Array:
    return cells.times(name) if are_dates else cells.numbers(name)


def _kind_of(
    roles: Roles, names: list[str], rows: int, column: tuple[str, Sequence[Cells]]
) -> tuple[str, list[Notation]]:
    """With what its sample has shown of each file's notation."""
    name, sample = column
    if name in roles.categorical or name in roles.numeric:
        return "number" if name in roles.numeric else "category", []
    kind = kinds.kind_of(name, sample)
    if kind == "number" and len(roles.inputs) > 1 and kinds.is_row_index(name, names, sample, rows):
        kind = "row index"
    return kind, [cells.notation for cells in sample]


class Survey:
    def __init__(self, table: Table, config: DataConfig, given: Target | None) -> None:
        """`given` is the target of a model that is trained further."""
        self._table, self._config = table, config
        self.roles = Roles.of(table.names, config)
        self._count(replace(LabelReader.of(given), names=self.roles.targets) if given else None)
        if not given and (reader := self._labels.better_reader()):
            self._count(reader)
        self.rows = self._sample.seen
        if not self.rows:
            raise UserError(f"no row has a value in {', '.join(self.roles.targets)}")

    def _pieces(self, names: Sequence[str]) -> Iterator[Piece]:
        targets = self.roles.targets
        return self._table.pieces(list(dict.fromkeys([*targets, *names])), labels=targets)

    def _label_reader(self, first: list[Cells]) -> LabelReader:
        """From the first cells that have a label, if any do."""
        targets, config, roles = self.roles.targets, self._config, self.roles
        is_declared = any(kinds.is_declared_category(c.columns[targets[0]]) for c in first)
        if not config.task and len(targets) == 1 and config.threshold is None:
            if targets[0] in roles.numeric:
                self._config = replace(config, task="regression")
            elif is_declared or targets[0] in roles.categorical:
                self._config = replace(config, task="classification")
        is_typed = isinstance(self._table.parts[0], Frame)
        numeric = any(are_numeric(cells, targets, self._config, is_typed) for cells in first)
        return LabelReader(targets, numeric, config.missing)

    def _first_labelled(self, names: Sequence[str]) -> list[Cells]:
        """The first piece that has a label, if any does."""
        missing = self._config.missing
        any_text = LabelReader(self.roles.targets, False, missing)
        stream = (cells.with_gaps(missing) for p in self._pieces(names) if (cells := p.cells()))
        return list(islice((cells for cells in stream if any_text.present(cells).any()), 1))

    def _count(self, reader: LabelReader | None) -> None:
        table, roles = self._table, self.roles
        names = roles.inputs + roles.weight + roles.time
        reader = reader or self._label_reader(self._first_labelled(names))
        most_rows = max(min(SAMPLE_ROWS, SAMPLE_CELLS // len(table.names)), 2000)
        self._sample = sample = Sample(most_rows)
        self._labels = LabelSurvey(reader, self._config)
        self._rows_of: dict[int, slice] = {}  # each piece, among all that have a label
        work = partial(_count_piece, reader, self._config, most_rows)
        results = table.map(work, self._pieces(names), lambda number: (number, sample.seen))
        for number, counts, drawn in results:
            self._labels.add(counts)
            self._rows_of[number] = slice(sample.seen, sample.seen + counts.rows)
            if counts.rows:
                sample.add(drawn._replace(cells=table.adopted(drawn.cells)), counts.rows)

    def _over_training_rows(
        self, work: Callable[[Cells], Any], names: Sequence[str], training: Array
    ) -> Iterator[Any]:
        return self._table.map(
            partial(_on_training_rows, work, self._labels.reader, self._config.missing),
            self._pieces(names),
            lambda number: training[self._rows_of.get(number, slice(0))],
        )

    def _of_every_row(self, name: str, work: Callable[[Cells], Array]) -> Array:
        return np.concatenate(
            list(self._over_training_rows(work, [name], np.ones(self.rows, bool)))
        )

    def groups(self) -> Array:
        (name,) = self.roles.group
        return self._of_every_row(name, partial(_hashes, name))

    def times(self) -> Array:
        (name,), sample = (
            self.roles.time,
            self._sample.of(self.roles.time, np.ones(self.rows, bool)),
        )
        are_dates = not kinds.holds_numbers(name, sample[name].parts)
        if are_dates and not kinds.holds_times(name, sample[name].parts):
            raise UserError(f"--split-time needs dates or numbers, and column {name!r} has neither")
        self._kinds(sample)  # which learns how each file writes them
        return self._of_every_row(name, partial(_times, name, are_dates))

    def _counting(self, censuses: dict[str, Census], training: Array) -> Iterator[Array]:
        """The training rows' numeric labels. Their categories are counted as they pass."""
        work = partial(_measure, list(censuses), self._labels.reader)
        for counted, values in self._over_training_rows(work, list(censuses), training):
            for census, counts in zip(censuses.values(), counted, strict=True):
                census.add(counts)
            yield values

    def _kinds(self, samples: dict[str, ColumnSample]) -> dict[str, str]:
        table, found = self._table, {}
        workers = table.workers if len(self._rows_of) > 1 else ALONE
        work = partial(_kind_of, self.roles, table.names, self.rows)
        columns = ((name, sample.parts) for name, sample in samples.items())
        for name, (kind, learnt) in zip(samples, workers.map(work, columns), strict=True):
            found[name] = kind
            for notation in learnt:
                table.notations[notation.file].learn(notation)
        return found

    def _check_for_leak(self, target: Target, numbers: list[str]) -> None:
        """In a table that is sorted by class, a count of the rows gives the class away."""
        if not isinstance(target, Classes) or self.rows < max(100, 10 * target.width):
            return
        parts, reader = self._sample.cells, LabelReader.of(target)
        y = np.concatenate([reader.encode(cells, target) for cells in parts])
        if len(self.roles.inputs) == 1 or np.count_nonzero(np.diff(y)) >= target.width:
            return
        for name in numbers:
            if name not in self.roles.numeric and kinds.counts_rows(name, parts, self.rows):
                raise UserError(
                    f"column {name!r} counts the rows, which are sorted by {target.names[0]}: "
                    f"give --ignore {name!r} if it is a row number, or else --numeric {name!r}"
                )

    def fit(self, training: Array) -> Encoding:
        config, roles = self._config, self.roles
        samples = self._sample.of(roles.inputs, training)
        if not self._sample.is_whole and (usual := usual_values(samples)):
            pieces = self._over_training_rows(partial(rare_rows, usual), list(usual), training)
            rare = ((n, self._table.adopted(c)) for piece in pieces for n, c in piece.items())
            samples = with_rare_rows(samples, rare)
        found = self._kinds(samples)
        counted = (name for name, kind in found.items() if kind in ("category", "code"))
        censuses = {name: Census(config.hash_buckets + 1) for name in counted}
        target = self._labels.fit(self._sample.cells, self._counting(censuses, training))
        self._check_for_leak(target, [name for name, kind in found.items() if kind == "number"])
        embeds_all = config.embed == "all"
        sharing_ramps = 1 if embeds_all else len(found) - len(censuses)
        ramps = fitting.ramp_count(int(training.sum()), sharing_ramps, config.ramps)
        steps = fitting.Steps(ramps, embeds_all)

        def fit_column(name: str, kind: str) -> Number | Category | str:
            if name in censuses:
                counts, asked_for = censuses.pop(name).commonest(), name in roles.categorical
                return fit_category(name, counts, kind == "code", asked_for, config)
            # Ramps would learn each stretch of the past by heart, which says nothing of the future.
            is_past = roles.time and (kind == "time" or name in roles.time)
            own = steps._replace(parts=0) if is_past else steps
            if kind == "time":
                return fitting.fit_time(name, *samples[name], own, isinstance(target, Classes))
            return fitting.fit_number(name, *samples[name], own) if kind == "number" else kind

        return Encoding(self._features({n: fit_column(n, k) for n, k in found.items()}), target)

    def _features(self, columns: dict[str, Number | Category | str]) -> TableFeatures:
        features = TableFeatures(
            self._table.names,
            [column for column in columns.values() if isinstance(column, Number)],
            [column for column in columns.values() if isinstance(column, Category)],
            [(n, why) for n, why in (self.roles.unused | columns).items() if isinstance(why, str)],
            self._config.missing,
            durations_in_seconds=True,
        )
        if sum(features.vocabularies) >= 2**31:
            raise UserError("the embedding table would pass 2^31 rows: lower --hash-buckets")
        if not features.names:
            raise UserError(f"no column is left to learn from. {' '.join(features.describe())}")
        return features
