"""Deciding what an array of labels is, a block of rows at a time."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hpcnn.config import DataConfig
from hpcnn.data import target_fitting as fitting
from hpcnn.data.named_arrays import NamedArray, listed, value_names
from hpcnn.data.sampling import EvenSample, rows_where
from hpcnn.data.target import MOST_CLASSES, Classes, Label, Target
from hpcnn.errors import UserError
from hpcnn.kernels import Array

Labels = Callable[[], Iterator[Array]]
"""Goes through the labels, without blanks, in blocks that are not empty."""


class Layout(NamedTuple):
    """Of a row of labels, before any blanks are taken out."""

    shape: tuple[int, ...]
    arrays: Sequence[NamedArray]  # that it comes from, unless that is just y
    blanks: Sequence[int]

    @property
    def names(self) -> list[str]:
        width, blanks = math.prod(self.shape), set(self.blanks)
        plain = ["y"] if width == 1 else [f"y{place}" for place in range(width)]
        names = value_names(self.arrays) or plain
        return [name for place, name in enumerate(names) if place not in blanks]


def is_one_hot(y: Array) -> bool:
    return (
        y.ndim == 2
        and y.shape[1] > 1
        and bool(((y == 1).sum(1) == 1).all() and (y != 0).sum() == len(y))
    )


def _class_counts(blocks: Iterable[Array], are_classes: bool) -> Counter[Label] | None:
    """None for numbers that turn out not to be classes, as most do within one block."""
    counts = Counter[Label]()
    for y in blocks:
        distinct, rows = np.unique(y, return_counts=True)
        if not are_classes:
            has_fractions = len(distinct) > 2 and (distinct.astype(float) % 1).any()
            if has_fractions or max(len(distinct), len(counts)) > MOST_CLASSES:
                return None
        counts.update(dict(zip(distinct.tolist(), rows.tolist(), strict=True)))
    if are_classes or fitting.are_class_numbers(np.array(list(counts), float), counts.total()):
        return counts
    return None


def _sample_and_extremes(blocks: Iterable[Array], rows: int, width: int) -> Array:
    sample, low, high = EvenSample(rows, width), np.full(width, np.inf), np.full(width, -np.inf)
    for y in sample.drawn_from(blocks):
        low, high = np.minimum(low, y.min(0)), np.maximum(high, y.max(0))
    return np.vstack([sample.rows, low, high], dtype=np.float64)


def fit_target(labels: Labels, layout: Layout, config: DataConfig, training: Array) -> Target:
    (shape, arrays, blanks), first = layout, next(labels())
    task, numeric = "regression" if blanks else config.task, first.dtype.kind in "buif"
    width, name = math.prod(first.shape[1:]), arrays[0].name if arrays else "y"
    if task != "regression" and numeric and len(arrays) < 2 and all(map(is_one_hot, labels())):
        return Classes([name], list(range(width)))
    found = f"{listed(arrays) or name} of {first.dtype} and shape {(len(training), *shape)}"
    if not numeric and (task == "regression" or width > 1):
        raise UserError(f"{found} does not suit {task or 'training'}")
    if config.task == "classification" and math.prod(shape) > 1:
        raise UserError(f"classification takes one label a row, not {found}")

    def flat() -> Iterator[Array]:
        return (y.reshape(len(y), width) for y in labels())

    names = layout.names
    asked, counts = fitting.yes_or_no(names, config), None
    if width == 1 and task != "regression" and not asked:
        counts = _class_counts(flat(), are_classes=bool(task or not numeric))
    if numeric:
        seen = _sample_and_extremes(flat(), len(training), width)
        fitting.check_sentinels(names, seen, config, are_classes=bool(counts))
    if counts:
        return fitting.fit_classes(name, counts, config)
    if asked:
        return asked
    values = fitting.fit_values(names, seen, rows_where(training, flat()), config)
    if not arrays and (len(shape) > 1 or blanks):
        arrays = [NamedArray(name, list(shape))]
    return replace(values, arrays=arrays, blanks=blanks or ())
