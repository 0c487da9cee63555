"""From text to numbered words and back. It is saved as part of the model."""

import base64
import io
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, pairwise
from typing import Any

import numpy as np

from hpcnn.data.text.spelling import require, respelt_within, tidy, with_plain_spaces
from hpcnn.errors import UserError
from hpcnn.kernels import Array

END, UNKNOWN, RESERVED = 0, 1, 2  # END also starts the decoder
MOST_PIECES = 500_000
SPACE_PIECE = "\N{LOWER ONE EIGHTH BLOCK}"
SPLIT_CHARACTERS = 1 << 16  # at a time, since SentencePiece is slower than linear in a line
WORD_OR_SPECIAL_SPACE = re.compile(r"\S+| ?[^\S ]\s*")


@dataclass(frozen=True)
class Vocabulary:
    """Words are numbered from RESERVED up, the commonest first."""

    words: list[str]
    splitter: str = ""  # a SentencePiece model in base64; without one, spaces part the words
    verbatim: bool = False  # or else all spaces are alike, and subwords are in NFKC

    def __len__(self) -> int:
        return RESERVED + len(self.words)

    def __getstate__(self) -> dict[str, Any]:
        return {"words": self.words, "splitter": self.splitter, "verbatim": self.verbatim}

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.words, RESERVED)}

    @cached_property
    def _processor(self) -> Any:
        return processor_of(base64.b64decode(self.splitter))

    @cached_property
    def _alphabet(self) -> frozenset[str]:
        return frozenset(" ").union(*self.words)

    def split(self, line: str) -> list[str]:
        if not self.splitter:
            return WORD_OR_SPECIAL_SPACE.findall(line) if self.verbatim else line.split()
        line = respelt_within(self._alphabet, line) if self.verbatim else with_plain_spaces(line)
        parts = (line[i : i + SPLIT_CHARACTERS] for i in range(0, len(line), SPLIT_CHARACTERS))
        return [piece for part in parts for piece in self._processor.encode(part, out_type=str)]

    def join(self, words: list[str]) -> str:
        if self.splitter:
            text = "".join(words).replace(SPACE_PIECE, " ")
        else:
            text = "".join(
                word if word.isspace() or before.isspace() else f" {word}"
                for before, word in pairwise(["", *words])
            )
        return tidy(text) if self.verbatim else with_plain_spaces(text)

    def numbers(self, words: Sequence[str]) -> list[int]:
        """With the end marker."""
        known = self._numbers
        return [*(known.get(word, UNKNOWN) for word in words), END]


def _check_size(size: int) -> None:
    if size > MOST_PIECES:
        raise UserError(f"--vocabulary can be at most {MOST_PIECES:,}")


def processor_of(model: bytes) -> Any:
    require("sentencepiece")
    from sentencepiece import SentencePieceProcessor

    return SentencePieceProcessor(model_proto=model)


def learned_subwords(lines: list[str], size: int, reserved: int = 0, **spelling: Any) -> str:
    """A SentencePiece model in base64. It has at least every letter, and the reserved pieces."""
    _check_size(size)
    require("sentencepiece")
    from sentencepiece import SentencePieceTrainer

    model, letters = io.BytesIO(), len(set(chain.from_iterable(lines)))
    try:
        SentencePieceTrainer.train(
            sentence_iterator=iter(lines),
            model_writer=model,
            model_type="bpe",
            vocab_size=max(size, letters + reserved + 16),
            hard_vocab_limit=False,
            character_coverage=1.0,
            bos_id=-1,
            eos_id=-1,
            minloglevel=2,
            **spelling,
        )
    except RuntimeError as error:
        raise UserError(f"cannot learn subwords: {re.sub(r'.*] ', '', str(error))}") from error
    return base64.b64encode(model.getvalue()).decode()


def fit_vocabulary(
    lines: list[str], tokens: str, size: int | None, verbatim: bool = False
) -> Vocabulary:
    """By default a small corpus gets a small one, so that each word is seen often enough."""
    if tokens == "characters":
        raise UserError("translation takes --tokens subwords or words")
    lines = lines if verbatim else list(map(with_plain_spaces, lines))
    if tokens == "words":
        _check_size(size or 0)
        counts = Counter(chain.from_iterable(map(Vocabulary([], "", verbatim).split, lines)))
        # Words that occur once train the unknown word, unless a size asks for them.
        words = [word for word, n in counts.most_common(size or 100_000) if size or n > 1]
        return Vocabulary(words, "", verbatim)
    size = size or min(max(sum(map(len, lines)) // 400, 200), 32_000)
    spelling: dict[str, Any] = {"normalization_rule_name": "identity"} if verbatim else {}
    empty = Vocabulary([], learned_subwords(lines, size, **spelling), verbatim)
    # A piece that only builds longer ones here may still be needed for a new word.
    pieces = list(map(empty._processor.id_to_piece, range(1, len(empty._processor))))
    counts = Counter(chain.from_iterable(map(replace(empty, words=pieces).split, lines)))
    return replace(empty, words=sorted(pieces, key=lambda piece: -counts[piece]))


@dataclass(frozen=True)
class TextEncoding:
    source: Vocabulary
    target: Vocabulary
    translations: str = ""  # each source word's likeliest target words, as int32 in base64

    @cached_property
    def shortlists(self) -> Array:
        return np.frombuffer(base64.b64decode(self.translations), "<i4").reshape(
            len(self.source), -1
        )

    def with_missing(self, missing: Sequence[str]) -> "TextEncoding":
        if missing:
            raise UserError("parallel text has no gaps for --missing to name")
        return self

    def describe(self) -> list[str]:
        unit = "subwords" if self.target.splitter else "words"
        return [f"translation from {len(self.source):,} {unit} into {len(self.target):,}"]
