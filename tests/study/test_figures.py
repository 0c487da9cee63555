import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpcnn.config import SpellingConfig
from hpcnn.errors import UserError
from hpcnn.study.figures import Timing, best, rows_of
from hpcnn.study.report import Report
from tests.support import succeed, table

# The last row of Table I in the network parallel training paper.
PAPER = dict(
    zip(
        [1, 2, 4, 8, 16, 32, 64, 128],
        [215.88, 71.98, 24.78, 11.33, 5.8, 3.87, 2.8, 5.34],
        strict=True,
    )
)
CLEAN = "ranks,seconds\n" + "".join(f"{p},{t}\n" for p, t in PAPER.items())


def report_of(text):
    Path("times.csv").write_text(text)
    return Report.of(Path("times.csv"), SpellingConfig())


def test_the_papers_figures():
    Path("times.csv").write_text(CLEAN)
    found = json.loads(succeed("scaling", "report", "times.csv", "--json"))
    rows = {row["ranks"]: row for row in found["rows"]}
    assert round(rows[64]["speedup"], 1) == 77.1
    assert round(rows[8]["efficiency"], 2) == 2.38
    assert found["best_ranks"] == 64


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";").replace(".", ","),
        "Our timings\n\n" + CLEAN.title().replace("\n", "\r\n\r\n"),
        CLEAN.partition("\n")[2],
        "seconds\tranks\n" + "".join(f"{t}\t{p}\n" for p, t in reversed(PAPER.items())),
    ],
)
def test_times_as_people_save_them(text):
    assert report_of(text).rows == report_of(CLEAN).rows


@pytest.mark.parametrize(
    "text, cause",
    [
        ("ranks,seconds\n1,fast\n", "'fast'"),
        ("ranks,seconds\n1.5,2\n", "1.5 ranks"),
        ("ranks,seconds\n1,0\n", "0 seconds"),
        ("ranks,time\n1,2\n", "'seconds'"),
        ("ranks,seconds\n", "no rows"),
    ],
)
def test_bad_times_are_named(text, cause):
    with pytest.raises(UserError, match=cause):
        report_of(text)


@given(st.floats(0, 1), st.sets(st.integers(2, 4096), min_size=1))
def test_the_serial_fraction_inverts_amdahls_law(serial, counts):
    rows = rows_of((Timing("", p, serial + (1 - serial) / p) for p in {1, *counts}), False)
    assert [row.serial_fraction for row in rows[1:]] == pytest.approx(
        [serial] * len(counts), abs=1e-9
    )


def test_repeats_failures_and_shared_cores():
    runs = [Timing("a", 1, t) for t in (9, 8, 30)] + [
        Timing("a", 2, 6),
        Timing("a", 2, trouble="failed"),
    ]
    runs += [Timing("a", 4, 1, oversubscribed=True), Timing("a", 8, trouble="failed")]
    one, two, four, eight = rows = rows_of(runs, False)
    assert (one.seconds, one.seconds_min, one.seconds_max) == (9, 8, 30)
    assert (two.speedup, two.status) == (1.5, "1 of 2 failed")
    assert (four.seconds, four.speedup, four.efficiency) == (1, None, None)
    assert (eight.seconds, eight.status) == (None, "failed")
    assert best(rows, False) == two


def test_weak_scaling_and_a_curve_without_one_rank():
    rows = rows_of([Timing("", 2, 10, 200), Timing("", 8, 20, 800)], True)
    assert [(row.speedup, row.efficiency) for row in rows] == [(2, 1), (4, 0.5)]


def test_users_text_stays_text():
    page = (
        report_of("ranks,seconds,strategy\n1,2,=<b>$^$\n2,1,=<b>$^$\n")
        .save(Path("out"), Path("timings.csv"))
        .read_text()
    )
    assert "<b>" not in page and "=&lt;b&gt;$^$" in page
    assert table(Path("out/report.csv").read_text())[0]["strategy"] == "'=<b>$^$"
