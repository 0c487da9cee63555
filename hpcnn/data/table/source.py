"""A table as a source of examples."""

from collections.abc import Iterator, Sequence

import numpy as np

from hpcnn.config import DataConfig
from hpcnn.data.encoding import Encoding
from hpcnn.data.rows import Rows
from hpcnn.data.source import Kept
from hpcnn.data.table import labels
from hpcnn.data.table.cells import Cells
from hpcnn.data.table.columns import TableFeatures
from hpcnn.data.table.names import choose, find
from hpcnn.data.table.reader import Table, own_names
from hpcnn.data.table.survey import Survey
from hpcnn.errors import UserError
from hpcnn.kernels import Array


def _features_and_layouts(encoding: Encoding) -> tuple[TableFeatures, list[list[str]]]:
    """A file with no header has the training columns in order, with the targets or without."""
    features = encoding.features
    if not isinstance(features, TableFeatures):
        raise UserError("this model was trained on arrays, and cannot read a table")
    return features, [
        features.layout,
        [n for n in features.layout if n not in encoding.target.names],
    ]


def _weights(cells: Cells, name: str) -> Array:
    weights = cells.numbers(name)
    if not (weights >= 0).all():
        raise UserError(f"{cells.habits.file}: each weight in {name!r} must be a number from 0 up")
    return weights.astype(np.float32)


class TableSource:
    def __init__(self, table: Table) -> None:
        self.table = table
        self._survey: Survey | None = None  # only for training
        self.unlabelled = 0

    def count(self, config: DataConfig) -> int:
        self._survey = Survey(self.table, config)
        return self._survey.rows

    def fit(self, config: DataConfig, training: Array) -> Encoding:
        assert self._survey, "rows are counted first"
        return self._survey.fit(training)

    def unlabelled_chunks(
        self, encoding: Encoding, keep: Sequence[str] = ()
    ) -> Iterator[tuple[Rows, Kept]]:
        features, layouts = _features_and_layouts(encoding)
        names = self.table.names
        if not self.table.parts[0].has_header:
            names = next((layout for layout in layouts if len(layout) == len(names)), names)
        kept = {name: find(name, features.names) or name for name in choose("--keep", keep, names)}
        wanted = list(dict.fromkeys([*features.names, *kept.values()]))
        for cells in self.table.read(wanted, layouts):
            yield features.encode_cells(cells), {n: cells.columns[read] for n, read in kept.items()}

    def chunks(self, encoding: Encoding) -> Iterator[Rows]:
        (features, layouts), target, weight = _features_and_layouts(encoding), encoding.target, []
        if survey := self._survey:
            uses = target.names, features.names, [number.name for number in features.numbers]
            survey.roles.check_against(*(own_names(self.table.parts[0], u, layouts) for u in uses))
            weight = survey.roles.weight
        self.unlabelled = 0
        for found in self.table.read([*target.names, *features.names, *weight], layouts):
            cells = found.select(labels.present(found, target.names, labels.is_numeric(target)))
            self.unlabelled += len(found) - len(cells)
            y, weights = labels.encode(cells, target), _weights(cells, *weight) if weight else None
            yield features.encode_cells(cells)._replace(y=y, weights=weights)
