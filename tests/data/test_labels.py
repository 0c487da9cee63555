"""Labels stay exact, and the target is looked at before it is learned."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hpcnn
from hpcnn.data.target import Classes, Values
from hpcnn.errors import UserError
from hpcnn.inference.metrics import Tally
from hpcnn.models.losses import Loss
from tests.support import (
    corpus_from,
    encoded_in_memory,
    everything,
    normal,
    read_as,
    refusal,
    saved_table,
    succeed,
)


def repeated(counts):
    labels = np.repeat(np.array(list(counts), object), list(counts.values()))
    return np.random.default_rng(0).permutation(labels)


def from_csv(y, quoting=csv.QUOTE_MINIMAL, **options):
    name = saved_table(quoting=quoting, x=normal(len(y)), y=y)
    corpus = corpus_from(name, target="y", valid_fraction=0, **options)
    return corpus.encoding, everything(corpus.train)


def from_frame(y, **options):
    return encoded_in_memory({"x": normal(len(y))}, y, **options)


def from_array(y, **options):
    return encoded_in_memory(normal(len(y), 1), y, **options)


SOURCES = pytest.mark.parametrize("read", [from_csv, from_frame, from_array])


@SOURCES
@pytest.mark.parametrize(
    "counts, joined",
    [
        ({"AA": 50, "Aa": 90, "aa": 40, "BB": 60, "bb": 1, "Aa.": 2}, {"bb": "BB", "Aa.": "Aa"}),
        ({"A": 3, "a": 3, "b": 3}, {}),
        ({"Yes": 50, "YES": 40, "No": 50, "no": 30}, {"YES": "Yes", "no": "No"}),
        ({"True": 50, "1": 40, "False": 50, "0": 30}, {"1": "True", "0": "False"}),
        ({"NA": 20, "EU": 20, "AS": 20}, {}),
        ({"Na": 20, "K": 20, "Ca": 20}, {}),
        ({"007": 20, "07": 20, "010": 20}, {}),
        ({2**60 + 1: 20, 2**60 + 2: 20, 5: 20}, {}),
        ({2**64 - 1: 20, 2**64 - 2: 20}, {}),
    ],
    ids=str,
)
def test_each_row_keeps_its_label_or_joins_its_twin(read, counts, joined):
    y = repeated(counts)
    encoding, rows = read(y)
    assert encoding.target.label_array[rows.y].tolist() == [joined.get(own, own) for own in y]


@pytest.mark.parametrize("others", [("yes", "no"), ("M", "F"), ("YES", "NO"), ("cat", "dog")])
def test_na_is_a_gap_among_words_unless_it_is_quoted(others):
    y = repeated(dict.fromkeys([*others, "NA"], 10))
    assert from_csv(y)[0].target.labels == sorted(others)
    assert from_csv(y, csv.QUOTE_NONNUMERIC)[0].target.labels == sorted([*others, "NA"])
    assert from_csv(y, csv.QUOTE_NONNUMERIC, missing="NA")[0].target.labels == sorted(others)


def test_a_file_that_quotes_the_class_na_may_also_have_gaps():
    Path("r.csv").write_text('"x","y"\n' + '1,"NA"\n2,"EU"\n3,NA\n' * 9)
    corpus = corpus_from("r.csv", target="y", valid_fraction=0)
    assert (corpus.unlabelled, everything(corpus.train).y.tolist()) == (9, [1, 0] * 9)


@pytest.mark.parametrize(
    "trained, used",
    [
        (["False", "True"], ["0", "1"]),
        (["0", "1"], ["FALSE", "TRUE"]),
        (["no", "yes"], ["0.0", "1.0"]),
        (["01", "02"], ["1", "2"]),
        (["AA", "Aa"], ["AA.", "Aa."]),
    ],
)
def test_another_spelling_in_use_is_the_same_label_and_the_same_input(trained, used):
    files = (
        saved_table(name, x=v * 9, y=v * 9) for name, v in (("a.csv", trained), ("b.csv", used))
    )
    corpus = corpus_from(next(files), target="y", valid_fraction=0)
    found, expected = read_as(corpus.encoding, next(files)), everything(corpus.train)
    assert_array_equal(np.c_[found.x, found.y], np.c_[expected.x, expected.y])
    assert found.y.tolist() == [0, 1] * 9 and found.x[0] != found.x[1]


def test_many_counting_numbers_ask_for_the_task_in_a_table_but_not_in_an_array():
    ages = np.arange(300) % 90 + 1
    for read in (from_csv, from_frame):
        with pytest.raises(UserError, match=r"90 whole numbers from 1 to 90.*--task"):
            read(ages)
        assert read(ages, task="classification")[0].target.width == 90
    assert from_array(ages)[0].target.width == 90
    assert type(from_csv(ages, numeric="y")[0].target) is Values
    assert type(from_csv(ages, categorical="y")[0].target) is Classes
    pd.DataFrame({"x": normal(300), "y": pd.Categorical(ages)}).to_parquet("d.parquet")
    assert corpus_from("d.parquet", target="y").encoding.target.labels == list(range(1, 91))


@SOURCES
def test_labels_that_are_all_different_are_not_classes(read):
    with pytest.raises(UserError, match="200 different labels in 200 rows"):
        read(np.array([f"person {n}" for n in range(200)]))
    with pytest.raises(UserError, match="--task regression"):
        read(np.arange(200) / 7, task="classification")


@SOURCES
@pytest.mark.parametrize("gap", [-9999, -999.9, 9.96921e36])
def test_a_sentinel_in_the_target_is_asked_about(read, gap):
    y = np.where(np.arange(200) == 77, gap, np.linspace(0, 10, 200))
    with pytest.raises(UserError, match=f"--missing {gap:g}".replace("+", r"\+")):
        read(y)
    encoding, rows = read(y, missing=gap)
    assert_allclose(encoding.target.decode(rows.y)[:, 0], np.delete(y, 77), atol=1e-5)
    assert read(y, missing="")[1].size == 200
    assert read(np.r_[-9999, np.linspace(-2e4, 0, 199)])[1].size == 200


@SOURCES
def test_a_positive_target_over_four_decades_is_learned_by_its_logarithm(read):
    y = 10 ** np.linspace(-2, 2.1, 500)
    encoding, rows = read(y)
    assert_allclose(rows.y[:, 0], (np.log(y) - np.log(y).mean()) / np.log(y).std(), atol=1e-5)
    assert_allclose(encoding.target.decode(rows.y)[:, 0], y, rtol=1e-5)
    assert read(np.r_[0, y])[0].target.floors and "log scale" in encoding.target.describe()
    assert not read(y, target_scale="linear")[0].target.floors
    for other in (np.linspace(1e-9, 1, 500), np.r_[[0] * 9, y], y**0.9):
        assert not read(other)[0].target.floors


def test_scores_on_a_log_scale_are_in_the_labels_units():
    target, y = from_array(10 ** np.linspace(-2, 3, 50))[0].target, np.linspace(0, 900, 50)[:, None]
    outputs, tally = target.encode(1.1 * y + 1), Tally()
    tally.observe(outputs, target.encode(y), target, Loss(None))
    errors = np.mean((0.1 * y + 1) ** 2)
    scores = tally.scores(target)
    assert [scores["rmse"], scores["r2"]] == pytest.approx(
        [errors**0.5, 1 - errors / y.var()], 1e-4
    )
    with pytest.raises(UserError, match="--target-scale linear"):
        target.encode(-y)


def test_an_estimator_answers_with_64_bit_labels_and_scores_twins_alike():
    x = normal(300, 1)
    ids = np.where(x[:, 0] > 0, 2**62 + 1, 2**62 + 2)
    with_gaps = pd.Series(ids, dtype="Int64").mask(np.arange(300) == 3)
    fitted = hpcnn.Classifier(epochs=9).fit({"x": x[:, 0]}, with_gaps)
    assert (fitted.predict({"x": x[:, 0]}) == ids).mean() > 0.95
    words = np.where(x[:, 0] > 0, "yes", "no")
    fitted = hpcnn.Classifier(epochs=9).fit(x, words)
    assert fitted.score(x, np.strings.upper(words)) == fitted.score(x, words) > 0.9


@pytest.mark.parametrize("others", [[-8888] * 9, np.linspace(-12000, 12000, 9)])
def test_a_much_repeated_sentinel_is_not_hidden_by_other_outliers(others):
    with pytest.raises(UserError, match="--missing -9999"):
        from_array(np.r_[[-9999] * 60, others, normal(400)])


def test_a_sentinel_in_new_data_is_asked_about_and_can_be_named():
    x = normal(200, 1)
    y = np.where(np.arange(200) < 20, -9999, x[:, 0])
    hpcnn.Regressor(steps=1).fit(x, x[:, 0]).save("m.safetensors")
    np.savez("gaps.npz", x=x, y=y)
    assert "--missing -9999" in refusal("evaluate", "m.safetensors", "gaps.npz")
    assert '"rows": 180' in succeed("evaluate", "m.safetensors", "gaps.npz", "--missing", -9999)
    tuned = hpcnn.Regressor(init="m.safetensors", steps=1, missing=-9999).fit(x, y)
    assert tuned.summary_["unlabelled_rows"] == 20
    classes = np.where(y < -99, -1, y > 0)
    assert hpcnn.Classifier(epochs=9, missing=-1).fit(x, classes).score(x, classes) > 0.95
