"""The lines of a file. A stray carriage return does not end one, so two files stay in step."""

import codecs
import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

from hpcnn.data.text.spelling import tidy
from hpcnn.errors import UserError
from hpcnn.system import heartbeat
from hpcnn.system.decoding import as_text

CHUNK, PASSAGE = 1 << 18, 1 << 15
STANDARD_INPUT = "-"


def _bytes_of(path: Path) -> Any:
    if str(path) == STANDARD_INPUT:
        return io.FileIO(sys.stdin.fileno(), closefd=False)
    return gzip.open(path) if path.suffix.lower() == ".gz" else io.FileIO(path)


@contextmanager
def _opened(path: Path) -> Iterator[TextIO]:
    try:
        with as_text(_bytes_of(path)) as text:
            yield text
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise UserError(f"{path} is damaged: {error}") from error


def passages_of(path: Path) -> Iterator[str]:
    """Whole lines, unless they are very long. All kinds of line end become a line feed."""
    with _opened(path) as text:
        while passage := text.read(PASSAGE) + text.readline(PASSAGE):
            heartbeat.beat()
            if "\0" in passage:
                raise UserError(f"{path} is not plain text")
            yield passage


def _arrivals(path: Path) -> Iterator[str]:
    with _opened(path) as text:  # whose own read would wait for a whole chunk
        blocks = iter(partial(text.buffer.read1, CHUNK), b"")  # type: ignore[attr-defined]
        yield from codecs.iterdecode(blocks, text.encoding, str(text.errors))


def chunks_of(path: Path) -> Iterator[list[str]]:
    """Whatever whole lines have arrived, so that a pipe gets its answers without waiting."""
    unfinished: list[str] = []
    has_line_feeds = False
    for text in _arrivals(path):
        heartbeat.beat()
        whole, end, rest = text.rpartition("\n")
        if end:
            yield list(map(tidy, "".join([*unfinished, whole]).split("\n")))
            unfinished, has_line_feeds = [], True
        unfinished.append(rest)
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
