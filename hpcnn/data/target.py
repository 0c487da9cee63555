"""What a model predicts: one of some classes, or some numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from hpcnn.data.gaps import SENTINELS, ask_about
from hpcnn.data.named_arrays import NamedArray, apart, listed
from hpcnn.data.spellings import Lookup
from hpcnn.errors import UserError
from hpcnn.kernels import Array, cpu

Label: TypeAlias = str | int | float | bool

MOST_CLASSES = 100_000
FAR = 30  # deviations, beyond which a -9999 in new data is not taken for granted
LARGEST_LOG = 700.0  # whose exponential a float64 holds


def spelt(label: Label) -> str:
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


def _shown(names: Sequence[object]) -> str:
    return ", ".join(map(str, names[:10])) + ", ..." * (len(names) > 10)


@dataclass(frozen=True)
class Classes:
    names: list[str]  # of the label's one column
    labels: list[Label]
    threshold: float | None = None  # the label is 1 for a number that reaches it, and else 0
    aliases: Sequence[Sequence[str]] = ()  # another spelling in the training data, and its label
    missing: Sequence[str] = ()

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
        return f"classification of {self.names[0]} into {self.width:,}: {_shown(self.labels)}"

    @cached_property
    def _lookup(self) -> Lookup:
        return Lookup(list(map(spelt, self.labels)), self.aliases)

    def number(self, label: Label) -> int | None:
        return self._lookup.place(spelt(label))

    def numbers(self, labels: Sequence[Label]) -> Array:
        found = list(map(self.number, labels))
        if None in found:
            unseen = labels[found.index(None)]
            raise UserError(f"the label {unseen!r} of {self.names[0]} is not in the training data")
        return np.array(found, np.int32)

    def encode(self, labels: Array) -> Array:
        if self.threshold is not None:
            if labels.dtype.kind not in "buif" or labels.size != len(labels):
                raise UserError("--threshold needs one number as each row's label")
            return (labels.ravel() >= self.threshold).astype(np.int32)
        if labels.size != len(labels):
            raise UserError(f"each row needs one label, but y has the shape {labels.shape}")
        distinct, places = np.unique(labels, return_inverse=True)
        return self.numbers(distinct.tolist())[places.ravel()]

    def probabilities(self, logits: Array, in_place: bool = False) -> Array:
        probabilities = logits if in_place else np.empty(logits.shape, np.float32)
        cpu.softmax(logits, probabilities)
        return probabilities

    def decode(self, logits: Array) -> Array:
        labels: Array = self.label_array[logits.argmax(axis=1)]
        return labels

    @cached_property
    def label_array(self) -> Array:
        # NumPy would round a mixture of small and unsigned 64-bit numbers to floats.
        is_huge = all(type(label) is int for label in self.labels) and max(self.labels) >= 2**63  # type: ignore[operator]
        return np.array(self.labels, np.uint64 if is_huge else None)


@dataclass(frozen=True)
class Values:
    """Trained on as (value - mean) / scale, or as that of its logarithm."""

    names: list[str]
    mean: list[float]
    scale: list[float]
    floors: Sequence[float] = ()  # above 0 for a logarithm: what then stands in for the value 0
    missing: Sequence[str] = ()
    arrays: Sequence[NamedArray] = ()  # that hold the values, unless they are columns, or a flat y
    blanks: Sequence[int] = ()  # places in a row that never had a value, and so have no output
    constants: Sequence[int] = ()  # the outputs that are the same in every training row

    @property
    def width(self) -> int:
        return len(self.names)

    @property
    def is_one_score(self) -> bool:
        return self.width == 1

    @cached_property
    def is_log(self) -> Array:
        return np.array(self.floors or [0] * self.width) > 0

    def describe(self) -> str:
        names = ", ".join(self.names) if self.width <= 10 else f"{self.width} values"
        names = listed(self.arrays) or names
        names += f", but for {len(self.blanks):,} that no row has" * bool(self.blanks)
        if not self.floors:
            return f"regression of {names}"
        logs = [name for name, is_log in zip(self.names, self.is_log, strict=True) if is_log]
        which = "" if self.is_log.all() else f" for {_shown(logs)}"
        return (
            f"regression of {names}, on a log scale{which}: answers are typical values, and "
            "--target-scale linear would give means"
        )

    def encode(self, values: Array) -> Array:
        if values.size != len(values) * self.width or values.dtype.kind not in "buif":
            raise UserError(f"each row needs {self.width} numbers as its label")
        values = values.reshape(-1, self.width)
        scaled: Array = (on_log_scale(values, self.floors) - np.array(self.mean)) / self.scale
        is_odd = (np.abs(scaled) > FAR) | ((values < 0) & self.is_log)
        if "" not in self.missing and is_odd.any():
            for row, column in np.argwhere(is_odd & np.isin(values, SENTINELS))[:1]:
                raise ask_about(self.names[column], values[row, column])
        if self.floors and (negative := (values < 0).any(axis=0) & self.is_log).any():
            raise UserError(
                f"{self.names[negative.argmax()]} was learned on a log scale, but is "
                f"{values[:, negative.argmax()].min():g} here: train with --target-scale linear"
            )
        return np.ascontiguousarray(scaled, np.float32)

    def decode(self, outputs: Array) -> Array:
        values: Array = outputs * np.array(self.scale) + self.mean
        if self.floors:
            np.exp(values.clip(-LARGEST_LOG, LARGEST_LOG), out=values, where=self.is_log)
        return values

    def with_blanks(self, values: Array) -> Array:
        """From [rows, width], with NaN put in at the blanks."""
        places = np.array(self.blanks, np.int64) - np.arange(len(self.blanks))
        return np.insert(values, places, np.nan, axis=1) if self.blanks else values

    def shaped(self, values: Array) -> Array:
        """From [rows, width] to the target's own shape. Several arrays stay side by side."""
        values = self.with_blanks(values)
        if len(self.arrays) == 1:
            return values.reshape(len(values), *self.arrays[0].shape)
        return values[:, 0] if values.shape[1] == 1 else values

    @cached_property
    def units(self) -> Array:
        """The size of each target's values, or of their spread."""
        return np.exp(self.mean, out=np.array(self.scale, float), where=self.is_log)

    def in_units(self, outputs: Array) -> Array:
        """The values over their `units`, but for an offset, which would only cost digits."""
        values: Array = outputs.astype(np.float64)
        if self.floors:  # their squares must not overflow either
            np.exp(np.minimum(values * self.scale, LARGEST_LOG / 3), out=values, where=self.is_log)
        return values


def on_log_scale(values: Array, floors: Sequence[float]) -> Array:
    """With the logarithms of those columns that have a floor."""
    if not floors:
        return values
    values = values.astype(np.float64)
    return np.log(np.where(values > 0, values, floors), out=values, where=np.array(floors) > 0)


Target: TypeAlias = Classes | Values


def blanks_of(target: Target) -> Sequence[int]:
    return target.blanks if isinstance(target, Values) else ()


def array_names(target: Target) -> list[str]:
    """Of the arrays that hold the labels of a model of arrays, unless that is just y."""
    names = target.names if isinstance(target, Classes) else [a.name for a in target.arrays]
    return [] if names == ["y"] else names


def by_name(target: Target, answers: Array) -> dict[str, Array]:
    if isinstance(target, Classes):
        return {target.names[0]: answers}
    if target.arrays:
        return apart(target.with_blanks(answers), target.arrays)
    return dict(zip(target.names, answers.T, strict=True))


def rescaled(outputs: Array, source: Target, target: Target) -> Array:
    """One model's outputs, as another with its own standardisation would give them."""
    if isinstance(source, Values) and isinstance(target, Values) and source != target:
        values = source.decode(outputs)
        return target.encode(np.where(target.is_log, values.clip(0), values))
    return outputs
