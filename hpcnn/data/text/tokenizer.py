"""From running text to numbered tokens and back, with all its spaces. A model file holds it."""

import base64
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hpcnn.data.text.encoding import learned_subwords, processor_of
from hpcnn.errors import UserError
from hpcnn.kernels import Array

UNKNOWN = 0  # a character that training never saw. Subwords spell those in bytes
BYTES, LONGEST_LINE = 256, 1000  # SentencePiece skips lines that are much longer


@dataclass(frozen=True)
class Tokenizer:
    context: int  # the tokens that the network sees at once
    characters: str = ""  # in order, numbered from 1
    splitter: str = ""  # or else a SentencePiece model, in base64

    def __getstate__(self) -> dict[str, Any]:
        return {"context": self.context, "characters": self.characters, "splitter": self.splitter}

    @cached_property
    def _processor(self) -> Any:
        return processor_of(base64.b64decode(self.splitter))

    @cached_property
    def _numbers(self) -> Array:
        """Of each code point, with one more for all that are higher."""
        codes = np.fromiter(map(ord, self.characters), np.int64)
        numbers = np.full(codes[-1] + 2, UNKNOWN, np.int32)
        numbers[codes] = np.arange(1, len(codes) + 1)
        return numbers

    def __len__(self) -> int:
        return len(self._processor) if self.splitter else 1 + len(self.characters)

    def encode(self, text: str) -> Array:
        if self.splitter:
            return np.array(self._processor.encode(text.encode(errors="replace")), np.int32)
        codes = np.frombuffer(text.encode("utf-32-le", "replace"), "<u4")
        return self._numbers.take(codes, mode="clip")

    def decode(self, tokens: Sequence[int]) -> str:
        if self.splitter:
            return str(self._processor.decode(list(tokens)))
        return "".join(self.characters[token - 1] for token in tokens if token != UNKNOWN)

    def with_missing(self, missing: Sequence[str]) -> "Tokenizer":
        if missing:
            raise UserError("text has no gaps for --missing to name")
        return self

    def describe(self) -> list[str]:
        unit = "subwords" if self.splitter else "characters"
        return [f"a language model of {len(self):,} {unit}, {self.context:,} at a time"]


def subwords_of(sample: Iterable[str], size: int, context: int) -> Tokenizer:
    lines = [
        line[start : start + LONGEST_LINE]
        for text in sample
        for line in text.split("\n")
        for start in range(0, len(line), LONGEST_LINE)
    ]
    splitter = learned_subwords(
        lines,
        size,
        BYTES,
        byte_fallback=True,
        normalization_rule_name="identity",
        add_dummy_prefix=False,
        remove_extra_whitespaces=False,
        allow_whitespace_only_pieces=True,
    )
    return Tokenizer(context, splitter=splitter)
