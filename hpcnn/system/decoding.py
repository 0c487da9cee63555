"""The one place where users' bytes become text: UTF-8, UTF-16 or Windows-1252."""

import codecs
import io
from json import detect_encoding
from typing import IO, TextIO

from hpcnn.errors import UserError


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    """Its accents are not UTF-8, so this reads whole files of it, and stray bytes too."""
    assert isinstance(error, UnicodeDecodeError)
    if not error.encoding.startswith("utf-8"):
        raise UserError(f"the text is damaged {error.encoding.upper()}: save it again")
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("hpcnn", _as_windows_1252)


def as_text(stream: IO[bytes], newline: str | None = None) -> TextIO:
    """Without its byte order mark. `newline` is as for `open`."""
    buffered = io.BufferedReader(stream)  # type: ignore[type-var]
    return io.TextIOWrapper(buffered, detect_encoding(buffered.peek(4)[:4]), "hpcnn", newline)
