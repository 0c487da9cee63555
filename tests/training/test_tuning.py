import json
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import hpcnn
from hpcnn.config import TrainConfig, TuneConfig
from hpcnn.config.flags import parse
from hpcnn.config.options import build
from hpcnn.data.splits import held_out_rows
from hpcnn.errors import Stopped, UserError
from hpcnn.training import defaults, launch, setup
from hpcnn.training.stopping import Stopper
from hpcnn.training.tuning import trials
from hpcnn.training.tuning.space import Space
from tests.support import blobs, corpus_of, customers, normal, save_blobs, save_text, table

SMALL = "--data blobs.npz --epochs 3 --hidden 8"


@pytest.fixture(autouse=True)
def no_signal_handlers(monkeypatch):
    monkeypatch.setattr(Stopper, "listen", lambda *_: None)


def tune(flags, world, out="run", kind=TuneConfig):
    launch.train(parse("", "", kind, [*flags.split(), "--out", out]), world)
    return world.on_root(lambda: json.loads(Path(out, "summary.json").read_text()))


def rows_of(out="run"):
    return table(Path(out, "trials.csv").read_text())


def space_of(**options):
    config = build(TuneConfig, options)
    return Space(config, partial(defaults.resolve, corpus=corpus_of(5000), ranks=1))


@pytest.mark.parametrize("model", ["tabular", "surrogate"])
def test_trials_have_the_model_that_train_would_choose(model):
    frame = customers(100)
    x = frame[["income", "city"]] if model == "tabular" else normal(100, 3)
    fitted = hpcnn.Regressor(trials=2, steps=2).fit(x, frame.spent)
    assert fitted.summary_["model"]["model"] == model


def test_a_trials_settings_follow_from_the_seed_and_its_number():
    search = {"lr": "0.0001..0.1", "hidden": [(4,), (8, 8)], "epochs": "x1..2"}
    space = space_of(search=search, dropout=0.5)
    drawn = [space.settings(number) for number in range(1, 301)]
    assert space_of(search=search, dropout=0.5, trials=7).settings(5) == drawn[4]
    assert space_of(search=search, dropout=0.5, seed=1).settings(5) != drawn[4]
    assert {one["hidden"] for one in drawn} == {(4,), (8, 8)} and "dropout" not in drawn[0]
    decades, _ = np.histogram([np.log10(one["lr"]) for one in drawn], [-4, -3, -2, -1])
    assert decades.sum() == 300 and decades.min() > 75
    assert all(type(one["epochs"]) is int and 200 <= one["epochs"] <= 400 for one in drawn)
    assert space_of().settings(1)["lr"] == 0.001 != space_of().settings(2)["lr"]


def test_multiples_are_of_each_trials_own_defaults_and_ranges_keep_their_ends():
    space = space_of(search=["optimizer=sgd|soap", "lr=x1|1", "ema=0.999..0.9999"])
    drawn = [space.settings(number) for number in range(1, 30)]
    assert {(one["optimizer"], one["lr"]) for one in drawn} == {("sgd", 0.01), ("soap", 0.003)}
    assert all(0.999 <= one["ema"] <= 0.9999 for one in drawn)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"search": "lrr=1..2"}, "did you mean 'lr'"),
        ({"search": "lr=2..1"}, "should be lr=LOW..HIGH"),
        ({"search": "lr"}, "should be lr=LOW..HIGH"),
        ({"search": "dropout=0..1"}, "--dropout must be"),
        ({"search": "activation=relu|rellu"}, "--activation must be"),
        ({"search": "clip=x1..2"}, "no default number"),
        ({"search": "lr=1..2", "lr": 1}, "--lr is fixed"),
        ({"search": "hidden=1|2", "forward": print}, "--hidden is fixed"),
    ],
)
def test_a_bad_space_is_refused_at_once(options, words):
    with pytest.raises(UserError, match=words):
        space_of(**options)


def test_a_trial_is_judged_once_beside_enough_others():
    def judged(number, done, loss):
        return trials.is_poor(Path(f"trial-{number}"), done, {"loss": loss})

    assert not any(judged(number, 0.4, loss=number) for number in range(1, 5))
    assert not judged(5, 0.3, 9) and judged(5, 0.4, 9) and not judged(5, 0.5, 9)
    assert not judged(6, 0.4, 2.5)


@pytest.mark.mpi
@pytest.mark.three_ranks
@pytest.mark.parametrize("each", [1, 3])
def test_ranks_share_the_trials_and_outlast_a_failed_one(world, monkeypatch, each):
    monkeypatch.chdir(world.broadcast(Path.cwd()))
    world.on_root(save_blobs)
    flags = f"{SMALL} --trials 7 --trial-ranks {each} --optimizer sgd --search lr=0.1|1e30"
    summary, rows = tune(flags, world), rows_of()
    assert [row["trial"] for row in rows] == list("1234567")
    assert {row["lr"] for row in rows} == {"0.1", "1e+30"}
    for row in rows:
        assert (
            (row["state"] == "failed") == (row["lr"] == "1e+30") == ("diverged" in row["failure"])
        )
    assert sorted(summary["chosen"]) == [int(row["trial"]) for row in rows if row["chosen"] == "1"]
    x, y = blobs(300)
    unseen = np.flatnonzero(held_out_rows(300, 0.1, 0))[2::3]
    loss = -np.log(hpcnn.load("run").predict_proba(x)[unseen, y[unseen]]).mean()
    assert summary["valid"]["loss"] == pytest.approx(loss, rel=1e-3)


def test_the_score_is_not_flattered_where_there_is_nothing_to_learn():
    from sklearn.metrics import roc_auc_score

    x, y = normal(1200, 30), np.arange(1200) % 2
    fit = hpcnn.Classifier(trials=12, hidden=8, epochs=4, valid_fraction=0.1, out="run").fit(x, y)
    unseen = np.flatnonzero(held_out_rows(1200, 0.1, 0))[2::3]
    fair = roc_auc_score(y[unseen], fit.predict_proba(x[unseen])[:, 1])
    assert fit.summary_["valid"]["auc"] == pytest.approx(fair)
    y[unseen] = 1 - y[unseen]  # which no choice may depend on
    again = hpcnn.Classifier(**fit.get_params() | {"out": "other"}).fit(x, y)
    np.testing.assert_array_equal(again.predict_proba(x), fit.predict_proba(x))


def test_poor_trials_stop_early(alone):
    save_blobs()
    tune(f"{SMALL} --trials 12 --batch-size 16 --search lr=0.0001..0.03", alone)
    steps = {"finished": [], "stopped early": []}
    for row in rows_of():
        summary = json.loads(Path(f"run/trial-{row['trial']}/summary.json").read_text())
        steps[row["state"]].append(summary["steps"])
    assert set(steps["finished"]) == {3 * 17} and set(steps["stopped early"]) == {17}


def test_a_stopped_search_goes_on_to_the_same_model_and_can_be_extended(alone, monkeypatch):
    save_blobs()
    tune(f"{SMALL} --trials 3", alone, "whole")
    begun = Path("run/trial-2/model.safetensors")
    with monkeypatch.context() as patch, pytest.raises(Stopped, match="--out run resumes"):
        patch.setattr(Stopper, "reason", lambda *_: "SIGTERM" if begun.exists() else None)
        tune(f"{SMALL} --trials 3", alone)
    assert [path.parent.name for path in Path("run").glob("*/trial.json")] == ["trial-1"]
    first = Path("run/trial-1/trial.json").stat().st_mtime_ns
    tune("", alone)
    assert (
        Path("run/model.safetensors").read_bytes() == Path("whole/model.safetensors").read_bytes()
    )
    assert tune("--trials 4", alone)["trials"] == len(rows_of()) == 4
    assert Path("run/trial-1/trial.json").stat().st_mtime_ns == first
    with pytest.raises(UserError, match="this search has --epochs 3"):
        tune("--epochs 4", alone)
    with pytest.raises(UserError, match="has finished 4 trials"):
        tune("--trials 2", alone)
    with pytest.raises(UserError, match="holds a search"):
        tune(SMALL, alone, kind=TrainConfig)
    save_blobs(rows=301)
    with pytest.raises(UserError, match="other data"):
        tune("--trials 5", alone)


def test_a_search_needs_the_same_functions_again_and_retries_what_was_refused(alone, monkeypatch):
    def refuse(*_):
        raise UserError("too little memory")

    save_blobs()
    Path("own.py").write_text("def loss(tape, x, y): return (x - y) * (x - y)")
    flags = f"{SMALL} --task classification --trials 2 --loss own.py:loss"
    with monkeypatch.context() as patch, pytest.raises(UserError, match="too little memory"):
        patch.setattr(setup, "check_memory", refuse)
        tune(flags, alone)
    with pytest.raises(UserError, match="give the same functions again"):
        tune("", alone)
    assert tune(flags, alone)["trials"] == 2
    assert {row["state"] for row in rows_of()} == {"finished"}


def test_it_spares_a_run_and_tunes_a_translator_or_a_trained_model(alone):
    save_blobs()
    tune(SMALL, alone, "plain", TrainConfig)
    with pytest.raises(UserError, match="holds another model"):
        tune(SMALL, alone, "plain")
    for count in 2, 3:
        tune(f"--data blobs.npz --init plain --epochs 1 --trials {count}", alone, "further")
    assert "hidden" not in rows_of("further")[2]
    text = f"--data {' '.join(save_text(pairs=100))} --model seq2seq --tokens words --embedding 8"
    summary = tune(f"{text} --hidden 8 --epochs 1 --trials 2 --valid-fraction 0.1", alone)
    assert summary["valid_rows"] == 3 and "bleu" in summary["valid"]


@pytest.mark.mpi
@pytest.mark.three_ranks
def test_folds_are_scored_by_the_members_that_never_saw_them(world, monkeypatch):
    monkeypatch.chdir(world.broadcast(Path.cwd()))
    x = normal(200, 3)
    y = x[:, 0] + normal(200)
    world.on_root(lambda: np.savez("d.npz", x=x, y=y))
    flags = "--data d.npz --folds 4 --hidden 16 --epochs 4"
    summary = tune(flags, world, kind=TrainConfig)
    squares = [fold["rmse"] ** 2 for fold in summary["members"]]
    assert summary["valid"]["rmse"] ** 2 == pytest.approx(np.mean(squares), rel=1e-4)
    assert (summary["train_rows"], summary["valid_rows"], len(squares)) == (150, 200, 4)
    lower, upper = hpcnn.load("run").predict_interval(x, 0.9)
    assert 0.85 < ((lower <= y) & (y <= upper)).mean() < 0.96
    assert tune("", world, kind=TrainConfig)["valid"] == summary["valid"]


def test_a_run_with_dates_says_which_question_its_score_answers(alone, capsys):
    customers(100).to_csv("d.csv", index=False)
    for number, (flags, words) in enumerate(
        [
            ("", "For later ones, give --split-time joined"),
            ("--split-time joined", "scores are for the future"),
            ("--split-groups city", "scores are for new ones, at dates among those of the data"),
        ]
    ):
        tune(f"--data d.csv --target loyal --steps 1 {flags}", alone, str(number), TrainConfig)
        assert words in capsys.readouterr().out
