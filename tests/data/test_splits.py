import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hpcnn
from hpcnn.config import DataConfig
from hpcnn.data.splits import Division
from hpcnn.errors import UserError
from tests.support import corpus_from, everything, read_as, save_blobs, saved_table

DAYS = pd.date_range("2023-01-01", periods=50)


class Keyed:
    def __init__(self, keys):
        self.times = self.groups = lambda: np.array(keys)


def diary(name="d.csv", spelling="%Y-%m-%d"):
    """Each row's target is its own number, and that modulo 50 is its day."""
    rows = np.random.default_rng(0).permutation(1000)
    day, who = DAYS[rows % 50].strftime(spelling), [f"Person {n % 37}" for n in rows]
    return saved_table(name, day=day, step=rows % 50, who=who, y=rows + 0.5)


def numbers_in(corpus, rows):
    return corpus.encoding.target.decode(everything(rows).y).ravel().astype(int)


@pytest.mark.parametrize(
    ("column", "spelling", "options"),
    [
        ("day", "%Y-%m-%d", {}),
        ("DAY", "%d/%m/%Y", {}),
        ("day", "%B %d %Y", {"ignore": "day"}),
        ("step", "%Y-%m-%d", {"inputs": "who"}),
    ],
)
def test_the_latest_rows_validate(column, spelling, options):
    corpus = corpus_from(diary(spelling=spelling), target="y", split_time=column, **options)
    assert set(numbers_in(corpus, corpus.valid) % 50) == set(range(45, 50))
    assert set(numbers_in(corpus, corpus.train) % 50) == set(range(45))


def test_a_group_stays_on_one_side_and_is_no_input_unless_it_is_asked_for():
    held = []
    for seed in 0, 1:
        corpus = corpus_from(diary(), seed, target="y", split_groups="who")
        train, valid = (set(numbers_in(corpus, rows) % 37) for rows in (corpus.train, corpus.valid))
        assert not train & valid and len(valid) == 4
        assert corpus.features.unused == [["who", "groups"]]
        held.append(valid)
    assert held[0] != held[1]
    assert corpus_from("d.csv", target="y", split_groups="who", inputs="who").features.names == [
        "who"
    ]


@pytest.mark.parametrize("groups", [None, "who"])
def test_each_row_validates_one_fold_and_trains_the_others(groups):
    corpus, held = corpus_from(diary(), target="y", folds=3, split_groups=groups), []
    for fold in map(corpus.fold, range(3)):
        train, valid = numbers_in(fold, fold.train), numbers_in(fold, fold.valid)
        assert sorted([*train, *valid]) == list(range(1000)) and 300 < len(valid) < 365
        assert bool(set(train % 37) & set(valid % 37)) == (groups is None)
        assert fold.usual_rows == 666
        held += list(valid)
    assert sorted(held) == list(range(1000))


@given(st.lists(st.integers(1, 30), min_size=2, max_size=9), st.data())
def test_groups_of_any_sizes_leave_no_fold_empty(sizes, data):
    keys, folds = np.repeat(range(1, len(sizes) + 1), sizes), data.draw(st.integers(2, len(sizes)))
    found = Division.of(DataConfig(split_groups="g", folds=folds), 0, Keyed(keys), len(keys), False)
    assert set(found.folds) == set(range(folds))
    assert len(set(zip(keys, found.folds, strict=True))) == len(sizes)


def test_a_gap_trains_under_a_time_and_is_its_own_group():
    times = Keyed([np.nan, 5, 1, 5, np.nan, 2])
    found = Division.of(DataConfig(split_time="t"), 0, times, 6, False)
    assert found.held_out.tolist() == [False, True, False, True, False, False]
    found = Division.of(DataConfig(split_groups="g"), 0, Keyed([0] * 100), 100, False)
    assert found.held_out.sum() == 10


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"split_time": "who"}, "needs dates or numbers, and column 'who' has neither"),
        ({"split_time": "dya"}, "did you mean 'day'"),
        ({"split_time": "*"}, "takes one column"),
        ({"split_groups": "who", "folds": 38}, "'who' has too few different values for 38 folds"),
        ({"split_time": "day", "folds": 2}, "--folds or --split-time, not both"),
        ({"split_time": "day", "valid": "d.csv"}, "--valid or --split-time, not both"),
        ({"split_time": "day", "valid_fraction": 0}, "needs a --valid-fraction above 0"),
    ],
)
def test_what_cannot_be_split_is_named(options, words):
    with pytest.raises(UserError, match=words):
        corpus_from(diary(), target="y", **options)


def test_arrays_have_folds_but_no_columns_to_split_by():
    assert corpus_from(save_blobs(), folds=4).split.fold_edges == [0, 75, 150, 225, 300]
    with pytest.raises(UserError, match="--split-groups is for tables"):
        corpus_from("blobs.npz", split_groups="x")


def test_a_date_beyond_the_data_is_read_as_one_at_its_edge():
    encoding = corpus_from(diary(), target="y", inputs="day").encoding
    days = [DAYS[-1] + pd.Timedelta(weeks=weeks) for weeks in (0, 1, 500)]
    days += [DAYS[0] - pd.Timedelta(weeks=weeks) for weeks in (0, 1, 500)]
    x = read_as(encoding, saved_table("new.csv", day=days, y=[1.5] * 6)).x
    for edge, soon, far in x[:3], x[3:]:
        np.testing.assert_allclose(far, soon, atol=1e-6)
        assert 0 < np.abs(soon - edge).max() < 0.011


def test_far_ahead_a_class_has_its_chance_over_the_whole_past():
    days = pd.DataFrame({"day": DAYS.repeat(100)})
    is_late = days.day >= DAYS[40]
    model = hpcnn.Classifier(threads=1).fit(days, is_late)
    chances = model.predict_proba(pd.DataFrame({"day": DAYS}))[:, 1]
    assert chances[:38].max() < 0.1 and chances[42:].min() > 0.8
    ahead = model.predict_proba(pd.DataFrame({"day": DAYS + pd.Timedelta(weeks=30)}))[:, 1]
    assert ahead.mean() == pytest.approx(0.2, abs=0.08)


def test_fine_tuning_learns_from_dates_beyond_the_first_data():
    days, y = pd.DataFrame({"day": DAYS.repeat(4)}), np.linspace(0, 1, 200)
    hpcnn.Regressor(threads=1).fit(days, y).save("first")
    later = days + pd.Timedelta(weeks=7)
    assert hpcnn.Regressor(init="first", threads=1).fit(later, y).score(later, y) > 0.9
