"""How raw rows become a network's inputs and targets. It is saved as part of the model."""

import json
import math
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, TypeAlias, cast

import numpy as np

from hpcnn.data.rows import Expansion
from hpcnn.data.table.columns import Category, Number, TableFeatures
from hpcnn.data.target import Classes, Target, Values
from hpcnn.data.text.encoding import TextEncoding, Vocabulary
from hpcnn.errors import UserError
from hpcnn.kernels import Array, cpu


@dataclass(frozen=True)
class ArrayFeatures:
    """(x - mean) / scale, with NaN as the mean. Images have one mean and scale for all pixels."""

    shape: list[int]
    mean: list[float]
    scale: list[float]

    @cached_property
    def width(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def expansion(self) -> Expansion:
        return Expansion(self.width)

    @property
    def vocabularies(self) -> list[int]:
        return []

    @property
    def origins(self) -> tuple[list[str], list[str]]:
        """The raw column behind each column of x, and of the ids."""
        return list(map(str, range(self.width))), []

    def describe(self) -> list[str]:
        return []

    @cached_property
    def _float32_mean_and_gain(self) -> tuple[Array, Array]:
        mean, scale = (np.resize(part, self.width) for part in (self.mean, self.scale))
        return mean.astype(np.float32), (1 / scale).astype(np.float32)

    def encode(self, x: Array) -> Array:
        if x.ndim < 1 or math.prod(x.shape[1:]) != self.width or x.dtype.kind not in "buif":
            raise UserError(
                f"the model takes rows of {self.width} numbers, not {x.dtype} of shape {x.shape}"
            )
        mean, gain = self._float32_mean_and_gain
        x = x.reshape(len(x), self.width)
        if x.itemsize >= 4 and x.dtype != np.float32:  # centred before it is rounded to float32
            x, mean = x - np.array(self.mean), np.zeros_like(mean)
        encoded = np.empty(x.shape, np.float32)
        if not cpu.standardise(np.ascontiguousarray(x, np.float32), mean, gain, encoded):
            raise UserError("x holds an infinite value")
        return encoded


@dataclass(frozen=True)
class ImageFeatures(ArrayFeatures):
    """Image files, which are cached as bytes. Each channel has a mean and a scale."""

    @cached_property
    def expansion(self) -> Expansion:
        return Expansion(self.width, pixels=tuple(zip(self.mean, self.scale, strict=True)))

    def describe(self) -> list[str]:
        return ["images of {1} x {0} pixels".format(*self.shape)]

    def encode(self, x: Array) -> Array:
        if x.dtype != np.uint8 or list(x.shape[1:]) != self.shape:
            raise UserError(
                f"the model takes images, or bytes in rows of {self.shape}, not {x.dtype}{x.shape}"
            )
        return x.reshape(len(x), self.width)


Features: TypeAlias = ArrayFeatures | TableFeatures


@dataclass(frozen=True)
class Encoding:
    features: Features
    target: Target

    def describe(self) -> list[str]:
        return [self.target.describe(), *self.features.describe()]


AnyEncoding: TypeAlias = Encoding | TextEncoding

KINDS: dict[str, Any] = {
    "rows": Encoding,
    "array": ArrayFeatures,
    "images": ImageFeatures,
    "table": TableFeatures,
    "number": Number,
    "category": Category,
    "classes": Classes,
    "values": Values,
    "text": TextEncoding,
    "vocabulary": Vocabulary,
}


def to_json(encoding: AnyEncoding) -> str:
    names = {kind: name for name, kind in KINDS.items()}

    def fields_of(part: Any) -> dict[str, Any]:
        # Without defaults, a new field changes neither old models nor the sum of their data.
        told = (f.name for f in fields(part) if getattr(part, f.name) != f.default)
        return {"kind": names[type(part)], **{name: getattr(part, name) for name in told}}

    return json.dumps(encoding, default=fields_of)


def from_json(text: str | bytes) -> AnyEncoding:
    return cast(
        AnyEncoding, json.loads(text, object_hook=lambda part: KINDS[part.pop("kind")](**part))
    )
