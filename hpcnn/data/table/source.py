"""A table as a source of examples."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from hpcnn.config import DataConfig
from hpcnn.data.digest import Digest
from hpcnn.data.encoding import Encoding
from hpcnn.data.rows import Rows
from hpcnn.data.source import Then, as_it_is
from hpcnn.data.table import unseen
from hpcnn.data.table.cells import Cells
from hpcnn.data.table.columns import Category, TableFeatures
from hpcnn.data.table.labels import LabelReader
from hpcnn.data.table.names import choose, find
from hpcnn.data.table.pieces import Piece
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


def _digest(features: TableFeatures, cells: Cells, rows: Rows) -> Digest:
    digest = Digest()
    for number in features.numbers:
        digest.add(number.name, number.read(cells))
    if one_hots := len(features.expansion.one_hots):
        digest.add("", rows.x[:, -one_hots:].astype(np.uint8))
    return digest


def _labelled(
    features: TableFeatures, target: Target, weight: list[str], then: Then, found: Cells
) -> tuple[Any, int, Digest]:
    """With the number of rows that have no label, and the checksums of the others."""
    labels = LabelReader.of(target)
    cells = labels.labelled(found)
    y, weights = labels.encode(cells, target), _weights(cells, *weight) if weight else None
    rows = features.encode_cells(cells)._replace(y=y, weights=weights)
    return then(rows), len(found) - len(cells), _digest(features, features.as_trained(cells), rows)


def _unlabelled(features: TableFeatures, kept: dict[str, str], then: Then, cells: Cells) -> Any:
    return then((features.encode_cells(cells), {n: cells.columns[own] for n, own in kept.items()}))


def _glimpsed(
    work: Callable[[Cells], Any],
    missing: Sequence[str],
    closed: list[Category],
    found: Cells,
    _: None,
) -> tuple[unseen.Glimpse, Any]:
    cells = found.with_gaps(missing)
    return unseen.glimpse(cells, closed), work(cells)


class TableSource:
    def __init__(self, table: Table, allow_unseen: Sequence[str]) -> None:
        self.table, self._allow_unseen = table, allow_unseen
        self._survey: Survey | None = None  # only for training
        self.unlabelled, self.digest = 0, Digest()

    def count(self, config: DataConfig, given: Target | None = None) -> int:
        self._survey = Survey(self.table, config, given)
        return self._survey.rows

    @property
    def _counted(self) -> Survey:
        assert self._survey, "rows are counted first"
        return self._survey

    def times(self) -> Array:
        return self._counted.times()

    def groups(self) -> Array:
        return self._counted.groups()

    def fit(self, config: DataConfig, training: Array) -> Encoding:
        return self._counted.fit(training)

    def _checked(
        self, work: Callable[[Cells], Any], pieces: Iterator[Piece], features: TableFeatures
    ) -> Iterator[Any]:
        allowed = choose("--allow-unseen", self._allow_unseen, features.layout)
        closed = [c for c in features.closed_categories if c.name not in allowed]
        results = self.table.map(partial(_glimpsed, work, features.missing, closed), pieces)
        return unseen.checked(results, closed)

    def unlabelled_chunks(
        self, encoding: Encoding, keep: Sequence[str] = (), then: Then = as_it_is
    ) -> Iterator[Any]:
        features, layouts = _features_and_layouts(encoding)
        names = self.table.readable_names
        if not self.table.parts[0].has_header:
            names = next((layout for layout in layouts if len(layout) == len(names)), names)
        kept = {name: find(name, features.names) or name for name in choose("--keep", keep, names)}
        wanted = list(dict.fromkeys([*features.names, *kept.values()]))
        pieces = self.table.pieces(wanted, layouts, every_row=True)
        return self._checked(partial(_unlabelled, features, kept, then), pieces, features)

    def chunks(self, encoding: Encoding, then: Then = as_it_is) -> Iterator[Any]:
        (features, layouts), target, weight = _features_and_layouts(encoding), encoding.target, []
        if survey := self._survey:
            uses = target.names, features.names, [number.name for number in features.numbers]
            survey.roles.check_against(*(own_names(self.table.parts[0], u, layouts) for u in uses))
            weight = survey.roles.weight
        self.unlabelled, self.digest = 0, Digest()
        wanted = [*target.names, *features.names, *weight]
        pieces = self.table.pieces(wanted, layouts, labels=target.names)
        work = partial(_labelled, features, target, weight, then)
        for result, unlabelled, digest in self._checked(work, pieces, features):
            self.unlabelled += unlabelled
            self.digest.extend(digest)
            yield result
