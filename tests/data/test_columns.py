"""Each column of a table gets its right role, from a file or a data frame."""

from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import hpcnn
from hpcnn.config import ExportConfig
from hpcnn.data.table import durations, survey
from hpcnn.errors import UserError
from hpcnn.interop.onnx_model import export
from tests.support import corpus_from, encoded_in_memory, everything, normal, read_as, saved_table

ROWS = 300
NOISE, Y = np.round(np.float64(normal(ROWS)), 3), np.arange(ROWS) % 2


def fitted(name, **options):
    corpus = corpus_from(name, target="y", valid_fraction=0, **options)
    return corpus.encoding, everything(corpus.train)


def roles(column, name="c", y=Y, **options):
    return fitted(saved_table(**{name: column}, noise=NOISE, y=y), **options)[0].describe()[1:]


def _some(random, rows, *values):
    return np.array(values, object)[random.integers(len(values), size=rows)]


MAKERS = {
    "floats": lambda r, n: r.normal(size=n) * 10.0 ** r.integers(-30, 30),
    "integers": lambda r, n: pd.array(r.integers(-50, 1000, n), "Int64"),
    "identifiers": lambda r, n: pd.array(r.integers(5, size=n) + 2**62, "Int64"),
    "flags": lambda r, n: pd.array(r.random(n) < 0.5, "boolean"),
    "words": lambda r, n: _some(r, n, "Köln", "St. Gallen, Ost", 'a "b"', "AA", "Aa", "x\ny"),
    "countries": lambda r, n: _some(r, n, "NA", "DE", "FR"),
    "many": lambda r, n: _some(r, n, *(f"w{k}" for k in range(70))),
    "dates": lambda r, n: pd.to_datetime(r.integers(20000, size=n), unit="D"),
    "times": lambda r, n: pd.to_datetime(r.integers(2**31, size=n), unit="s", utc=True),
    "durations": lambda r, n: pd.to_timedelta(r.integers(-(10**8), 10**9, n), "ms"),
}


@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.sampled_from(list(MAKERS)), st.booleans()), min_size=1, max_size=5),
    st.sampled_from(["floats", "flags", "words", "identifiers"]),
    st.integers(100, 900),
)
def test_a_table_is_the_same_as_csv_as_parquet_and_as_a_frame(columns, target, rows):
    random = np.random.default_rng(rows)
    x = pd.DataFrame(
        {
            f"{kind}{n}": pd.Series(MAKERS[kind](random, rows)).mask(
                has_gaps & (random.random(rows) < 0.1)
            )
            for n, (kind, has_gaps) in enumerate(columns)
        }
    )
    y = pd.Series(MAKERS[target](random, rows), name="y")
    x.assign(y=y).to_csv("d.csv", index=False)
    x.assign(y=y).to_parquet("d.parquet")
    expected = encoded_in_memory(x, y)[1]
    for found in (fitted("d.csv")[1], fitted("d.parquet")[1]):
        assert_allclose(found.x, expected.x, atol=1e-5)
        assert_array_equal(found.ids, expected.ids)
        assert_allclose(found.y, expected.y, atol=1e-6)


def test_huge_floats_are_numbers_however_they_are_written():
    density = 10 ** np.linspace(19, 20, ROWS)
    for form in ("{:.6e}", "{!r}", "{:.0f}"):
        assert roles(list(map(form.format, density.tolist()))) == ["numbers: c, noise"]
    assert roles(2**62 + np.arange(ROWS) % 7)[1] == "categories: c (7)"
    assert roles(2**62 + 9999 * np.arange(ROWS), numeric="c") == ["numbers: c, noise"]


@pytest.mark.parametrize("name", ["", "Unnamed: 0", "index", "Row No", "__index_level_0__"])
def test_a_saved_row_index_is_not_an_input(name):
    shuffled = np.random.default_rng(0).permutation(ROWS)
    assert roles(shuffled, name)[1] == f"not used: {name or 'column0'} (row index)"
    assert len(roles(shuffled, name, numeric="0")) == len(roles(shuffled / 7, name)) == 1


def test_a_counter_beside_sorted_classes_is_asked_about():
    with pytest.raises(UserError, match="--ignore 'sample'"):
        roles(np.arange(ROWS), "sample", np.sort(Y))
    assert roles(np.arange(ROWS), "sample", np.sort(Y), numeric="sample") == roles(
        np.arange(ROWS), "sample"
    )


def test_a_column_is_constant_or_empty_only_if_all_its_rows_say_so(monkeypatch):
    monkeypatch.setattr(survey, "SAMPLE_ROWS", 1)
    rows = 20_000
    rare = {
        f"r{n}": np.where(np.arange(rows) == 1000 + n, 3.5, [0, np.nan][n % 2]) for n in range(8)
    }
    encoding, found = fitted(saved_table(**rare, same=[1] * rows, y=np.arange(rows) % 2))
    assert encoding.describe()[1:] == [f"numbers: {', '.join(rare)}", "not used: same (constant)"]
    assert len(np.unique(found.x, axis=0)) == 9


def test_a_category_dtype_makes_categories_of_numbers():
    frame = pd.DataFrame({"shop": pd.Categorical(np.arange(ROWS) % 9), "y": Y})
    frame.to_parquet("d.parquet")
    for encoding, _ in (fitted("d.parquet"), encoded_in_memory(frame[["shop"]], Y)):
        assert encoding.describe()[1] == "categories: shop (9)"


def test_durations_are_seconds_in_any_unit_or_spelling():
    waits = pd.Series(pd.to_timedelta(np.arange(ROWS) * 1000, "s"))
    model = hpcnn.Classifier(steps=1).fit({"wait": waits.astype("timedelta64[ns]")}, Y)
    expected = model.predict_proba({"wait": np.arange(ROWS) * 1000})
    for same in (
        waits.astype("timedelta64[ms]"),
        waits.astype(str),
        waits.map(pd.Timedelta.isoformat),
    ):
        assert_array_equal(model.predict_proba({"wait": same}), expected)
    texts = ["-1 days +23:00:00", "-01:00:00", "1 day, 0:00:01.5", "3 days", "", "p", "1:2:3"]
    assert_array_equal(
        durations.parse(pa.array(texts)), [-3600, -3600, 86401.5, 259200, *[np.nan] * 3]
    )


def test_missing_values_are_gaps_in_training_and_in_use():
    gone = np.arange(ROWS) % 7 == 0
    columns = {"n": NOISE, "c": list("abc") * 100, "t": ["2020-01-05", "2021-07-20"] * 150}
    marks = {"n": "-9999.0", "c": "Refused", "t": "1900-01-01"}
    saved_table("gaps.csv", **{n: np.where(gone, "", c) for n, c in columns.items()}, y=Y)
    saved_table("marks.csv", **{n: np.where(gone, marks[n], c) for n, c in columns.items()}, y=Y)
    encoding, found = fitted("marks.csv", missing="-9999,refused,1900-01-01")
    assert_array_equal(found.x, fitted("gaps.csv")[1].x)
    assert_array_equal(read_as(encoding, "marks.csv").x, found.x)


def test_the_code_na_stays_apart_from_gaps():
    assert roles(["NA", "DE", "FR", ""] * 75)[1] == "categories: c (4)"
    encoding = fitted(saved_table(c=["NA", "EU", "AS"] * 100, y=Y))[0]
    assert read_as(encoding, saved_table(c=["NA", ""], y=[0, 1])).x.tolist() == [[3], [0]]
    assert roles(["NA", "red", "blue", ""] * 75)[1] == "categories: c (3)"


@pytest.mark.parametrize("values", [3, 100])
def test_a_category_column_of_unseen_values_is_refused(values):
    towns = [f"town {n % values}" for n in range(ROWS)]
    encoding = fitted(saved_table(town=towns, user_id=towns, y=Y))[0]
    codes = np.arange(ROWS) % values
    with pytest.raises(UserError, match=r"column 'town'.*knows 'town 0'.*--allow-unseen"):
        read_as(encoding, saved_table(town=codes, user_id=towns, y=Y))
    assert read_as(encoding, "d.csv", allow_unseen="town").size == ROWS
    assert read_as(encoding, saved_table(town=codes[:99], user_id=towns[:99], y=Y[:99])).size == 99
    with pytest.raises(UserError, match="column 'town'"):
        read_as(encoding, saved_table(town=[*towns, *[0] * 3000], user_id="a", y=np.tile(Y, 11)))
    late = [*codes[:250], *towns[250:]]
    assert read_as(encoding, saved_table(town=late, user_id=codes, y=Y)).size == ROWS


def test_export_says_how_to_spell_each_input_and_knows_rare_spellings():
    x = pd.DataFrame(
        {"gene": ["AA", "Aa", "aa"] * 99 + ["aA"] * 3, "town": ["Bern", "Oslo"] * 150, "n": NOISE}
    )
    model = hpcnn.Classifier(steps=9).fit(x, Y)
    model.save("m.safetensors")
    assert export(ExportConfig("m.safetensors", "m.onnx")) == [
        "input n: float64 [rows]",
        "input gene: string [rows], keeps its case",
        "input town: string [rows], in lower case",
    ]
    feed = {
        "n": NOISE,
        "gene": x.gene.to_numpy(object),
        "town": x.town.str.lower().to_numpy(object),
    }
    (found,) = onnxruntime.InferenceSession(Path("m.onnx")).run(["probabilities"], feed)
    assert_allclose(found, model.predict_proba(x), atol=1e-5)
