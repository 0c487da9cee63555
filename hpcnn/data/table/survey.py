"""The two passes over a table that decide its encoding: one to count and sample, one to fit."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice

import numpy as np

from hpcnn.config import DataConfig
from hpcnn.data.encoding import Encoding
from hpcnn.data.table import fitting, labels
from hpcnn.data.table.cells import Cells
from hpcnn.data.table.columns import Category, Number, TableFeatures
from hpcnn.data.table.frames import Frame
from hpcnn.data.table.reader import Table
from hpcnn.data.table.roles import Roles
from hpcnn.errors import UserError
from hpcnn.kernels import Array

SAMPLE_ROWS, SAMPLE_CELLS = 100_000, 4_000_000


class Sample:
    """Rows from all over a stream, with their places. Only as the stream grows are some dropped."""

    def __init__(self, most_rows: int) -> None:
        self._most, self._share, self.seen = most_rows, 1.0, 0
        self.parts: list[tuple[Cells, Array]] = []

    def _thinned(self, cells: Cells, places: Array) -> tuple[Cells, Array]:
        kept = places * 0.6180339887498949 % 1 < self._share  # even, and in step with no cycle
        return cells.select(kept), places[kept]

    def add(self, cells: Cells) -> None:
        self.parts.append(self._thinned(cells, np.arange(self.seen, self.seen + len(cells))))
        self.seen += len(cells)
        while self.seen * self._share > self._most:
            self._share /= 2
            self.parts = [self._thinned(*part) for part in self.parts]


class Survey:
    def __init__(self, table: Table, config: DataConfig) -> None:
        self._table, self._config = table, config
        roles = self.roles = Roles.of(table.names, config)
        targets, is_typed = roles.targets, isinstance(table.parts[0], Frame)
        stream = table.read(list(dict.fromkeys(targets + roles.inputs + roles.weight)))
        first = list(islice((c for c in stream if labels.present(c, targets, False).any()), 1))
        self._numeric = config.threshold is not None or any(
            labels.are_numeric(cells, targets, config.task, is_typed) for cells in first
        )
        self._sample = Sample(max(min(SAMPLE_ROWS, SAMPLE_CELLS // len(table.names)), 2000))
        self._labels = labels.census(targets[0], self._numeric)
        for cells in self._labelled(chain(first, stream)):
            self._sample.add(cells)
            self._labels.add(cells)
        self.rows = self._sample.seen
        if not self.rows:
            raise UserError(f"no row has a value in {', '.join(targets)}")

    def _labelled(self, stream: Iterable[Cells]) -> Iterator[Cells]:
        return (c.select(labels.present(c, self.roles.targets, self._numeric)) for c in stream)

    def _counting(self, censuses: dict[str, fitting.Census], training: Array) -> Iterator[Cells]:
        """The training rows, whose categories are counted as they pass."""
        for labelled in self._labelled(self._table.read([*self.roles.targets, *censuses])):
            cells, training = labelled.select(training[: len(labelled)]), training[len(labelled) :]
            for census in censuses.values():
                census.add(cells)
            yield cells

    def fit(self, training: Array) -> Encoding:
        config, roles, sample = self._config, self.roles, [cells for cells, _ in self._sample.parts]
        kept = np.concatenate([training[places] for _, places in self._sample.parts])
        kinds = {
            n: "category" if n in roles.categorical else fitting.kind_of(n, sample)
            for n in roles.inputs
        }
        censuses = {n: fitting.census_of(n, config) for n in kinds if kinds[n] == "category"}
        counting = self._counting(censuses, training)
        target = labels.fit(roles.targets, self._numeric, config, self._labels, counting)
        embeds_all = config.embed == "all"
        sharing_ramps = 1 if embeds_all else len(kinds) - len(censuses)
        steps = fitting.Steps(fitting.ramp_count(int(training.sum()), sharing_ramps), embeds_all)

        def fit_column(name: str) -> Number | Category | str:
            if name in censuses:
                return fitting.fit_category(
                    name, censuses.pop(name), name in roles.categorical, config
                )
            fit = fitting.fit_number if kinds[name] == "number" else fitting.fit_time
            return fit(name, sample, kept, steps)

        return Encoding(self._features({name: fit_column(name) for name in kinds}), target)

    def _features(self, columns: dict[str, Number | Category | str]) -> TableFeatures:
        features = TableFeatures(
            self._table.names,
            [column for column in columns.values() if isinstance(column, Number)],
            [column for column in columns.values() if isinstance(column, Category)],
            [(n, why) for n, why in (self.roles.unused | columns).items() if isinstance(why, str)],
        )
        if sum(features.vocabularies) >= 2**31:
            raise UserError("the embedding table would pass 2^31 rows: lower --hash-buckets")
        if not features.names:
            raise UserError(f"no column is left to learn from. {' '.join(features.describe())}")
        return features
