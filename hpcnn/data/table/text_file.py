"""A text file, which may be packed, and in any encoding that hpcnn reads."""

import codecs
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, TextIO, cast

import pyarrow as pa

from hpcnn.data.workers import SameFile
from hpcnn.errors import UserError
from hpcnn.system import heartbeat
from hpcnn.system.decoding import as_text

BLOCK = 1 << 20
HEAD_LINES = 30  # at least, however long they are
PACKINGS = {".gz": "gzip", ".zst": "zstd", ".bz2": "bz2", ".lz4": "lz4"}
BEYOND_DUCKDB = (".bz2", ".lz4")


def open_bytes(path: Path) -> IO[bytes]:
    if packing := PACKINGS.get(path.suffix.lower()):
        return cast(IO[bytes], pa.input_stream(path, packing))
    return path.open("rb")


def blocks(text: TextIO) -> Iterator[str]:
    """Of whole lines."""
    while block := text.read(BLOCK) + text.readline():
        heartbeat.beat()
        yield block


def write_copy(pieces: Iterable[str], scratch: Path) -> "TextFile":
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=scratch, delete=False) as copy:
        copy.writelines(pieces)
    return TextFile(Path(copy.name))


def _is_plain_utf8(text: TextIO) -> bool:
    """This unpacks every byte, and so finds a cut end, which DuckDB would take for the true one."""
    try:
        for _ in codecs.iterdecode(iter(partial(text.buffer.read, BLOCK), b""), "utf-8"):
            heartbeat.beat()
    except UnicodeDecodeError:
        return False
    return text.encoding == "utf-8"


class TextFile(SameFile):
    @property
    def is_packed(self) -> bool:
        return self.path.suffix.lower() in PACKINGS

    def suits_duckdb(self, span: range | None = None) -> bool:
        is_known = not self.is_packed or self.path.suffix in PACKINGS.keys() - BEYOND_DUCKDB
        with self.open(span) as text:
            return is_known and _is_plain_utf8(text)

    def bytes_in(self, span: range) -> IO[bytes]:
        return cast(IO[bytes], pa.OSFile(str(self.path)).get_stream(span.start, len(span)))

    def open(self, span: range | None = None) -> TextIO:
        return as_text(open_bytes(self.path) if span is None else self.bytes_in(span))

    @contextmanager
    def as_file(self, span: range) -> Iterator[Path]:
        """DuckDB reads only whole files, so these bytes become one in memory, with no name."""
        with self.path.open("rb") as file, open(os.memfd_create("span"), "wb") as copy:  # noqa: PTH123
            start = span.start
            while sent := os.sendfile(copy.fileno(), file.fileno(), start, span.stop - start):
                start += sent
            yield Path(f"/proc/self/fd/{copy.fileno()}")

    def head(self) -> str:
        """The first lines, which are all of a file that is shorter than a block."""
        with self.open() as text:
            head = next(blocks(text), "")
            head += "".join(islice(text, max(HEAD_LINES - head.count("\n"), 0)))
        if "\0" in head:
            raise UserError(
                f"{self.path} is not CSV, JSON Lines or Parquet, or has a stray zero byte: "
                "save it as one of those"
            )
        return head
