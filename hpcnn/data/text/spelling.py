"""Which differences between two spellings of a text count, and which do not."""

import re
from collections.abc import Iterable
from functools import cache
from importlib.util import find_spec
from typing import Any

from hpcnn.errors import UserError

# No-break, thin and ideographic spaces are not among these, for they are part of a spelling.
BLANKS = re.compile(r"[ \0\t-\r\x1c-\x1f\x85\u2028\u2029]+")
SPECIAL_SPACE = re.compile(r"[^\S ]")


def require(package: str) -> None:
    if not find_spec(package):
        raise UserError(f"text needs {package}: `pip install sentencepiece sacrebleu`")


def tidy(line: str) -> str:
    return BLANKS.sub(" ", line.replace("\ufeff", "")).strip()


def with_plain_spaces(line: str) -> str:
    return " ".join(line.split())


@cache
def _normaliser() -> Any:
    require("sentencepiece")
    from sentencepiece import SentencePieceNormalizer

    return SentencePieceNormalizer(
        rule_name="nmt_nfkc",
        add_dummy_prefix=False,
        escape_whitespaces=False,
        remove_extra_whitespaces=False,
    )


def normalised(text: str) -> str:
    """By SentencePiece's default rule: NFKC, and no invisible characters."""
    return str(_normaliser().normalize(text))


def would_be_respelt(lines: Iterable[str], tokens: str) -> bool:
    """Whether a normalising vocabulary could not give these lines back as they are."""
    return any(
        SPECIAL_SPACE.search(line) or (tokens != "words" and normalised(line) != line)
        for line in lines
    )


@cache
def _strangers(alphabet: frozenset[str]) -> re.Pattern[str]:
    """A run of characters from outside the alphabet, and the one before it."""
    known = re.escape("".join(sorted(alphabet)))
    return re.compile(f"([{known}]?)([^{known}]+)")


def respelt_within(alphabet: frozenset[str], line: str) -> str:
    """Characters from outside the alphabet are normalised, where that brings them into it."""
    if alphabet.issuperset(line):
        return line

    def respelt(match: re.Match[str]) -> str:
        # An accent may have to merge with the letter before it.
        spellings = match[1] + normalised(match[2]), normalised(match[0])
        return next(filter(alphabet.issuperset, spellings), match[0])

    return _strangers(alphabet).sub(respelt, line)
