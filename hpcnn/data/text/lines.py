"""The lines of a file. A stray carriage return does not end one, so two files stay in step."""

import gzip
import sys
import zlib
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import Any

from hpcnn.errors import UserError

CHUNK_BYTES = 1 << 18
STANDARD_INPUT = "-"


def tidy(line: str) -> str:
    return " ".join(line.replace("\0", " ").replace("\ufeff", "").split())


def _opened(path: Path) -> Any:
    if str(path) == STANDARD_INPUT:
        return nullcontext(sys.stdin.buffer)
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def chunks_of(path: Path) -> Iterator[list[str]]:
    """Whatever whole lines have arrived, so that a pipe gets its answers without waiting."""
    rest, seen = b"", 0
    try:
        with _opened(path) as file:
            while (more := file.read1(CHUNK_BYTES)) or rest:
                if not (more or seen):  # a file with no line feed at all, as old Macs wrote
                    rest = rest.removesuffix(b"\r").replace(b"\r", b"\n")
                whole, end, rest = (rest + (more or b"\n")).rpartition(b"\n")
                if end:
                    yield (lines := list(map(tidy, whole.decode().split("\n"))))
                    seen += len(lines)
    except UnicodeDecodeError as error:
        line = seen + error.object[: error.start].count(b"\n") + 1
        raise UserError(f"{path}, line {line}, is not UTF-8: save the file as that") from error
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise UserError(f"{path} is damaged: {error}") from error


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
