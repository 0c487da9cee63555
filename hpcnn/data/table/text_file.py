"""A text file, which may be packed, and in any encoding that hpcnn reads."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, TextIO, cast

import pyarrow as pa

from hpcnn.decoding import encoding_of, is_binary, open_text
from hpcnn.errors import UserError

BLOCK, START_BYTES = 1 << 20, 1 << 16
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
        yield block


def write_copy(pieces: Iterable[str], scratch: Path) -> Path:
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=scratch, delete=False) as copy:
        copy.writelines(pieces)
    return Path(copy.name)


class TextFile:
    def __init__(self, path: Path) -> None:
        with open_bytes(path) as stream:
            if is_binary(stream.read(START_BYTES)):
                raise UserError(
                    f"{path} is not CSV, JSON Lines or Parquet, or has a stray zero byte: "
                    "save it as one of those"
                )
        # This unpacks every byte, and so finds a cut end, which DuckDB would take for the true one.
        self.path, self._encoding = path, encoding_of(lambda: open_bytes(path), path)

    @property
    def suits_duckdb(self) -> bool:
        suffix = self.path.suffix
        is_known = suffix.lower() not in PACKINGS or suffix in PACKINGS.keys() - BEYOND_DUCKDB
        return is_known and self._encoding == "utf-8"

    @contextmanager
    def open(self) -> Iterator[TextIO]:
        with open_text(lambda: open_bytes(self.path), self.path, encoding=self._encoding) as text:
            yield text

    def head(self) -> str:
        """The first lines, which are all of a file that is shorter than a block."""
        with self.open() as text:
            head = next(blocks(text), "")
            head += "".join(islice(text, max(HEAD_LINES - head.count("\n"), 0)))
        return head
