"""A text file in a form that DuckDB can read."""

import io
import re
import shutil
import tempfile
from functools import partial
from pathlib import Path

import pyarrow as pa
from charset_normalizer import from_bytes

from hpcnn.errors import UserError

BLOCK_BYTES = 1 << 20
ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
BEYOND_DUCKDB = (".bz2", ".lz4")


def _whole_lines(block: bytes) -> bytes:
    """A full block may end within a character."""
    if len(block) < BLOCK_BYTES:
        return block
    end = max(block.rfind(b"\n"), block.rfind(b"\r")) // 2 * 2
    return block[:end].rstrip(bytes(range(128, 256)))


def as_utf8(path: Path, scratch: Path) -> tuple[Path, str]:
    """The file itself, or else a copy with plain line ends; and its first lines."""
    with pa.input_stream(path) as stream:
        head = sample = stream.read(BLOCK_BYTES)
        if head.isascii() and b"\0" not in head:  # which does not show the encoding
            later = (b for b in iter(partial(stream.read, BLOCK_BYTES), b"") if not b.isascii())
            sample = next(later, b"") + stream.read(BLOCK_BYTES)
    head = _whole_lines(head)
    sample = _whole_lines(sample) or head
    guess = from_bytes(
        sample, cp_isolation=ENCODINGS, threshold=1, preemptive_behaviour=False
    ).best()
    if guess is None or "\0" in str(guess):
        raise UserError(f"{path} is not CSV, JSON Lines or Parquet: save it as one of those")
    is_utf8 = guess.encoding in ("ascii", "utf_8")
    encoding = "utf_8_sig" if is_utf8 else guess.encoding
    text = head.decode(encoding)
    has_one_line_end = set(re.findall(r"\r\n?|\n", text)) in ({"\n"}, {"\r\n"})
    if not (is_utf8 and has_one_line_end) or guess.bom or path.suffix.lower() in BEYOND_DUCKDB:
        with (
            io.TextIOWrapper(pa.input_stream(path), encoding) as original,
            tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=scratch, delete=False) as copy,
        ):
            shutil.copyfileobj(original, copy, BLOCK_BYTES)
        path = Path(copy.name)
    return path, re.sub(r"\r\n?", "\n", text)
