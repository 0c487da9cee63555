"""--model surrogate, and its optimizer through a resume."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from safetensors.numpy import load_file

import hpcnn
from hpcnn.tasks.supervised import Supervised
from hpcnn.training import defaults
from hpcnn.training.trainer import Effort, Trainer
from tests.support import history, in_turn


def runs(count, seed=0):
    x = np.random.default_rng(seed).uniform(1, 2, (count, 3))
    return x, np.c_[1e6 * x[:, 0] * x[:, 1] / x[:, 2], 1e-4 * np.sin(x.sum(axis=1))]


def test_few_runs_with_outputs_of_different_sizes_need_no_flags():
    model, (x, y) = hpcnn.Regressor(epochs=120).fit(*runs(200)), runs(500, 1)
    assert model.summary_["model"]["model"] == "surrogate"
    assert ((model.predict(x) - y).std(axis=0) < 0.01 * y.std(axis=0)).all()


def test_noise_stops_it_and_a_plateau_at_a_high_rate_does_not(monkeypatch):
    for name, value in ("MOST_RECIPE_EPOCHS", 80), ("PATIENT_STEPS", 1), ("PATIENCE", 3):
        monkeypatch.setattr(defaults, name, value)
    options = {"model": "surrogate", "hidden": (16, 16), "lr": 0.1}
    (x, y), noise = runs(300), np.random.default_rng(0).standard_normal(300)
    noisy, clean = (hpcnn.Regressor(**options).fit(x, own).summary_ for own in (noise, y))
    assert noisy["epochs"] < 30 and clean["best_epoch"] > 70
    assert hpcnn.Regressor(patience=3, **options).fit(x, y).summary_["epochs"] < 70


@pytest.mark.parametrize("loss, goes_on", [(1e-4, True), (1e-2, False)])
def test_a_close_fit_outwaits_a_default_patience(loss, goes_on, monkeypatch):
    monkeypatch.setattr(defaults, "MOST_RECIPE_EPOCHS", 20)
    monkeypatch.setattr(defaults, "PATIENT_STEPS", 1)
    monkeypatch.setattr(Trainer, "validate", lambda trainer: {"loss": loss})
    monkeypatch.setattr(Effort, "mean_loss", loss)
    monkeypatch.setattr(Supervised, "calibration", lambda *_: None)
    assert hpcnn.Regressor().fit(*runs(30)).summary_["epochs"] == (20 if goes_on else 9)


def test_short_runs_and_fine_tuning_are_sound_and_long_ones_warm_up_no_longer():
    x, y = runs(600)
    assert hpcnn.Regressor(epochs=30, out="good").fit(x, y).score(x, y) > 0.999
    for given in {"epochs": 3}, {"epochs": 2, "init": "good"}, {"epochs": 20, "warmup": 0}:
        assert hpcnn.Regressor(**given).fit(x, y).score(x, y) > 0.8
    endless = hpcnn.Regressor(epochs=10**5, patience=1).fit(x, x[::-1, 0])
    assert endless.summary_["optimizer"]["warmup"] == 1200
    with pytest.raises(ValueError, match="this run has --warmup 30, not 500"):
        hpcnn.Regressor(epochs=200, warmup=500, out="good").fit(x, y)


@pytest.mark.parametrize(
    "given", [{"hidden": (4,)}, {"activation": "tanh"}, {"optimizer": "adam"}, {"strategy": "auto"}]
)
def test_options_of_another_network_choose_mlp(given):
    assert hpcnn.Regressor(steps=1, **given).fit(*runs(50)).summary_["model"]["model"] == "mlp"


def test_a_table_gets_no_ramps_which_would_put_kinks_in_it():
    import pandas as pd

    x, y = runs(3000)
    for model, is_smooth in ("surrogate", True), ("mlp", False):
        hpcnn.Regressor(model=model, steps=1, out=model).fit(pd.DataFrame(x, columns=[*"abc"]), y)
        assert (hpcnn.load(model).encoding.features.expansion.width == 3) == is_smooth


def test_a_resume_is_exact_and_moves_the_bases_to_other_ranks():
    np.savez("runs.npz", **dict(zip("xy", runs(100), strict=True)))
    flags = "--data runs.npz --model surrogate --hidden 6,6 --strategy allreduce"
    flags += " --schedule constant --warmup 3"

    def run(out, epochs):
        return [*flags.split(), "--epochs", epochs, "--out", out]

    signs = "--strategy", "gossip", "--compress", "sign"
    gossips = [*run("gossip", 4), *signs], [*run("gossip", 5), *signs, "--ema", 0]
    in_turn(run("whole", 4), run("halves", 2), run("halves", 4), run("moved", 2), *gossips, ranks=2)
    assert history("gossip")[4]["train_loss"] < history("gossip")[0]["train_loss"]
    in_turn(run("moved", 4), ranks=3)
    whole, halves = (
        load_file(f"{out}/checkpoint-24/state.safetensors") for out in ("whole", "halves")
    )
    assert {"average/gate1.weight", "left_basis/hidden2.weight"} < whole.keys()
    for name in whole.keys() - {"json", "checksum"}:
        assert_array_equal(halves[name], whole[name])
    assert history("moved")[-1]["valid"] == pytest.approx(history("whole")[-1]["valid"], rel=1e-3)


def test_a_constant_beside_a_tiny_field_is_exact_and_far_data_is_not_fine_tuned():
    x, y = runs(100)
    y = np.c_[1e-9 * y[:, 1], np.zeros(100), np.full(100, 0.1)]
    model = hpcnn.Regressor(epochs=2, out="first").fit(x, y)
    assert_array_equal(hpcnn.load("first").predict({"x": x})[:, 1:], y[:, 1:])
    assert not model.jacobian(x)[:, 1:].any() and model.summary_["valid"]["rmse"] < 1e-12
    with pytest.raises(ValueError, match="an input goes far beyond"):
        hpcnn.Regressor(init="first").fit(x * [1, 9, 1], y)
    with pytest.raises(ValueError, match="y1 had only one value"):
        hpcnn.Regressor(init="first").fit(x, y + x)
