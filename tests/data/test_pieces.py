"""A table means the same when it is cut into pieces."""

import csv
import io
import json
import pickle
import zlib
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from hpcnn.data.digest import Digest
from hpcnn.data.table import cutting
from hpcnn.data.table.text_file import TextFile
from hpcnn.data.workers import ALONE, SameFile
from hpcnn.errors import UserError
from tests.data.tables import cut_finely, opened, read

CELLS = st.text('ab,"\n ', max_size=6)


@settings(max_examples=150)
@given(
    st.lists(st.tuples(CELLS, CELLS), max_size=30),
    st.sampled_from(["\n", "\r\n"]),
    st.integers(9, 40),
)
def test_cuts_fall_between_rows(rows, end, step):
    text = io.StringIO()
    csv.writer(text, lineterminator=end).writerows(rows)
    Path("d.csv").write_bytes(raw := ('A "title"' + end + text.getvalue()).encode())
    file = TextFile(Path("d.csv"))
    spans = cutting.at_rows(file, cutting.at_lines(file, step, 1), 1, ",", ALONE)
    pieces = (io.StringIO(raw[span.start : span.stop].decode(), newline="") for span in spans)
    assert [tuple(row) for piece in pieces for row in csv.reader(piece)][1:] == rows


NOTES = [f"line\n{n},2\n" if n % 3 else f"é {n}" for n in range(300)]
BODY = "n,note\n" + "".join(f'{n % 7},"{note}"\n' for n, note in enumerate(NOTES))
FORMS = {
    "plain": BODY.encode(),
    "windows": BODY.replace('"\n', '"\r\n').encode(),
    "titled": f'Notes of the 5" probe\n\n{BODY}'.encode(),
    "UTF-16": BODY.encode("utf-16"),
    "late Windows-1252": BODY.encode().replace("é 297".encode(), b"\xe9 297"),
    "late comment": f"{BODY}# the end\n".encode(),
    "empty rows below": (BODY + ",\n" * 500).encode(),
    "totals": f"{BODY}{sum(n % 7 for n in range(300))},Total\n".encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_text_in_pieces(form, monkeypatch):
    cut_finely(monkeypatch, 100)
    Path("d.csv").write_bytes(FORMS[form])
    with opened("d.csv") as table:
        pieces = list(table.read(["note"]))
        assert len(table.parts[0].spans) > 3
    assert [note for cells in pieces for note in cells.columns["note"].to_pylist()] == NOTES
    assert len(read("d.csv", every_row=True)["n"]) == 300 + (form == "totals")


def test_a_quote_within_a_cell_opens_nothing(monkeypatch):
    cut_finely(monkeypatch, 20)
    Path("d.csv").write_text(BODY.replace("\n", '\n1,5" probe\n', 1))
    assert read("d.csv")["note"] == ['5" probe', *NOTES]


def test_cells_that_hold_what_looks_like_rows():
    rows = "".join(f'{n},"a\n' + "1,2,3\n" * (n % 20) + 'x,y",z\n' for n in range(120_000))
    Path("d.csv").write_text("a,b,c\n" + "1,b,z\n" * 600 + rows)
    assert read("d.csv", wanted=["a"])["a"][600:] == list(map(str, range(120_000)))


@pytest.mark.parametrize("indent, is_cut", [(None, True), (0, None), ("array", False)])
def test_json_in_pieces(indent, is_cut, monkeypatch):
    cut_finely(monkeypatch, 40)
    rows = [{"n": n, "inner": {"note": note}} for n, note in enumerate(NOTES)]
    lines = (json.dumps(row, indent=None if indent == "array" else indent) for row in rows)
    Path("d.json").write_text(
        "[" + ",\n".join(lines) + "]" if indent == "array" else "\n".join(lines)
    )
    with opened("d.json") as table:
        found = [cells.columns["inner.note"].to_pylist() for cells in table.read(["inner.note"])]
        assert is_cut in (None, len(table.parts[0].spans) > 1)
    assert [note for piece in found for note in piece] == NOTES


@pytest.mark.parametrize(
    "early, late",
    [
        ({"a": 1, "v": [1, 2]}, {"b": True, "a": "x", "v": [1.5, 2]}),
        ({"s": {"p": 1}, "f": None}, {"s": {"q": 2}, "f": False}),
        ({"t": 1}, {"T": 2}),
    ],
)
def test_json_whose_keys_and_types_change_late(early, late, monkeypatch):
    Path("d.jsonl").write_text(
        "".join(json.dumps(row) + "\n" for row in [early] * 99 + [late] * 99)
    )
    whole = read("d.jsonl")
    cut_finely(monkeypatch, 30)
    assert list(read("d.jsonl").items()) == list(whole.items())


@pytest.mark.parametrize("group, spans", [(7, 21), (100, 3), (299, 0)])
def test_parquet_in_pieces(group, spans, monkeypatch):
    cut_finely(monkeypatch, 10)
    columns = {"n": [1] * 299 + [299], "note": pa.array([*NOTES[:-1], "Total"]).dictionary_encode()}
    parquet.write_table(pa.table(columns), "d.parquet", row_group_size=group)
    with opened("d.parquet") as table:
        sizes = [list(map(len, table.read([name]))) for name in columns]
        assert sizes[0] == sizes[1] and len(table.parts[0].spans) == spans
    assert read("d.parquet")["note"] == NOTES[:-1]


def test_a_late_fault_has_its_own_line(monkeypatch):
    cut_finely(monkeypatch, 50)
    Path("d.csv").write_text("title\nx,y\n" + "1,2\n" * 700 + "3\n" + "1,2\n" * 99)
    with pytest.raises(UserError, match=r"^d\.csv, line 703:"):
        read("d.csv")


@given(st.binary(max_size=300), st.lists(st.integers(0, 300), max_size=4))
def test_checksums_of_pieces_give_that_of_the_whole(raw, cuts):
    whole = Digest()
    for start, stop in pairwise([0, *sorted(cuts), 300]):
        (piece := Digest()).add("x", np.frombuffer(raw[start:stop], np.uint8))
        whole.extend(pickle.loads(pickle.dumps(piece)))
    assert whole == {"x": zlib.crc32(raw)}


def test_another_file_of_the_same_name_is_not_taken_for_it():
    Path("d.csv").write_text("mine")
    sent = pickle.dumps(SameFile(Path("d.csv")))
    assert pickle.loads(sent).path == Path("d.csv")
    Path("d.csv").write_text("theirs")
    with pytest.raises(FileNotFoundError):
        pickle.loads(sent)
