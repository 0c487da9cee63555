"""Cutting a text file into spans of whole rows, at places that depend on the file alone."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hpcnn.data.table.parts import Batch, Span
from hpcnn.data.table.text_file import BLOCK, TextFile, open_bytes
from hpcnn.data.workers import Workers
from hpcnn.errors import UserError
from hpcnn.system import heartbeat

QUOTE, NEWLINE = b'"\n'
OTHER_BYTES = bytes(set(range(256)) - {QUOTE, NEWLINE})
MOST_BYTES = 1 << 25  # that a span is meant to have, however long its rows
MOST_STEPS = 4  # in a span, where long cells or a packing leave no place to cut
NEARBY_BYTES = 64


def step_for(head: str, rows: int) -> int:
    """About how many bytes so many rows take, to judge by the start of the file."""
    return min(rows * len(head) // max(head.count("\n"), 1) + 1, MOST_BYTES)


def _between(cuts: list[int]) -> list[Span]:
    return [range(*ends) for ends in pairwise(cuts)]


def whole(text: TextFile) -> Span:
    return range(text.path.stat().st_size)


def at_lines(
    text: TextFile, step: int, top: int = 0, allows: Callable[[bytes, bytes], bool] | None = None
) -> list[Span]:
    """Nearly equal spans of at least a step, or none if the bytes of the file are not its lines.

    The first includes the `top` lines. A cut may be allowed by the bytes before and after it.
    """
    with text.open() as decoded:
        if text.is_packed or not decoded.encoding.startswith("utf-8"):
            return []
    size, cuts = len(whole(text)), [0]
    with text.path.open("rb") as file:
        start = sum(len(file.readline(MOST_BYTES)) for _ in range(top))
        count = (size - start) // step
        for number in range(1, count):
            heartbeat.beat()
            file.seek(start + (size - start) * number // count)
            if file.readline(step).endswith(b"\n") and cuts[-1] < (cut := file.tell()) < size:
                before = min(cut, NEARBY_BYTES)
                file.seek(cut - before)
                if not allows or allows(file.read(before), file.read(NEARBY_BYTES)):
                    cuts.append(cut)
    return _between([*cuts, size])


def has_open_quotes(lines: str) -> bool:
    """Whether one of them has an odd number."""
    marks = lines.encode().translate(None, OTHER_BYTES)
    return marks.count(b'"') != 2 * marks.count(b'""')


class _Quotes(NamedTuple):
    """Of some lines, which start outside a quoted cell (0) or within one (1): nobody knows yet."""

    number: int
    are_regular: tuple[bool, ...] = (True, True)  # whether each that would open a cell starts one
    row_start: int | None = None  # the first, if they start within a cell


def _quotes(text: TextFile, separator: str, top: int, span: Span) -> _Quotes:
    heartbeat.beat()
    raw = text.bytes_in(span).read(len(span))
    raw = raw if span.start else raw.split(b"\n", top)[-1]
    if QUOTE not in raw:
        return _Quotes(0)
    data = np.frombuffer(b"\n" + raw, np.uint8)
    places = np.flatnonzero(data == QUOTE)
    before = data[places - 1]
    may_open = (before == ord(separator)) | (before == NEWLINE) | (before == QUOTE)
    regular = bool(may_open[0::2].all()), bool(may_open[1::2].all())
    ends = np.flatnonzero(data == NEWLINE)
    row_starts = ends[np.searchsorted(places, ends) % 2 == 1]
    return _Quotes(len(places), regular, int(row_starts[0]) if len(row_starts) else None)


def at_rows(
    text: TextFile, lines: list[Span], top: int, separator: str, workers: Workers
) -> list[Span]:
    """Those spans of lines, with any cut that falls within a quoted cell moved to its row's end.

    Counting the quotes tells where those are, unless one stands in the middle of a cell, as in 5".
    """
    if len(lines) < 2:
        return lines
    cuts, is_within = list[int](), 0
    found = list(workers.map(partial(_quotes, text, separator, top), lines))
    for span, quotes in zip(lines, found, strict=True):
        if not quotes.are_regular[is_within]:
            return []
        offset = quotes.row_start if is_within else 0
        if offset is not None and span.start + offset < lines[-1].stop:
            cuts.append(span.start + offset)
        is_within = (is_within + quotes.number) % 2
    return _between([*dict.fromkeys(cuts), lines[-1].stop])


def are_short(spans: list[Span], step: int) -> bool:
    """Whether there are some, and memory can hold each."""
    return 0 < max(map(len, spans), default=0) <= MOST_STEPS * step


def short_enough(text: TextFile, spans: list[Span], step: int) -> list[Span]:
    """Those spans, or else the whole file as one, or none if even that is too long."""
    if are_short(spans, step):
        return spans
    with open_bytes(text.path) as file:
        sizes = accumulate(map(len, iter(partial(file.read, BLOCK), b"")))
        return [whole(text)] if all(size <= MOST_STEPS * step for size in sizes) else []


def read_span(
    text: TextFile,
    span: Span | None,
    spans: Sequence[Span],
    read: Callable[[Path, bool], Iterable[Batch]],
) -> Iterator[Batch]:
    """`read` takes a file, and whether that starts where `text` does."""
    if span is None or len(spans) == 1:
        yield from read(text.path, True)
        return
    try:
        with text.as_file(span) as path:
            yield from read(path, not span.start)
    except UserError:
        for _ in read(text.path, True):  # to fail with the number that the line has there
            heartbeat.beat()
        raise
