"""What a model predicts: one of some classes, or some numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from hpcnn.config import DataConfig
from hpcnn.errors import UserError
from hpcnn.kernels import Array, cpu

Label: TypeAlias = str | int | float | bool

FEW_CLASSES = 20
MOST_CLASSES = 100_000


def label_key(label: Label) -> str:
    """Spellings that differ in case, spaces or a final full stop mean the same class."""
    if isinstance(label, float) and label.is_integer():
        label = int(label)
    return "".join(str(label).split()).casefold().removesuffix(".")


def are_class_numbers(distinct: Array, rows: int) -> bool:
    """Whether numeric labels name classes: a few whole numbers, or all from 0 or 1 up to some K."""
    if len(distinct) <= 2:
        return rows > 2
    if (distinct != np.round(distinct)).any() or rows < 3 * len(distinct):
        return False
    counting = distinct.min() in (0, 1) and distinct.max() - distinct.min() + 1 == len(distinct)
    return len(distinct) <= FEW_CLASSES or bool(counting)


@dataclass(frozen=True)
class Classes:
    names: list[str]  # of the label's one column
    labels: list[Label]
    threshold: float | None = None  # the label is 1 for a number that reaches it, and else 0

    def __post_init__(self) -> None:
        if not 2 <= len(self.labels) <= MOST_CLASSES:
            raise UserError(
                f"{self.names[0]} has {len(self.labels):,} different labels, and classification "
                f"needs from 2 to {MOST_CLASSES:,}"
            )

    @property
    def width(self) -> int:
        return len(self.labels)

    @property
    def is_one_score(self) -> bool:
        """Whether the last output alone can carry the answer."""
        return self.width == 2

    def describe(self) -> str:
        if self.threshold is not None:
            return f"classification of whether {self.names[0]} is at least {self.threshold:g}"
        shown = ", ".join(map(str, self.labels[:10])) + ", ..." * (self.width > 10)
        return f"classification of {self.names[0]} into {self.width:,}: {shown}"

    @cached_property
    def _numbers(self) -> dict[str, int]:
        loose = {label_key(label): number for number, label in enumerate(self.labels)}
        return loose | {str(label): number for number, label in enumerate(self.labels)}

    def numbers(self, labels: Sequence[Label]) -> Array:
        known = self._numbers
        found = [known.get(str(label), known.get(label_key(label))) for label in labels]
        if None in found:
            unseen = labels[found.index(None)]
            raise UserError(f"the label {unseen!r} of {self.names[0]} is not in the training data")
        return np.array(found, np.int32)

    def encode(self, labels: Array) -> Array:
        if self.threshold is not None:
            if labels.dtype.kind not in "buif" or labels.size != len(labels):
                raise UserError("--threshold needs one number as each row's label")
            return (labels.ravel() >= self.threshold).astype(np.int32)
        distinct, places = np.unique(labels, return_inverse=True)
        return self.numbers(distinct.tolist())[places.ravel()]

    def probabilities(self, logits: Array, in_place: bool = False) -> Array:
        shares = logits if in_place else np.empty(logits.shape, np.float32)
        cpu.softmax(logits, shares)
        return shares

    def decode(self, logits: Array) -> Array:
        labels: Array = self._label_array[logits.argmax(axis=1)]
        return labels

    @cached_property
    def _label_array(self) -> Array:
        return np.array(self.labels)


@dataclass(frozen=True)
class Values:
    """Trained on as (value - mean) / scale."""

    names: list[str]
    mean: list[float]
    scale: list[float]

    @property
    def width(self) -> int:
        return len(self.names)

    @property
    def is_one_score(self) -> bool:
        return self.width == 1

    def describe(self) -> str:
        return (
            f"regression of {', '.join(self.names) if self.width <= 10 else f'{self.width} values'}"
        )

    def encode(self, values: Array) -> Array:
        if values.size != len(values) * self.width or values.dtype.kind not in "buif":
            raise UserError(f"each row needs {self.width} numbers as its label")
        scaled: Array = (values.reshape(-1, self.width) - np.array(self.mean)) / self.scale
        return np.ascontiguousarray(scaled, np.float32)

    def decode(self, outputs: Array) -> Array:
        values: Array = outputs * np.array(self.scale) + self.mean
        return values


def yes_or_no(names: list[str], config: DataConfig) -> Classes | None:
    """The target that --threshold asks for."""
    if config.threshold is not None and (len(names) > 1 or config.task == "regression"):
        raise UserError("--threshold makes classes, from one target")
    return None if config.threshold is None else Classes(names, [0, 1], config.threshold)


Target: TypeAlias = Classes | Values


def rescaled(outputs: Array, source: Target, target: Target) -> Array:
    """One model's outputs, as another with its own standardisation would give them."""
    if isinstance(source, Values) and source != target:
        return target.encode(source.decode(outputs))
    return outputs
