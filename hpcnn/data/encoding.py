"""How raw rows become a network's inputs and targets. It is saved as part of the model."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, TypeAlias, cast

from hpcnn.data.array_features import ArrayFeatures
from hpcnn.data.gaps import joined
from hpcnn.data.image_features import ImageFeatures
from hpcnn.data.named_arrays import NamedArray
from hpcnn.data.table.columns import Category, Number, TableFeatures
from hpcnn.data.target import Classes, Target, Values
from hpcnn.data.text.encoding import TextEncoding, Vocabulary
from hpcnn.data.text.tokenizer import Tokenizer

Features: TypeAlias = ArrayFeatures | TableFeatures


@dataclass(frozen=True)
class Encoding:
    features: Features
    target: Target

    def describe(self) -> list[str]:
        return [self.target.describe(), *self.features.describe()]

    def with_missing(self, missing: Sequence[str]) -> "Encoding":
        """With more values that mean a gap."""
        features, target = self.features, self.target
        if not set(missing) <= set(features.missing):
            features = replace(features, missing=joined(features.missing, missing))
        if not set(missing) <= set(target.missing):
            target = replace(target, missing=joined(target.missing, missing))
        return Encoding(features, target)

    def without_date_limits(self) -> "Encoding":
        """For new data, whose dates may all be beyond those that it was fitted to."""
        if not isinstance(features := self.features, TableFeatures):
            return self
        numbers = [replace(number, limits=()) for number in features.numbers]
        return replace(self, features=replace(features, numbers=numbers))


AnyEncoding: TypeAlias = Encoding | TextEncoding | Tokenizer

KINDS: dict[str, Any] = {
    "rows": Encoding,
    "array": ArrayFeatures,
    "named array": NamedArray,
    "images": ImageFeatures,
    "table": TableFeatures,
    "number": Number,
    "category": Category,
    "classes": Classes,
    "values": Values,
    "text": TextEncoding,
    "tokenizer": Tokenizer,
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
