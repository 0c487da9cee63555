import io
from pathlib import Path

import pytest

from hpcnn.config.flags import _read_config
from hpcnn.errors import UserError
from hpcnn.system.decoding import as_text

TEXT = "Er sagte „schön“ über Köln, " * 900 + "5 €\r\n"


def decoded(content):
    return as_text(io.BytesIO(content), newline="").read()


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
)
def test_text_comes_back(encoding):
    assert decoded(TEXT.encode(encoding)) == TEXT


@pytest.mark.parametrize("stray, read", [(b"\xe9", "é"), (b"\xff\xfe", "ÿþ"), (b"\x81", "\ufffd")])
def test_a_stray_byte_changes_nothing_around_it(stray, read):
    assert decoded(TEXT.encode() + stray + TEXT.encode()) == TEXT + read + TEXT


def test_utf_16_that_is_cut_within_a_character_is_refused():
    with pytest.raises(UserError, match="damaged UTF-16"):
        decoded(TEXT.encode("utf-16")[:-1])


def test_options_saved_as_utf_16():
    Path("o.toml").write_text('target = "größe"', "utf-16")
    assert _read_config(Path("o.toml"), ["target"]) == {"target": "größe"}
