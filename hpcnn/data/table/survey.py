"""The passes over a table that decide its encoding: one to count and sample, and one to fit."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from hpcnn.config import DataConfig
from hpcnn.data.encoding import Encoding
from hpcnn.data.spellings import NA_CODES
from hpcnn.data.table import fitting, kinds
from hpcnn.data.table.categories import fit_category
from hpcnn.data.table.cells import Cells
from hpcnn.data.table.census import Census
from hpcnn.data.table.columns import Category, Number, TableFeatures
from hpcnn.data.table.frames import Frame
from hpcnn.data.table.label_survey import LabelSurvey, are_numeric
from hpcnn.data.table.labels import LabelReader
from hpcnn.data.table.reader import Table
from hpcnn.data.table.roles import Roles
from hpcnn.data.table.sample import ColumnSample, Sample, with_rare_values
from hpcnn.data.target import Classes, Target
from hpcnn.errors import UserError
from hpcnn.kernels import Array

SAMPLE_ROWS, SAMPLE_CELLS = 100_000, 4_000_000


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

    def _read(self, names: Sequence[str]) -> Iterator[Cells]:
        targets = self.roles.targets
        stream = self._table.read(list(dict.fromkeys([*targets, *names])), labels=targets)
        return (cells.with_gaps(self._config.missing) for cells in stream)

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

    def _count(self, reader: LabelReader | None) -> None:
        stream, first = self._read(self.roles.inputs + self.roles.weight), list[Cells]()
        if not reader:
            any_text = LabelReader(self.roles.targets, False, self._config.missing)
            skipped = list[Cells]()
            for cells in stream:
                if any_text.present(cells).any():
                    first = [cells]
                    break
                skipped.append(cells.only(any_text.names))
            reader, first = self._label_reader(first), skipped + first
        self._sample = Sample(max(min(SAMPLE_ROWS, SAMPLE_CELLS // len(self._table.names)), 2000))
        self._labels = LabelSurvey(reader, self._config)
        for cells in chain(first, stream):
            if len(labelled := self._labels.add(cells)):
                self._sample.add(labelled)

    def _training_rows(self, names: Sequence[str], training: Array) -> Iterator[Cells]:
        for labelled in map(self._labels.reader.labelled, self._read(names)):
            yield labelled.select(training[: len(labelled)])
            training = training[len(labelled) :]

    def _counting(self, censuses: dict[str, Census], training: Array) -> Iterator[Cells]:
        """The training rows, whose categories are counted as they pass."""
        for cells in self._training_rows(list(censuses), training):
            for name, census in censuses.items():
                census.add(*cells.keys(name, True, NA_CODES))
            yield cells

    def _kind_of(self, name: str, sample: ColumnSample) -> str:
        roles, names = self.roles, self._table.names
        if name in roles.categorical or name in roles.numeric:
            return "number" if name in roles.numeric else "category"
        kind = kinds.kind_of(name, sample.parts)
        may_be_index = kind == "number" and len(roles.inputs) > 1
        is_index = may_be_index and kinds.is_row_index(name, names, sample.parts, self.rows)
        return "row index" if is_index else kind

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
        samples = dict.fromkeys(roles.inputs, self._sample.of(training))
        if not self._sample.is_whole:
            samples |= with_rare_values(samples, lambda n: self._training_rows(n, training))
        found = {name: self._kind_of(name, sample) for name, sample in samples.items()}
        counted = (name for name, kind in found.items() if kind in ("category", "code"))
        censuses = {name: Census(config.hash_buckets + 1) for name in counted}
        target = self._labels.fit(self._sample.cells, self._counting(censuses, training))
        self._check_for_leak(target, [name for name, kind in found.items() if kind == "number"])
        embeds_all = config.embed == "all"
        sharing_ramps = 1 if embeds_all else len(found) - len(censuses)
        steps = fitting.Steps(fitting.ramp_count(int(training.sum()), sharing_ramps), embeds_all)

        def fit_column(name: str, kind: str) -> Number | Category | str:
            if name in censuses:
                counts, asked_for = censuses.pop(name).commonest(), name in roles.categorical
                return fit_category(name, counts, kind == "code", asked_for, config)
            fit = {"number": fitting.fit_number, "time": fitting.fit_time}.get(kind)
            return fit(name, *samples[name], steps) if fit else kind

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
