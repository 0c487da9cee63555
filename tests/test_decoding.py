from pathlib import Path

import pytest

from hpcnn import decoding
from hpcnn.errors import UserError
from hpcnn.flags import _read_config

TEXT = "Er sagte „groß“ über Köln, " + "schön für Ärzte, " * 5 + "5 €\r\n"


@pytest.mark.parametrize("block", [5, 1 << 20])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
)
def test_text_comes_back(encoding, block, monkeypatch):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", block)
    assert decoding.decode(TEXT.encode(encoding), "f") == TEXT


@pytest.mark.parametrize("stray", [b"\xe9", b"\xff\xfe", b"\xc3"])
def test_a_stray_byte_does_not_change_the_encoding(stray):
    with pytest.raises(UserError, match=r"f is damaged UTF-8.* line 2"):
        decoding.decode("é\n".encode() + stray, "f")


def test_options_saved_as_utf_16():
    Path("o.toml").write_text('target = "größe"', "utf-16")
    assert _read_config(Path("o.toml"), ["target"]) == {"target": "größe"}
