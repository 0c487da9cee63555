"""A table as a source of examples."""

from collections.abc import Iterator, Sequence

import numpy as np

from hpcnn.config import DataConfig
from hpcnn.data.encoding import Encoding
from hpcnn.data.rows import Rows
from hpcnn.data.source import Digest, Kept
from hpcnn.data.table import unseen
from hpcnn.data.table.cells import Cells
from hpcnn.data.table.columns import TableFeatures
from hpcnn.data.table.labels import LabelReader
from hpcnn.data.table.names import choose, find
from hpcnn.data.table.reader import Table, own_names
from hpcnn.data.table.survey import Survey
from hpcnn.data.target import Target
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
        raise UserError(
            f"{cells.notation.file}: each weight in {name!r} must be a number from 0 up"
        )
    return weights.astype(np.float32)


class TableSource:
    def __init__(self, table: Table, allow_unseen: Sequence[str]) -> None:
        self.table, self._allow_unseen = table, allow_unseen
        self._survey: Survey | None = None  # only for training
        self.unlabelled, self.digest = 0, Digest()

    def count(self, config: DataConfig, given: Target | None = None) -> int:
        self._survey = Survey(self.table, config, given)
        return self._survey.rows

    def fit(self, config: DataConfig, training: Array) -> Encoding:
        assert self._survey, "rows are counted first"
        return self._survey.fit(training)

    def _checked(self, stream: Iterator[Cells], features: TableFeatures) -> Iterator[Cells]:
        allowed = choose("--allow-unseen", self._allow_unseen, features.layout)
        closed = [
            category for category in features.closed_categories if category.name not in allowed
        ]
        return unseen.checked((cells.with_gaps(features.missing) for cells in stream), closed)

    def unlabelled_chunks(
        self, encoding: Encoding, keep: Sequence[str] = ()
    ) -> Iterator[tuple[Rows, Kept]]:
        features, layouts = _features_and_layouts(encoding)
        names = self.table.readable_names
        if not self.table.parts[0].has_header:
            names = next((layout for layout in layouts if len(layout) == len(names)), names)
        kept = {name: find(name, features.names) or name for name in choose("--keep", keep, names)}
        wanted = list(dict.fromkeys([*features.names, *kept.values()]))
        for cells in self._checked(self.table.read(wanted, layouts, every_row=True), features):
            yield features.encode_cells(cells), {n: cells.columns[read] for n, read in kept.items()}

    def chunks(self, encoding: Encoding) -> Iterator[Rows]:
        (features, layouts), target, weight = _features_and_layouts(encoding), encoding.target, []
        if survey := self._survey:
            uses = target.names, features.names, [number.name for number in features.numbers]
            survey.roles.check_against(*(own_names(self.table.parts[0], u, layouts) for u in uses))
            weight = survey.roles.weight
        self.unlabelled, self.digest, labels = 0, Digest(), LabelReader.of(target)
        wanted = [*target.names, *features.names, *weight]
        for found in self._checked(self.table.read(wanted, layouts, labels=target.names), features):
            cells = labels.labelled(found)
            self.unlabelled += len(found) - len(cells)
            y, weights = labels.encode(cells, target), _weights(cells, *weight) if weight else None
            rows = features.encode_cells(cells)
            self._add_to_digest(features, features.as_trained(cells), rows)
            yield rows._replace(y=y, weights=weights)

    def _add_to_digest(self, features: TableFeatures, cells: Cells, rows: Rows) -> None:
        for number in features.numbers:
            self.digest.add(number.name, number.read(cells))
        if one_hots := len(features.expansion.one_hots):
            self.digest.add("", rows.x[:, -one_hots:].astype(np.uint8))
