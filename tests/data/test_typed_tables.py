"""What Parquet, JSON and data frames say about their own columns."""

import json
import uuid
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from hpcnn.data.table.cells import QUOTED_NA
from hpcnn.data.table.names import choose
from hpcnn.errors import UserError
from tests.data.tables import opened, read

FORMS = ["frame", "parquet", "jsonl"]


def saved(rows, form, stem="d"):
    if form == "frame":
        return pd.DataFrame(rows)
    path = Path(f"{stem}.{form}")
    path.parent.mkdir(parents=True, exist_ok=True)
    if form == "parquet":
        pd.DataFrame(rows).to_parquet(path)
    else:
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def as_text(columns):
    return {n: [None if c is None else str(c) for c in cells] for n, cells in columns.items()}


def types_in(source):
    with opened(source) as table:
        return {n: column.type for n, column in next(table.read(table.names)).columns.items()}


@pytest.mark.parametrize("form", FORMS)
def test_structs_and_even_lists_become_columns(form):
    first = {"v": [1, 2], "s": {"it's/~": 3, "in": {"w": [0.5]}}, "tags": ["a"], "r": [1]}
    source = saved([first, first | {"r": [1, 2]}, {"tags": ["a", "b"], "r": [3]}], form)
    found = read(source)
    assert list(found) == ["v[0]", "v[1]", "s.it's/~", "s.in.w[0]", "tags", "r"]
    assert found["r"] == [[1], [1, 2], [3]]
    assert as_text(found)["v[1]"] == ["2", "2", None]
    assert as_text(found)["s.in.w[0]"] == ["0.5", "0.5", None]
    assert as_text(found)["s.it's/~"] == ["3", "3", None]
    assert read(source, wanted=["v"])["v"][0] in ([1, 2], "[1,2]")
    assert choose("--ignore", ["v"], list(found)) == ["v[0]", "v[1]"]


def test_longer_lists_than_in_training_are_refused():
    with pytest.raises(UserError, match="'v' are longer"):
        read({"v": [[1, 2]]}, wanted=["v[0]"], layouts=[["v[0]", "y"]])


@pytest.mark.parametrize("form", FORMS)
def test_booleans_long_integers_and_the_word_na_stay_what_they_are(form):
    rows = [{"b": True, "n": 2**63 + 1, "c": "NA", "y": "NA"}]
    found = read(saved(rows, form), labels=["y"])
    assert found["b"] == [True] and int(found["n"][0]) == 2**63 + 1
    assert (found["c"], found["y"]) == (["NA"], [QUOTED_NA])


@pytest.mark.parametrize("form", FORMS[:2])
def test_categories_durations_and_periods(form):
    columns = {
        "code": pd.Categorical([7, 9]),
        "word": pd.Categorical(["a", None]),
        "band": pd.cut([1, 9], [0, 5, 10]),
        "text": ["a", "a"],
        "wait": np.array([1, 2], "m8[ms]"),
        "month": pd.period_range("2024-01", periods=2, freq="M"),
    }
    if form == "parquet":
        del columns["band"]  # which pandas cannot save
    source = saved(columns, form)
    types = types_in(source)
    assert {n for n in types if pa.types.is_dictionary(types[n])} == {"code", "word", "band"} & {
        *columns
    }
    assert types["wait"] == pa.duration("ms")
    assert read(source)["month"] == [datetime(2024, 1, 1), datetime(2024, 2, 1)]


def test_the_odd_columns_of_pandas():
    key = uuid.uuid4()
    columns = {
        "mixed": [1.5, "none", None],
        "huge": [2**70, 1, pd.NA],
        "sparse": pd.arrays.SparseArray([0, 2, 0]),
        "codes": pd.Categorical([1, "a", None]),
        "key": [key, key, None],
    }
    assert read(pd.DataFrame(columns)) == {
        "mixed": ["1.5", "none", None],
        "huge": [str(2**70), "1", None],
        "sparse": [0, 2, 0],
        "codes": ["1", "a", None],
        "key": [str(key), str(key), None],
    }


@pytest.mark.parametrize("form", FORMS[1:])
@pytest.mark.parametrize("count", [2, 20])
def test_a_folder_supplies_only_a_column_that_its_files_lack(form, count):
    paths = [saved([{"size": 1}, {"size": 2}], form, f"size=9/year={n}/d") for n in range(count)]
    found = as_text(read(*paths))
    assert found == {"size": ["1", "2"] * count, "year": [str(n // 2) for n in range(2 * count)]}


def test_wide_and_sparse_json():
    rows = [{f"k{n}": n, "y": 1} for n in range(300)]
    paths = saved(rows[:200], "jsonl", "a"), saved(rows[200:], "jsonl", "b")
    found = read(*paths)
    assert len(found) == 301 and found["k299"] == [None] * 299 + ["299"]


def test_json_keys_that_differ_only_in_case():
    assert read(saved([{"t": 1, "T": [2]}], "jsonl")) == {"t": ["1"], "T[0]": ["2"]}


def test_a_misspelt_key_is_not_taken_for_an_absent_one():
    path = saved([{"wieght": 1, "h": 2}, {"h": 3}], "jsonl")
    with pytest.raises(UserError, match="did you mean 'wieght'"):
        read(path, wanted=["weight", "h"], layouts=[["weight", "h"]])
