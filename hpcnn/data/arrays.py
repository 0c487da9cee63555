"""Examples that are already arrays: x, and perhaps y."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from hpcnn.config import DataConfig
from hpcnn.data import target_fitting as fitting
from hpcnn.data.array_features import ArrayFeatures, fit_array
from hpcnn.data.conversion import as_labels, as_rows, dense
from hpcnn.data.digest import Digest
from hpcnn.data.encoding import Encoding
from hpcnn.data.gaps import label_gaps, with_gaps
from hpcnn.data.rows import Rows
from hpcnn.data.source import CHUNK_VALUES, Kept, Then, as_it_is
from hpcnn.data.target import Classes, Target
from hpcnn.data.workers import ALONE
from hpcnn.errors import UserError
from hpcnn.kernels import Array
from hpcnn.system import heartbeat
from hpcnn.system.arithmetic import ceil_div

SAMPLE_VALUES, LEAST_SAMPLE_ROWS = 1 << 20, 256


def _is_one_hot(y: Array) -> bool:
    return (
        y.ndim == 2
        and y.shape[1] > 1
        and bool(((y == 1).sum(1) == 1).all() and (y != 0).sum() == len(y))
    )


def _sample_stride(rows: int, width: int) -> int:
    """Odd, so that it is seldom in step with a cycle in the rows."""
    return ceil_div(rows, max(SAMPLE_VALUES // width, LEAST_SAMPLE_ROWS)) | 1


def _fit_target(y: Array, config: DataConfig, training: Array) -> Target:
    task, numeric, single = config.task, y.dtype.kind in "buif", y.size == len(y)
    if task != "regression" and numeric and _is_one_hot(y):
        return Classes(["y"], list(range(y.shape[1])))
    if not numeric and (task == "regression" or not single):
        raise UserError(f"y of {y.dtype} and shape {y.shape} does not suit {task or 'training'}")
    if task == "classification" and not single:
        raise UserError(f"classification takes one label a row, but y has the shape {y.shape}")
    y = y.reshape(len(y), -1)
    names = ["y"] if single else [f"y{column}" for column in range(y.shape[1])]
    asked, counts = fitting.yes_or_no(names, config), None
    if single and task != "regression" and not asked:
        distinct, rows = np.unique(y, return_counts=True)
        if task or not numeric or fitting.are_class_numbers(distinct.astype(float), len(y)):
            counts = dict(zip(distinct.tolist(), rows.tolist(), strict=True))
    if numeric:
        seen = np.vstack([y[:: _sample_stride(*y.shape)], y.min(0), y.max(0)], dtype=np.float64)
        fitting.check_sentinels(names, seen, config, are_classes=bool(counts))
    if counts:
        return fitting.fit_classes("y", counts, config)
    return asked or fitting.fit_values(names, seen, [y[training]], config)


class ArraySource:
    workers = ALONE

    def __init__(
        self, name: str, x: Any, y: Any, weights: Array | None = None, is_image: bool = False
    ) -> None:
        self.name, self.x, self._y, self._weights = name, as_rows(x), y, weights
        self._is_image, self.unlabelled, self.digest = is_image, 0, Digest()
        if self.x.ndim < 1 or 0 in self.x.shape[1:]:
            raise UserError(
                f"{name} has 0 feature(s) (shape={self.x.shape}) while a minimum of 1 is required."
            )
        self._rows, self._width = self.x.shape[0], math.prod(self.x.shape[1:])

    @cached_property
    def _labels(self) -> np.ma.MaskedArray[Any, Any]:
        y = None if self._y is None else as_labels(self._y)
        if y is None or y.shape[:1] != (self._rows,) or 0 in y.shape[1:]:
            found = "no labels" if y is None else f"labels of shape {y.shape}"
            raise UserError(f"{self.name} has {self._rows:,} rows and {found}")
        return y

    def _labelled(self, missing: Sequence[str]) -> tuple[Array, Array]:
        """Which rows have a label, and those labels. A gap must be declared, as by a mask."""
        y, gaps = np.asarray(self._labels), label_gaps(self._labels, ())
        is_declared = np.ma.isMaskedArray(self._y) or "nan" in map(str.lower, missing)
        wrong = np.isinf(y) & ~gaps if y.dtype.kind == "f" else np.zeros_like(gaps)
        if (wrong := wrong if is_declared else wrong | gaps).any():
            raise UserError(
                f"{self.name}: the label of row {np.argwhere(wrong)[0, 0]} is missing or infinite"
                + "; --missing nan leaves out rows that have none" * (not is_declared)
            )
        gaps = label_gaps(self._labels, missing)
        has_label = np.asarray(~gaps.any(axis=tuple(range(1, y.ndim))))
        return has_label, y if has_label.all() else y[has_label]

    def _chunks(self, chosen: Array | None = None) -> Iterator[Array]:
        """Of all rows, or of those where `chosen` is true."""
        step = max(1, CHUNK_VALUES // self._width)
        for top in range(0, self._rows, step):
            heartbeat.beat()
            x = dense(self.x[top : top + step], self.name)
            yield x if chosen is None or (kept := chosen[top : top + step]).all() else x[kept]

    def count(self, config: DataConfig, given: Target | None = None) -> int:
        config.refuse_columns(self.name)
        weights = self._weights
        if weights is not None and not (weights.shape == (self._rows,) and (weights >= 0).all()):
            raise UserError("each row needs a weight from 0 up")
        return len(self._labelled(given.missing if given else config.missing)[1])

    def fit(self, config: DataConfig, training: Array) -> Encoding:
        missing, shape = config.missing, list(self.x.shape[1:])
        chosen, y = self._labelled(missing)
        chosen[chosen] = training
        places = np.flatnonzero(chosen)[:: _sample_stride(int(training.sum()), self._width)]
        sample = dense(self.x[places], self.name)
        is_image = self._is_image or self.x.dtype == np.uint8
        scaling = "pooled" if is_image else config.scaling or "variables"
        chunks = (with_gaps(x, missing) for x in self._chunks(chosen))
        fitted = fit_array(shape, chunks, with_gaps(sample, missing), scaling)
        features = ArrayFeatures(shape, *fitted, missing, np.can_cast(self.x.dtype, np.float32))
        return Encoding(features, _fit_target(y, config, training))

    def _finished(self, chunks: Iterator[Any], then: Then) -> Iterator[Any]:
        """To encode an array costs no more than to send it, so only what follows is shared."""
        return chunks if then is as_it_is else self.workers.map(then, chunks)

    def chunks(self, encoding: Encoding, then: Then = as_it_is) -> Iterator[Any]:
        return self._finished(self._labelled_chunks(encoding), then)

    def _labelled_chunks(self, encoding: Encoding) -> Iterator[Rows]:
        features, target = _features(encoding), encoding.target
        has_label, y = self._labelled(target.missing)
        if isinstance(target, Classes) and y.size > len(y) and _is_one_hot(y):
            y = y.argmax(axis=1)
        weights = None if self._weights is None else self._weights[has_label]
        self.unlabelled, self.digest, top = self._rows - len(y), Digest(), 0
        for x in self._chunks(has_label):
            part, top = slice(top, top + len(x)), top + len(x)
            self.digest.add("x", x)
            own_weights = None if weights is None else weights[part]
            yield Rows(features.encode(x), target.encode(y[part]), own_weights)

    def unlabelled_chunks(
        self, encoding: Encoding, keep: Sequence[str] = (), then: Then = as_it_is
    ) -> Iterator[Any]:
        if keep:
            raise UserError(f"{self.name} holds arrays, which have no columns to --keep")
        encoded = (Rows(_features(encoding).encode(x)) for x in self._chunks())
        return self._finished(((rows, Kept()) for rows in encoded), then)


def _features(encoding: Encoding) -> ArrayFeatures:
    if not isinstance(encoding.features, ArrayFeatures):
        raise UserError("this model was trained on a table, and needs named columns")
    return encoding.features
