"""The lines of a file. A stray carriage return does not end one, so two files stay in step."""

import codecs
import gzip
import re
import sys
import zlib
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from hpcnn.data.text.spelling import tidy
from hpcnn.decoding import UTF_16_STARTS, open_text
from hpcnn.errors import UserError

CHUNK = 1 << 18
STANDARD_INPUT = "-"


def _opened(path: Path) -> Any:
    if str(path) == STANDARD_INPUT:
        return open(sys.stdin.fileno(), "rb", closefd=False)
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def _file_text(path: Path) -> Iterator[str]:
    with open_text(partial(_opened, path), path, newline="") as text:
        yield from iter(partial(text.read, CHUNK), "")


def _pipe_text(path: Path) -> Iterator[str]:
    """Windows-1252 is told from damaged UTF-8 by all of the bytes, which a pipe cannot wait for."""
    with _opened(path) as pipe:
        blocks = iter(partial(pipe.read1, CHUNK), b"")
        first = next(blocks, b"")
        encoding = next((e for e, mark in UTF_16_STARTS.items() if re.match(mark, first)), "utf-8")
        try:
            yield from codecs.iterdecode(chain([first], blocks), encoding)
        except UnicodeDecodeError as error:
            raise UserError(
                f"the piped text is not {encoding.upper()}: convert it, or name a file instead"
            ) from error


def chunks_of(path: Path) -> Iterator[list[str]]:
    """Whatever whole lines have arrived, so that a pipe gets its answers without waiting."""
    is_file = str(path) != STANDARD_INPUT and path.is_file()
    unfinished: list[str] = []
    has_line_feeds = False
    try:
        for text in _file_text(path) if is_file else _pipe_text(path):
            whole, end, rest = text.rpartition("\n")
            if end:
                yield list(map(tidy, "".join([*unfinished, whole]).split("\n")))
                unfinished, has_line_feeds = [], True
            unfinished.append(rest)
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise UserError(f"{path} is damaged: {error}") from error
    if last := "".join(unfinished):
        # Old Macs ended lines with carriage returns alone.
        yield list(map(tidy, [last] if has_line_feeds else last.removesuffix("\r").split("\r")))


def lines_of(path: Path) -> Iterator[str]:
    return chain.from_iterable(chunks_of(path))


def count_pairs(paths: list[Path]) -> int:
    """Empty lines at the end of a file do not count against it."""
    if len(paths) != 2:
        raise UserError(f"translation takes two files, a source and a target, not {len(paths)}")
    totals, filled = [0, 0], [0, 0]
    for side, path in enumerate(paths):
        for line in lines_of(path):
            totals[side] += 1
            filled[side] = totals[side] if line else filled[side]
    if min(totals) < max(filled):
        raise UserError(f"{paths[0]} has {totals[0]:,} lines, but {paths[1]} has {totals[1]:,}")
    return min(totals)
