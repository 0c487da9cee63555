"""From text to numbered words and back. It is saved as part of the model."""

import base64
import io
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from itertools import chain
from typing import Any

import numpy as np

from hpcnn.errors import UserError
from hpcnn.kernels import Array

END, UNKNOWN, RESERVED = 0, 1, 2  # END also starts the decoder
MOST_PIECES = 500_000


def require(package: str) -> None:
    if not find_spec(package):
        raise UserError(f"translation needs {package}: `pip install sentencepiece sacrebleu`")


@dataclass(frozen=True)
class Vocabulary:
    """Words are numbered from RESERVED up, the commonest first."""

    words: list[str]
    splitter: str = ""  # a SentencePiece model in base64; without one, spaces part the words

    def __len__(self) -> int:
        return RESERVED + len(self.words)

    def __getstate__(self) -> dict[str, Any]:
        return {"words": self.words, "splitter": self.splitter}

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.words, RESERVED)}

    @cached_property
    def _processor(self) -> Any:
        require("sentencepiece")
        from sentencepiece import SentencePieceProcessor

        return SentencePieceProcessor(model_proto=base64.b64decode(self.splitter))

    def split(self, line: str) -> list[str]:
        return list(self._processor.encode(line, out_type=str)) if self.splitter else line.split()

    def join(self, words: list[str]) -> str:
        text = (
            "".join(words).replace("\N{LOWER ONE EIGHTH BLOCK}", " ")
            if self.splitter
            else " ".join(words)
        )
        return " ".join(text.split())

    def numbers(self, words: Sequence[str]) -> list[int]:
        """With the end marker."""
        known = self._numbers
        return [*(known.get(word, UNKNOWN) for word in words), END]


def _splitter(lines: list[str], size: int) -> Any:
    require("sentencepiece")
    from sentencepiece import SentencePieceTrainer

    model, letters = io.BytesIO(), len(set(chain.from_iterable(lines)))
    try:
        SentencePieceTrainer.train(
            sentence_iterator=iter(lines),
            model_writer=model,
            model_type="bpe",
            vocab_size=max(size, letters + 16),
            hard_vocab_limit=False,
            character_coverage=1.0,
            bos_id=-1,
            eos_id=-1,
            minloglevel=2,
        )
    except RuntimeError as error:
        raise UserError(f"cannot learn subwords: {re.sub(r'.*] ', '', str(error))}") from error
    return base64.b64encode(model.getvalue()).decode()


def fit_vocabulary(lines: list[str], tokens: str, size: int | None) -> Vocabulary:
    """By default a small corpus gets a small one, so that each word is seen often enough."""
    if (size or 0) > MOST_PIECES:
        raise UserError(f"--vocabulary can be at most {MOST_PIECES:,}")
    if tokens == "words":
        counts = Counter(chain.from_iterable(map(str.split, lines)))
        # Words that occur once train the unknown word, unless a size asks for them.
        return Vocabulary([w for w, n in counts.most_common(size or 100_000) if size or n > 1])
    size = size or min(max(sum(map(len, lines)) // 400, 200), 32_000)
    empty = Vocabulary([], _splitter(lines, size))
    counts = Counter(chain.from_iterable(map(empty.split, lines)))
    # A piece that only builds longer ones here may still be needed for a new word.
    pieces = map(empty._processor.id_to_piece, range(1, len(empty._processor)))
    return Vocabulary(sorted(pieces, key=lambda piece: -counts[piece]), empty.splitter)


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

    def describe(self) -> list[str]:
        unit = "subwords" if self.target.splitter else "words"
        return [f"translation from {len(self.source):,} {unit} into {len(self.target):,}"]
