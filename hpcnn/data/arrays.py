"""Examples that are already arrays: x, and perhaps y. They are taken a block of rows at a time."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hpcnn.config import DataConfig
from hpcnn.data.array_features import ArrayFeatures, fit_array
from hpcnn.data.array_target import Layout, fit_target, is_one_hot
from hpcnn.data.conversion import as_labels, as_rows, dense
from hpcnn.data.digest import Digest
from hpcnn.data.encoding import Encoding
from hpcnn.data.gaps import label_gaps, never_filled, with_gaps, without_blanks
from hpcnn.data.named_arrays import NamedArray
from hpcnn.data.rows import Rows
from hpcnn.data.sampling import rows_where
from hpcnn.data.source import CHUNK_VALUES, Kept, Then, as_it_is
from hpcnn.data.target import Classes, Target, blanks_of
from hpcnn.data.workers import ALONE
from hpcnn.errors import UserError
from hpcnn.kernels import Array
from hpcnn.system import heartbeat

Labels = np.ma.MaskedArray[Any, Any]


class Outline(NamedTuple):
    """What is known of the training data once its rows are counted."""

    shape: tuple[int, ...]  # of x
    dtype: np.dtype
    is_image: bool = False
    inputs: Sequence[NamedArray] = ()  # unless they are just x
    targets: Sequence[NamedArray] = ()  # or just y


def block_rows(*widths: int) -> int:
    """It depends on the widths alone, so that any container gives the same sums."""
    return max(1, CHUNK_VALUES // max(widths))


def array_features(encoding: Encoding) -> ArrayFeatures:
    if not isinstance(encoding.features, ArrayFeatures):
        raise UserError("this model was trained on a table, and needs named columns")
    return encoding.features


class BlockSource(ABC):
    """All that does not depend on where the arrays are."""

    workers = ALONE

    def __init__(self) -> None:
        self.unlabelled, self.digest = 0, Digest()

    @abstractmethod
    def _open_for_training(self, config: DataConfig) -> Outline:
        """After this, `_inputs` and `_labels` may each be gone through many times."""

    @abstractmethod
    def _inputs(self) -> Iterable[Array]: ...

    @abstractmethod
    def _labels(self) -> Iterable[Labels]: ...

    @abstractmethod
    def _examples(self, encoding: Encoding) -> Iterable[tuple[Array, Labels, Array | None]]:
        """x, y and any weights."""

    @abstractmethod
    def _questions(self, encoding: Encoding, keep: Sequence[str]) -> Iterable[tuple[Array, Kept]]:
        """x, and what is kept beside it."""

    @abstractmethod
    def _undeclared(self, y: Labels) -> Array:
        """The gaps that nothing says are meant."""

    @abstractmethod
    def _place(self, row: int) -> tuple[str, int]:
        """The name of what holds a row, and its number there."""

    def _has_label(self, y: Labels, top: int, missing: Sequence[str]) -> Array:
        """Of each row of the block that starts at `top`."""
        gaps = label_gaps(y, missing)
        wrong = np.isinf(y.data) & ~gaps if y.dtype.kind == "f" else np.zeros_like(gaps)
        undeclared = "nan" not in map(str.lower, missing) and self._undeclared(y)
        if (wrong := wrong | undeclared).any():
            name, row = self._place(top + int(np.argwhere(wrong)[0, 0]))
            raise UserError(
                f"{name}: the label of row {row} is missing or infinite"
                + "; --missing nan leaves out rows that have none" * bool(np.any(undeclared))
            )
        return np.asarray(~gaps.any(axis=tuple(range(1, y.ndim))))

    def _filled_labels(self) -> Iterator[Labels]:
        return (without_blanks(y, self._blanks) for y in self._labels())

    def count(self, config: DataConfig, given: Target | None = None) -> int:
        self._outline = self._open_for_training(config)
        self._labelled, top = np.empty(self._outline.shape[0], bool), 0
        missing = given.missing if given else config.missing
        self._blanks = blanks_of(given) if given else never_filled(self._labels(), missing)
        for y in self._filled_labels():
            self._labelled[top : top + len(y)] = self._has_label(y, top, missing)
            top += len(y)
        if top and not self._labelled.any():
            raise UserError(f"all {top:,} rows have a gap in their target, and so are left out")
        return int(np.count_nonzero(self._labelled))

    def fit(self, config: DataConfig, training: Array) -> Encoding:
        (_, *shape), dtype, is_image, inputs, targets = self._outline
        chosen, missing = self._labelled.copy(), config.missing
        chosen[self._labelled] = training
        is_image = is_image or (dtype == np.uint8 and len(inputs) < 2)
        scaling = "pooled" if is_image else config.scaling or "variables"
        blocks = (with_gaps(x, missing) for x in rows_where(chosen, self._inputs()))
        fitted = fit_array(shape, blocks, int(np.count_nonzero(training)), scaling)
        features = ArrayFeatures(shape, *fitted, missing, np.can_cast(dtype, np.float32), inputs)

        label_shape = next(iter(self._labels())).shape[1:]

        def labels() -> Iterator[Array]:
            return rows_where(self._labelled, map(np.asarray, self._filled_labels()))

        target = fit_target(labels, Layout(label_shape, targets, self._blanks), config, training)
        return Encoding(features, target)

    def _finished(self, chunks: Iterator[Any], then: Then) -> Iterator[Any]:
        """To encode an array costs no more than to send it, so only what follows is shared."""
        return chunks if then is as_it_is else self.workers.map(then, chunks)

    def chunks(self, encoding: Encoding, then: Then = as_it_is) -> Iterator[Any]:
        return self._finished(self._labelled_chunks(encoding), then)

    def _labelled_chunks(self, encoding: Encoding) -> Iterator[Rows]:
        features, target = array_features(encoding), encoding.target
        self.unlabelled, self.digest, top = 0, Digest(), 0
        for x, labels, weights in self._examples(encoding):
            labels = without_blanks(labels, blanks_of(target))
            has_label, top = self._has_label(labels, top, target.missing), top + len(x)
            self.unlabelled += len(x) - int(np.count_nonzero(has_label))
            if not has_label.any():
                continue
            kept = slice(None) if has_label.all() else has_label
            x, y, weights = Rows(x, np.asarray(labels), weights).select(kept)[:3]
            assert y is not None
            if isinstance(target, Classes) and is_one_hot(y):
                y = y.argmax(axis=1)
            self.digest.add("x", x)
            yield Rows(features.encode(x), target.encode(y), weights)

    def unlabelled_chunks(
        self, encoding: Encoding, keep: Sequence[str] = (), then: Then = as_it_is
    ) -> Iterator[Any]:
        encode, questions = array_features(encoding).encode, self._questions(encoding, keep)
        return self._finished(((Rows(encode(x)), kept) for x, kept in questions), then)


class ArraySource(BlockSource):
    """Arrays that are in memory, or mapped."""

    def __init__(
        self, name: str, x: Any, y: Any, weights: Array | None = None, is_image: bool = False
    ) -> None:
        super().__init__()
        self.name, self.x, self.y = name, as_rows(x), y
        self._weights, self._is_image = weights, is_image
        if self.x.ndim < 1 or 0 in self.x.shape[1:]:
            raise UserError(
                f"{name} has 0 feature(s) (shape={self.x.shape}) while a minimum of 1 is required."
            )
        self._rows, self._width = self.x.shape[0], math.prod(self.x.shape[1:])

    @cached_property
    def _all_labels(self) -> Labels:
        y = None if self.y is None else as_labels(self.y)
        if y is None or y.shape[:1] != (self._rows,) or 0 in y.shape[1:]:
            found = "no labels" if y is None else f"labels of shape {y.shape}"
            raise UserError(f"{self.name} has {self._rows:,} rows and {found}")
        return y

    def _parts(self, has_labels: bool = True) -> Iterator[slice]:
        step = block_rows(self._width, math.prod(self._all_labels.shape[1:]) if has_labels else 0)
        for top in range(0, self._rows, step):
            heartbeat.beat()
            yield slice(top, top + step)

    def _open_for_training(self, config: DataConfig) -> Outline:
        config.refuse_columns(self.name)
        weights = self._weights
        if weights is not None and not (weights.shape == (self._rows,) and (weights >= 0).all()):
            raise UserError("each row needs a weight from 0 up")
        return Outline(self.x.shape, self.x.dtype, self._is_image)

    def _inputs(self) -> Iterable[Array]:
        return (dense(self.x[part], self.name) for part in self._parts())

    def _labels(self) -> Iterable[Labels]:
        return (self._all_labels[part] for part in self._parts())

    def _examples(self, encoding: Encoding) -> Iterable[tuple[Array, Labels, Array | None]]:
        weights = (None if self._weights is None else self._weights[p] for p in self._parts())
        return zip(self._inputs(), self._labels(), weights, strict=True)

    def _questions(self, encoding: Encoding, keep: Sequence[str]) -> Iterable[tuple[Array, Kept]]:
        if keep:
            raise UserError(f"{self.name} holds arrays, which have no columns to --keep")
        return ((dense(self.x[part], self.name), {}) for part in self._parts(has_labels=False))

    def _undeclared(self, y: Labels) -> Array:
        return label_gaps(y, ()) & (not np.ma.isMaskedArray(self.y))

    def _place(self, row: int) -> tuple[str, int]:
        return self.name, row
