"""The one place where users' bytes become text: UTF-8, UTF-16 or Windows-1252."""

import codecs
import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, TextIO

from hpcnn.errors import UserError

Opener = Callable[[], IO[bytes]]  # gives the bytes from their start, each time it is called

BLOCK_BYTES = 1 << 20
UTF_16_STARTS = {
    "utf-16": rb"\xff\xfe|\xfe\xff",
    "utf-16-le": rb"([^\0]\0){2}",
    "utf-16-be": rb"(\0[^\0]){2}",
}
# Windows-1252 is well-formed UTF-8 only by accident, in far fewer of its accents than this.
ACCIDENTS = 0.1


def is_binary(start: bytes) -> bool:
    """Only in UTF-16 does text have zero bytes, and there no more than two in a row."""
    is_utf_16 = any(re.match(pattern, start) for pattern in UTF_16_STARTS.values())
    return (b"\0\0\0" if is_utf_16 else b"\0") in start


def encoding_of(opener: Opener, name: object) -> str:
    """Judged from all the bytes, since the first accent may come anywhere."""
    decoder = codecs.getincrementaldecoder("utf-8")("ignore")
    stray_bytes = accents = 0
    with opener() as stream:
        block = start = stream.read(BLOCK_BYTES)
        for encoding, pattern in UTF_16_STARTS.items():
            if re.match(pattern, start):
                return encoding
        while block:
            if not block.isascii():
                text = decoder.decode(block)
                stray_bytes += len(block) - len(text.encode())
                accents += len(text) - len(text.encode("ascii", "ignore"))
            block = stream.read(BLOCK_BYTES)
    is_marked = start.startswith(codecs.BOM_UTF8)
    if not stray_bytes:
        return "utf-8-sig" if is_marked else "utf-8"
    if not is_marked and accents < ACCIDENTS * stray_bytes:
        return "cp1252"
    with io.TextIOWrapper(opener(), "utf-8", "surrogateescape") as lines:
        line = next((n for n, text in enumerate(lines, 1) if re.search("[\udc80-\udcff]", text)), 1)
    raise UserError(f"{name} is damaged UTF-8: correct the stray byte in line {line}")


@contextmanager
def open_text(
    opener: Opener, name: object, newline: str | None = None, encoding: str | None = None
) -> Iterator[TextIO]:
    """A stream of any length, without its byte order mark. `newline` is as for `open`.

    `encoding` is what `encoding_of` gave, for a file that is opened many times.
    """
    encoding = encoding or encoding_of(opener, name)
    try:
        with io.TextIOWrapper(opener(), encoding, newline=newline) as text:
            yield text
    except UnicodeDecodeError as error:
        raise UserError(
            f"{name} is damaged, or is not UTF-8, UTF-16 or Windows-1252: save it as UTF-8"
        ) from error


def decode(data: bytes, name: object) -> str:
    """For what fits in memory. Line ends stay as they are."""
    with open_text(partial(io.BytesIO, data), name, newline="") as text:
        return text.read()
