"""Finding the table in a file, whatever is around it."""

import io
import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from hpcnn.data.table import numbers, parts
from hpcnn.data.table.cells import QUOTED_NA
from hpcnn.data.table.formulas import as_text
from hpcnn.errors import UserError
from tests.data.tables import opened, read
from tests.support import corpus_from


def table_in(content, expected=(), **how):
    Path("d.txt").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read("d.txt", expected=expected, **how)


SIZES = {"w": ["1.5", "30"], "h": ["2", "4"]}
AROUND_THE_TABLE = {
    "spaces": "w h\n1.5 2\n30 4\n",
    "aligned": "   w    h\n----  ---\n 1.5    2\n\n  30    4  \n",
    "padded with tabs": "w\t\th\n1.5\t2\n30\t\t4\n",
    "commented header": '# made by a 5" probe\n# w h\n# step=2 seed=1\n1.5 2\n30 4\n',
    "tight commented header": "#w h\n1.5 2\n30 4\n",
    "introduced header": "# columns: w h\n1.5 2\n30 4\n",
    "commented header with commas": "# w,h\n1.5,2\n# w,h\n30,4\n",
    "commented header with tabs": "#\tw\th\n1.5\t2\n30\t4\n",
    "comments": "# two words\nw h\n1.5 2 # the first\n# two more\n30 4\n#end\n",
    "comments with commas": "#one, two\n# three, four\nw,h\n1.5,2\n# a, b, c\n30,4\n",
    "many comments": "#note\n" * 600 + "w,h\n1.5,2\n30,4\n",
    "separator after the header": "w,h,\n1.5,2\n30,4\n",
    "title over aligned columns": "Sizes, as measured\nw h\n1.5 2\n30 4\n",
}


@pytest.mark.parametrize("form", AROUND_THE_TABLE)
def test_the_table_is_found(form):
    assert table_in(AROUND_THE_TABLE[form]) == SIZES


@pytest.mark.parametrize(
    "content, columns",
    [
        ("People, all\nn,c,j\nAl,Rome,x\n", {"n": ["Al"], "c": ["Rome"], "j": ["x"]}),
        ("#,w\n1,5\n2,6\n", {"#": ["1", "2"], "w": ["5", "6"]}),
        ("# w\n1 5\n2 6\n", {"#": ["1", "2"], "w": ["5", "6"]}),
        ("# of beds,w\n1,5\n", {"# of beds": ["1"], "w": ["5"]}),
        ("c,w\n#0000ff,5\n# 2,6\nred,7\n", {"c": ["#0000ff", "# 2", "red"], "w": ["5", "6", "7"]}),
        ("#N/A,5\n2,6\n", {"column0": ["#N/A", "2"], "column1": ["5", "6"]}),
        ("#00f 5\n#f00 6\n", {"column0": ["#00f", "#f00"], "column1": ["5", "6"]}),
        ('c,w\n"a\n# b\n,\n",5\n', {"c": ["a\n# b\n,\n"], "w": ["5"]}),
        ("road\nRoute 9\nRoute 66\n", {"road": ["Route 9", "Route 66"]}),
        ("town  w\nLos Angeles  5\nRome  6\n", {"town": ["Los Angeles", "Rome"], "w": ["5", "6"]}),
        ("w,h\n7,5,\n3,6,\n", {"w": ["7", "3"], "h": ["5", "6"], "column2": [None, None]}),
        ('"w" "c"\n"9" 5 "a b"\n', {"column0": ["9"], "w": ["5"], "c": ["a b"]}),
        ("w;h\nA;5;1\nB;6;2\n", {"column0": ["A", "B"], "w": ["5", "6"], "h": ["1", "2"]}),
    ],
)
def test_what_only_looks_like_a_comment_or_a_title_is_kept(content, columns):
    assert table_in(content) == columns


@pytest.mark.parametrize("first", ["?,?,?", "none,2,a", ",,a", "7,,", "typo,2,b", ",,", "0,1,2"])
def test_the_first_row_of_a_file_with_no_header_is_a_row(first):
    rest = "1,2,3\n0,0,1\n" if first == "0,1,2" else "1,2,a\n3,4,a\n"
    found = table_in(f"{first}\n{rest}", ["column0", "column1"], every_row=True)
    assert len(found["column0"]) == 3


@pytest.mark.parametrize(
    "content, message",
    [
        ("1,2\n1,2,3\n4,5,6\n", "line 1"),
        ("w,h\n2.5,1,1\n1.5,2,2\n", "header has 2 names, but the rows have 3"),
        ("u,v,w\n1,2\n3,4\n", "header has 3 names, but the rows have 2"),
        (b"PK\3\4\0" + bytes(range(256)), "is not CSV"),
        ("# w h\n1 2\n# note\n3 4\n5\n6 7\n", "line 5"),
        ("w,h\n1,2\n3,4,5\n6,7\n", "line 3"),
        ("c,w,h\nred,1,2\n#00f,1\nred,3,4\n", "line 3"),
    ],
)
def test_a_row_of_another_width_is_refused(content, message):
    with pytest.raises(UserError, match=message):
        table_in(content)


def test_a_header_of_megabytes():
    names = [f"{'gene' * 200}{n}" for n in range(3000)]
    found = table_in(",".join(names) + "\n" + ",".join(["1"] * 3000), wanted=names[-1:])
    assert found == {names[-1]: ["1"]}


def test_empty_rows_keep_their_place_only_between_others():
    content = "w,h,c\n,,\n1,2,a\n\n  \n,\n,,b\n3,4,a\n,,\n\n,,\n"
    assert table_in(content, wanted=["w"], every_row=True)["w"] == [None, "1", None, None, "3"]
    assert table_in(content, wanted=["w"])["w"] == ["1", None, "3"]
    assert table_in('w\n1\n\n""\n2\n\n', every_row=True)["w"] == ["1", "", "2"]


def test_dashes_under_the_header_are_a_row_only_where_dashes_mark_gaps():
    assert table_in("w,h\n-,\n-,2\n", every_row=True)["h"] == [None, "2"]
    with pytest.raises(UserError, match="may be units"):
        table_in("w,h\n-,\n1,2\n", every_row=True)


def test_only_a_quoted_na_among_labels_is_marked():
    found = table_in('c,y\n"NA","NA"\nNA,NA\n,""\n', labels=["y"], every_row=True)
    assert found == {"c": ["NA", "NA"], "y": [QUOTED_NA, "NA"]}


def sales(last, rows=12):
    body = "".join(f"2024-01-{n % 28 + 1:02},{n % 5 + 1},2.5\n" for n in range(rows))
    return f"day,units,price\n{body}{last}\n"


@pytest.mark.parametrize(
    "last, is_total",
    [
        ("Total,33,30.0", True),
        ("Grand total:,33,", True),
        (",33,2.5", True),
        ("Yhteensä,33,30", True),
        ("Total,4,2.5", False),
        (",900,2.5", False),
    ],
)
def test_totals_are_known_by_their_sums(last, is_total):
    assert len(table_in(sales(last))["units"]) == 13 - is_total
    assert len(table_in(sales(last), every_row=True)["units"]) == 13


def test_totals_under_a_long_table(monkeypatch):
    monkeypatch.setattr(parts, "FEW_ROWS", 0)
    monkeypatch.setattr("hpcnn.data.table.csv_file.batch_rows", lambda _: 100)
    assert len(table_in(sales(",1500,1250", 500), wanted=["price"])["price"]) == 500


def test_the_word_total_is_no_stray_among_dates():
    assert table_in(sales("Total,33,30"), every_row=True)["day"][-2:] == ["2024-01-12", None]


@pytest.mark.parametrize("suffix", ["gz", "zst", "bz2", "lz4"])
@pytest.mark.parametrize("start", ["é,y\n", '{"é": 1}\n'])
def test_a_packed_file_that_is_cut_is_refused(suffix, start):
    row = "{},1\n" if "," in start else '{{"é": {}}}\n'
    path = Path(f"d.{suffix}")
    with pa.output_stream(path) as stream:
        stream.write((start + "".join(map(row.format, range(200_000)))).encode())
    assert read(path)["é"][-1] == "199999"
    path.write_bytes(path.read_bytes()[:-3])
    with pytest.raises(UserError, match="cannot read"):
        read(path)


def test_a_pipe_is_refused():
    os.mkfifo("d.csv")
    with pytest.raises(UserError, match="is a pipe"):
        read("d.csv")


def test_fortran_exponents():
    texts = pa.array(["1.5D+02", "-.25d1", "3D-01", "1.0-100", "0.5+101", "3d6", "1-100", "1.5-2"])
    expected = [150, -2.5, 0.3, 1e-100, 0.5e101, np.nan, np.nan, np.nan]
    np.testing.assert_array_equal(numbers.parse(numbers.undecorated(texts), "."), expected)


def test_what_numpy_saves():
    values, saved = np.random.default_rng(0).normal(size=(5, 3)), io.BytesIO()
    np.savetxt(saved, values, header="u v w", footer="all done now")
    found = table_in(saved.getvalue())
    np.testing.assert_array_equal(np.array([found[name] for name in "uvw"], float).T, values)


def write_shards(text_of):
    paths = [Path(f"{n:02}.csv") for n in range(20)]
    for n, path in enumerate(paths):
        path.write_text(text_of(n))
    return paths


def test_small_files_are_read_as_one_without_their_totals():
    paths = write_shards(lambda n: f'c,x\n"a\nb",{n + 1}\n,\nc,2\nTotal,{n + 3}\n,\n')
    with opened(*paths) as table:
        assert len(table.parts) == 1
    assert read(*paths)["x"] == [cell for n in range(20) for cell in (str(n + 1), "2")]
    assert len(read(*paths, every_row=True)["x"]) == 80


def test_a_faulty_file_among_many_is_named():
    with pytest.raises(UserError, match=r"^07\.csv, line 4"):
        read(*write_shards(lambda n: "x,y\n1,2\n3,4\n" + "5\n" * (n == 7)))


def test_each_of_many_files_keeps_its_own_order_of_day_and_month():
    paths = write_shards(lambda n: "d,y\n" + ("13/01/1970,1\n" if n % 2 else "01/13/1970,1\n"))
    with opened(*paths) as table:
        assert {cells.times("d")[0] for cells in table.read(["d"])} == {12 * 86400}


@pytest.mark.parametrize(
    "column, expected",
    [
        (pa.array(["-A1", "-1-1", "\t=1", "@a"]), ["'-A1", "'-1-1", "'\t=1", "'@a"]),
        (pa.array(["-1", "+1.5e-3", "-", "a=b", None]), ["-1", "+1.5e-3", "-", "a=b", None]),
        (pa.array([b"=1"], pa.large_binary()), ["'=1"]),
        (pa.array(["=1"], pa.large_string()).dictionary_encode(), ["'=1"]),
        (pa.array([-1.5, -np.inf]), ["-1.5", "'-inf"]),
        (pa.array([-1]), [-1]),
        (pa.array([[1, 2], None]), ["[1, 2]", None]),
    ],
)
def test_what_a_spreadsheet_would_run_gets_an_apostrophe(column, expected):
    assert as_text(column).to_pylist() == expected


@pytest.mark.parametrize("title", ["", "Sales in 2026\n\n"])
def test_a_bad_rows_line_counts_those_within_quoted_cells(title):
    rows = [f'{n},"one\nand\nmore",{n % 2}\n' + "\n" * (n == 7) for n in range(60)]
    text = f"{title}a,note,y\n{''.join(rows)}1,2,3,4,5\n6,x,0\n"
    Path("d.csv").write_text(text)
    with pytest.raises(UserError, match=f"line {text.splitlines().index('1,2,3,4,5') + 1}:"):
        corpus_from("d.csv", target="y")


@pytest.mark.parametrize("other", [";", "|", "\t"])
def test_a_quoted_name_may_end_in_another_separator(other):
    rows = "".join(f"{n},{n % 7},{n}.5\n" for n in range(40))
    Path("d.csv").write_text(f'a,"b, c{other}",y\n{rows}')
    corpus = corpus_from("d.csv", target="y", valid_fraction=0)
    assert (len(corpus.train), len(corpus.features.names)) == (40, 2)
