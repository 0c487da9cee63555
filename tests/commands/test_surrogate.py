"""--model surrogate, and its optimizer through a resume."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from safetensors.numpy import load_file

import hpcnn
from tests.support import history, in_turn


def runs(count, seed=0):
    x = np.random.default_rng(seed).uniform(1, 2, (count, 3))
    return x, np.c_[1e6 * x[:, 0] * x[:, 1] / x[:, 2], 1e-4 * np.sin(x.sum(axis=1))]


def test_few_runs_with_outputs_of_different_sizes_need_no_flags():
    model, (x, y) = hpcnn.Regressor(epochs=120).fit(*runs(200)), runs(500, 1)
    assert model.summary_["model"]["model"] == "surrogate"
    assert ((model.predict(x) - y).std(axis=0) < 0.01 * y.std(axis=0)).all()


def test_noise_stops_it_and_a_plateau_at_a_high_rate_does_not():
    options = {"model": "surrogate", "hidden": (16, 16), "epochs": 80, "patience": 3, "lr": 0.1}
    (x, y), noise = runs(300), np.random.default_rng(0).standard_normal(300)
    noisy, clean = (hpcnn.Regressor(**options).fit(x, own) for own in (noise, y))
    losses = [epoch["valid"]["loss"] for epoch in clean.history_]
    assert noisy.summary_["epochs"] < 30
    assert any(min(losses[:n]) < min(losses[n : n + 3]) for n in range(1, len(losses) - 3))
    assert clean.summary_["best_epoch"] > 70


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

    in_turn(run("whole", 4), run("halves", 2), run("halves", 4), run("moved", 2), ranks=2)
    in_turn(run("moved", 4), ranks=3)
    whole, halves = (
        load_file(f"{out}/checkpoint-24/state.safetensors") for out in ("whole", "halves")
    )
    assert {"average/gate1.weight", "left_basis/hidden2.weight"} < whole.keys()
    for name in whole.keys() - {"json", "checksum"}:
        assert_array_equal(halves[name], whole[name])
    assert history("moved")[-1]["valid"] == pytest.approx(history("whole")[-1]["valid"], rel=1e-3)
