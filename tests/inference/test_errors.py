"""Intervals, the training range, and the errors that `evaluate` gives."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import hpcnn
from hpcnn.errors import UserError
from tests.inference.surrogates import command, fitted, frame_of, runs
from tests.support import normal


def noisy(rows, seed):
    x, y = runs(rows, seed)
    noise = normal(rows, 2, seed=seed)
    return x, np.c_[y[:, 0] + 3000 * noise[:, 0], y[:, 1] * np.exp(noise[:, 1] / 3)]


def covered(ends, y):
    return (ends[0] <= y) & (y <= ends[1])


@pytest.mark.parametrize("members", [1, 3])
def test_intervals_cover_their_share_of_each_target(members):
    valid, (x, y) = noisy(2999, 1), noisy(9000, 2)
    options = {"model": "mlp", "hidden": 16, "epochs": 3, "members": members}
    estimator = hpcnn.Regressor(**options).fit(*noisy(500, 0), valid=valid)
    estimator.save("m.safetensors")
    model = pickle.loads(pickle.dumps(hpcnn.load("m.safetensors")))
    for coverage in (0.1, 0.6, 0.9, 0.97):
        assert_allclose(covered(model.predict_interval(x, coverage), y).mean(0), coverage, 0, 0.025)
    # Of 2,999 rows, it is the error of the 2,700th, which rounding may leave out.
    assert_allclose(covered(estimator.predict_interval(valid[0]), valid[1]).sum(0), 2699.5, 0, 0.5)
    lower, upper = model.predict_interval(x)
    assert (lower[:, 1] > 0).all() and covered((lower, upper), model.predict(x)).all()
    widths = (upper - lower)[:, 0]
    if members == 1:
        assert widths.std() < 1e-5 * widths.mean()
    else:
        spreads = np.std([member.predict(x)[:, 0] for member in model.members], 0)
        assert np.corrcoef(spreads, widths)[0, 1] > 0.999 and widths.max() > 2 * widths.min()


def test_a_log_scale_covers_true_zeros():
    x = normal(300, 2)
    y = np.where(x[:, 0] > 0, np.exp(x[:, 1]), 0)
    ends = fitted(x, y, target_scale="log", steps=100, lr=0.02).predict_interval(x)
    assert covered(ends, y)[y == 0].mean() > 0.8


def test_a_model_that_cannot_give_an_interval_says_why():
    x, y = runs(200)
    fitted(x, y)
    fitted(x, y, "all", valid_fraction=0)
    fitted(x, x[:, 2] > 0, "classes", hpcnn.Classifier)
    np.savez("new.npz", x=x)
    for run, flags, words in [
        ("all.safetensors", [0.9], "has no calibration"),
        ("m.safetensors,m.safetensors", [0.9], "has no calibration"),
        ("classes.safetensors", [0.9], "predicts classes"),
        ("m.safetensors", [0.99], "needs 99 validation rows, and this model was calibrated on 20"),
        ("m.safetensors", [0.9, "--precision", "int8"], "not in int8"),
        ("m.safetensors", [90], "under 1"),
    ]:
        with pytest.raises(UserError, match=words):
            command("predict", run, "new.npz", "--out", "p.csv", "--interval", *flags)
    assert not Path("p.csv").exists()


@pytest.mark.parametrize("names", [["drag"], ["drag", "lift"]])
def test_predict_writes_intervals_and_counts_the_rows_outside(names, capfd):
    x, y = runs(200)
    frame = frame_of(x)
    estimator = fitted(frame, pd.DataFrame(y[:, : len(names)], columns=names))
    frame.to_csv("old.csv", index=False)
    command("predict", "m.safetensors", "old.csv", "--out", "p.csv")
    assert not capfd.readouterr().err
    frame.loc[[1, 2, 3], "flux"] = 1.001 * frame.flux.max()
    frame.loc[[3, 4], "pressure"] = frame.pressure.min() - 0.01
    frame.to_csv("new.csv", index=False)
    command("predict", "m.safetensors", "new.csv", "--out", "p.csv", "--interval", 0.8)
    told = "hpcnn: 4 of 200 rows lie outside the training range, in flux (3), pressure (2)\n"
    assert capfd.readouterr().err == told
    found, endings = pd.read_csv("p.csv"), ["_drag", "_lift"] if names[1:] else [""]
    for kind, wanted in zip(
        ("lower", "upper"), estimator.predict_interval(frame, 0.8), strict=True
    ):
        assert_allclose(found[[kind + ending for ending in endings]].squeeze(), wanted, 1e-5)


def test_an_array_is_outside_where_it_passes_its_least_or_greatest_value():
    (x, y), new = runs(30), runs(300, seed=1)[0]
    wanted = (new < x.min(0)) | (new > x.max(0))
    assert wanted.any(0).all()
    assert np.array_equal(fitted(x, y, members=2).outside_range(new), wanted)
    field, new = normal(30, 4, 5), 1.5 * normal(99, 4, 5)
    wanted = (new < field.min()) | (new > field.max())
    found = fitted(field, y, scaling="standard").outside_range(new)
    assert np.array_equal(found, wanted.reshape(99, 20))


def test_evaluate_gives_each_targets_errors(monkeypatch):
    monkeypatch.setattr("hpcnn.inference.files.MOST_OUTPUTS", 100)  # so that parts are added up
    x, y = runs(200)
    estimator = fitted(x, np.c_[y, x[:, 2] + 0.3])
    np.savez("test.npz", x=x, y=(y := np.c_[y, np.zeros(200)]))
    errors, scores = (
        np.abs(estimator.predict(x) - y),
        command("evaluate", "m.safetensors", "test.npz"),
    )
    relative = errors[:, :2].sum(0) / np.abs(y[:, :2]).sum(0)
    for n, own in enumerate(scores["targets"].values()):
        wanted = {"mae": errors[:, n].mean(), "max_error": errors[:, n].max()}
        wanted["rmse"] = np.sqrt(np.mean(errors[:, n] ** 2))
        if n < 2:  # zeros leave these undefined
            wanted |= {"relative_error": relative[n], "r2": 1 - wanted["rmse"] ** 2 / y[:, n].var()}
        assert own == pytest.approx(wanted, 1e-4)
    overall = [scores[name] for name in ("mae", "relative_error", "max_error")]
    assert n == 2 and overall == pytest.approx([errors.mean(), relative.mean(), errors.max()], 1e-4)
    assert (
        "mae"
        in command("evaluate", "m.safetensors", "test.npz", "--precision", "int8")[
            "change_from_fp32"
        ]
    )
