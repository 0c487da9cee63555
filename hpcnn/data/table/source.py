"""A table as a source of examples. Training reads it three times: to count, to fit, to encode."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice

import numpy as np

from hpcnn.config import DataConfig
from hpcnn.data.encoding import Encoding
from hpcnn.data.rows import Rows
from hpcnn.data.source import Kept
from hpcnn.data.table import fitting, labels
from hpcnn.data.table.cells import Cells
from hpcnn.data.table.columns import Category, Number, TableFeatures
from hpcnn.data.table.frames import Frame
from hpcnn.data.table.names import choose, find
from hpcnn.data.table.reader import Table, own_names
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


def _features_and_layouts(encoding: Encoding) -> tuple[TableFeatures, list[list[str]]]:
    """A file with no header has the training columns in order, with the targets or without."""
    features = encoding.features
    if not isinstance(features, TableFeatures):
        raise UserError("this model was trained on arrays, and cannot read a table")
    return features, [
        features.layout,
        [n for n in features.layout if n not in encoding.target.names],
    ]


class TableSource:
    def __init__(self, table: Table) -> None:
        self.table = table
        self._roles = Roles([], [], [], [], [])  # until `count`, which only training calls
        self.unlabelled = 0

    def _labelled(
        self, stream: Iterable[Cells], targets: Sequence[str], numeric: bool
    ) -> Iterator[Cells]:
        self.unlabelled = 0
        for cells in stream:
            present = labels.present(cells, targets, numeric)
            self.unlabelled += int((~present).sum())
            yield cells.select(present)

    def count(self, config: DataConfig) -> int:
        roles = self._roles = Roles.of(self.table.names, config)
        targets = roles.targets
        stream = self.table.read(list(dict.fromkeys(targets + roles.inputs + roles.weight)))
        first = list(islice((c for c in stream if labels.present(c, targets, False).any()), 1))
        self._numeric = config.threshold is not None or any(
            labels.are_numeric(cells, targets, config.task, isinstance(self.table.parts[0], Frame))
            for cells in first
        )
        self._sample = Sample(max(min(SAMPLE_ROWS, SAMPLE_CELLS // len(self.table.names)), 2000))
        self._labels = labels.census(targets[0], self._numeric)
        for cells in self._labelled(chain(first, stream), targets, self._numeric):
            self._sample.add(cells)
            self._labels.add(cells)
        if not self._sample.seen:
            raise UserError(f"no row has a value in {', '.join(self._roles.targets)}")
        return self._sample.seen

    def _training(self, names: Sequence[str], training: Array) -> Iterator[Cells]:
        start = 0
        stream = self.table.read([*self._roles.targets, *names])
        for cells in self._labelled(stream, self._roles.targets, self._numeric):
            yield cells.select(training[start : start + len(cells)])
            start += len(cells)

    def fit(self, config: DataConfig, training: Array) -> Encoding:
        sample = [cells for cells, _ in self._sample.parts]
        kept = np.concatenate([training[places] for _, places in self._sample.parts])
        kinds = {
            n: "category" if n in self._roles.categorical else fitting.kind_of(n, sample)
            for n in self._roles.inputs
        }
        censuses = {
            name: fitting.Census(
                partial(Cells.keys, name=name, exact_case=fitting.is_case_exact(name)),
                config.hash_buckets + 1,
            )
            for name, kind in kinds.items()
            if kind == "category"
        }

        def counting() -> Iterator[Cells]:
            for cells in self._training(list(censuses), training):
                for census in censuses.values():
                    census.add(cells)
                yield cells

        target = labels.fit(self._roles.targets, self._numeric, config, self._labels, counting())
        embeds_all, rows = config.embed == "all", int(training.sum())
        steps = fitting.Steps(
            fitting.ramp_count(rows, 1 if embeds_all else len(kinds) - len(censuses)), embeds_all
        )

        def fit_column(name: str) -> Number | Category | str:
            if name in censuses:
                return fitting.fit_category(
                    name, censuses.pop(name), name in self._roles.categorical, config
                )
            fit = fitting.fit_number if kinds[name] == "number" else fitting.fit_time
            return fit(name, sample, kept, steps)

        columns = {name: fit_column(name) for name in kinds}
        features = TableFeatures(
            self.table.names,
            [column for column in columns.values() if isinstance(column, Number)],
            [column for column in columns.values() if isinstance(column, Category)],
            [
                (name, why)
                for name, why in (self._roles.unused | columns).items()
                if isinstance(why, str)
            ],
        )
        if sum(features.vocabularies) >= 2**31:
            raise UserError("the embedding table would pass 2^31 rows: lower --hash-buckets")
        if not features.names:
            raise UserError(f"no column is left to learn from. {' '.join(features.describe())}")
        return Encoding(features, target)

    def unlabelled_chunks(
        self, encoding: Encoding, keep: Sequence[str] = ()
    ) -> Iterator[tuple[Rows, Kept]]:
        features, layouts = _features_and_layouts(encoding)
        own = self.table.names
        names = (
            own
            if self.table.parts[0].has_header
            else next((n for n in layouts if len(n) == len(own)), own)
        )
        kept = {name: find(name, features.names) or name for name in choose("--keep", keep, names)}
        for cells in self.table.read(
            list(dict.fromkeys([*features.names, *kept.values()])), layouts
        ):
            yield (
                features.encode_cells(cells),
                {name: cells.columns[read] for name, read in kept.items()},
            )

    def chunks(self, encoding: Encoding) -> Iterator[Rows]:
        (features, layouts), target = _features_and_layouts(encoding), encoding.target
        if self._roles.targets:
            uses = target.names, features.names, [number.name for number in features.numbers]
            self._roles.check_against(*(own_names(self.table.parts[0], u, layouts) for u in uses))
        stream = self.table.read([*target.names, *features.names, *self._roles.weight], layouts)
        for cells in self._labelled(stream, target.names, labels.is_numeric(target)):
            rows = features.encode_cells(cells)
            yield rows._replace(y=labels.encode(cells, target), weights=self._weights(cells))

    def _weights(self, cells: Cells) -> Array | None:
        if not self._roles.weight:
            return None
        weights = cells.numbers(name := self._roles.weight[0])
        if not (weights >= 0).all():
            raise UserError(
                f"{cells.habits.file}: each weight in {name!r} must be a number from 0 up"
            )
        return weights.astype(np.float32)
