"""Examples that are already arrays: x, and perhaps y."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from hpcnn.config import DataConfig
from hpcnn.data.encoding import ArrayFeatures, Encoding
from hpcnn.data.moments import standardisation
from hpcnn.data.rows import Rows
from hpcnn.data.source import CHUNK_VALUES, Kept
from hpcnn.data.target import Classes, Target, Values, are_class_numbers, yes_or_no
from hpcnn.errors import UserError
from hpcnn.kernels import Array


def _is_one_hot(y: Array) -> bool:
    return (
        y.ndim == 2
        and y.shape[1] > 1
        and bool(((y == 1).sum(1) == 1).all() and (y != 0).sum() == len(y))
    )


def _is_missing(label: object) -> bool:
    return not isinstance(label, str) and str(label) in ("None", "nan", "<NA>", "NaT")


def fit_target(y: Array, task: str | None, training: Array) -> Target:
    numeric, single = y.dtype.kind in "buif", y.size == len(y)
    if task != "regression" and numeric and _is_one_hot(y):
        return Classes(["y"], list(range(y.shape[1])))
    if task != "regression" and single:
        distinct = np.unique(y)
        if task or not numeric or are_class_numbers(distinct, len(y)):
            return Classes(["y"], distinct.tolist())
    if task == "classification" or not numeric:
        raise UserError(f"y of {y.dtype} and shape {y.shape} does not suit {task or 'training'}")
    mean, scale = standardisation([y.reshape(len(y), -1)[training]])
    names = ["y"] if single else [f"y{column}" for column in range(len(mean))]
    return Values(names, mean.tolist(), scale.tolist())


@dataclass(frozen=True)
class ArraySource:
    name: str
    x: Array
    y: Array | None
    weights: Array | None = None
    unlabelled: int = 0

    def __post_init__(self) -> None:
        if self.x.ndim < 1 or self.x.dtype.kind not in "buif" or 0 in self.x.shape[1:]:
            raise UserError(
                f"{self.name}: x must be rows of numbers, not {self.x.dtype}{self.x.shape}"
            )

    def _labels(self) -> Array:
        y = self.y
        if y is None or y.shape[:1] != self.x.shape[:1]:
            found = "no labels" if y is None else f"labels of shape {y.shape}"
            raise UserError(f"{self.name} has {len(self.x):,} rows and {found}")
        if y.dtype.kind == "f" and not np.isfinite(y).all():
            row = np.argwhere(~np.isfinite(y))[0, 0]
            raise UserError(f"{self.name}: the label of row {row} is not a finite number")
        if y.dtype.kind == "O":
            missing = [_is_missing(label) for label in y.ravel().tolist()]
            if any(missing):
                raise UserError(f"{self.name}: the label of row {missing.index(True)} is missing")
        return y.astype(str) if y.dtype.kind in "SO" else y

    def _slices(self) -> Iterator[slice]:
        step = max(1, CHUNK_VALUES // math.prod(self.x.shape[1:]))
        return (slice(start, start + step) for start in range(0, len(self.x), step))

    def count(self, config: DataConfig) -> int:
        config.refuse_columns(self.name)
        weights = self.weights
        if weights is not None and not (weights.shape == self.x.shape[:1] and (weights >= 0).all()):
            raise UserError("each row needs a weight from 0 up")
        return len(self._labels())

    def fit(self, config: DataConfig, training: Array) -> Encoding:
        x, width = self.x, math.prod(self.x.shape[1:])
        is_image = x.ndim > 2 or x.dtype == np.uint8
        chunks = (x[part][training[part]].reshape(-1, width) for part in self._slices())
        with np.errstate(invalid="ignore", over="ignore"):
            mean, scale = standardisation(chunks, pooled=is_image)
        if not np.isfinite(mean).all():
            raise UserError(f"{self.name}: x holds an infinite value")
        features = ArrayFeatures(list(x.shape[1:]), mean.tolist(), scale.tolist())
        return Encoding(
            features, yes_or_no(["y"], config) or fit_target(self._labels(), config.task, training)
        )

    def _encoded(self, encoding: Encoding, part: slice) -> Array:
        if not isinstance(encoding.features, ArrayFeatures):
            raise UserError("this model was trained on a table, and needs named columns")
        return encoding.features.encode(self.x[part])

    def chunks(self, encoding: Encoding) -> Iterator[Rows]:
        y = self._labels()
        if isinstance(encoding.target, Classes) and y.size > len(y) and _is_one_hot(y):
            y = y.argmax(axis=1)
        for part in self._slices():
            weights = None if self.weights is None else self.weights[part]
            yield Rows(self._encoded(encoding, part), encoding.target.encode(y[part]), weights)

    def unlabelled_chunks(
        self, encoding: Encoding, keep: Sequence[str] = ()
    ) -> Iterator[tuple[Rows, Kept]]:
        if keep:
            raise UserError(f"{self.name} holds arrays, which have no columns to --keep")
        return ((Rows(self._encoded(encoding, part)), {}) for part in self._slices())
