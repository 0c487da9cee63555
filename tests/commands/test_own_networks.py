"""One's own network and loss, from the command line and from Python."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose

import hpcnn
from hpcnn import ops
from hpcnn.errors import UserError
from hpcnn.formats import model_file
from tests.support import blobs, in_turn, normal, refusal, succeed, table, train

EXAMPLE = Path(__file__).parents[2] / "examples/gated.py"
X = normal(1200, 32)
Y = 1e4 * (X[:, 0] + X[:, 1] ** 2) + 5e4
OWN = ["--data", "d.npz", "--model", "net.py:gated", "--loss", "net.py:absolute"]


def exported(run, x):
    succeed("export", run, "m.onnx")
    return onnxruntime.InferenceSession("m.onnx").run(None, {"x": x})


def linear(tape, x, outputs):
    return ops.dense(tape, x, "head", outputs)


@pytest.fixture
def files():
    np.savez("d.npz", x=X, y=Y)
    shutil.copy(EXAMPLE, "net.py")


def test_it_trains_under_three_strategies_and_then_needs_no_code(files):
    names, flags = ("allreduce", "cannon", "gossip"), [*OWN, "--epochs", 12, "--lr", 0.01]
    in_turn(*([*flags, "--batch-size", 64, "--strategy", n, "--out", n] for n in names), ranks=3)
    before = {name: hpcnn.load(name).predict(X) for name in names}
    Path("net.py").unlink()
    assert_allclose(before["cannon"], before["allreduce"], atol=500)
    for name in names:
        assert np.abs(before[name] - Y).mean() < 0.45 * np.abs(Y - Y.mean()).mean()
        found = [float(row["prediction"]) for row in table(succeed("predict", name, "d.npz"))]
        assert_allclose(found, before[name], rtol=1e-5)
        assert_allclose(exported(name, X)[0][:, 0], before[name], atol=1)
    loss = json.loads(succeed("evaluate", "gossip", "d.npz"))["loss"]
    assert loss == pytest.approx(np.abs(before["gossip"] - Y).mean(), rel=1e-4)
    assert_allclose(
        exported("cannon,gossip", X)[0][:, 0], hpcnn.load("cannon,gossip").predict(X), atol=1
    )
    rounded = hpcnn.load("gossip", "int8").predict(X) - before["gossip"]
    assert 0 < np.abs(rounded).mean() < 0.05 * Y.std()
    assert b"net.py" not in Path("gossip", model_file.NAME).read_bytes()


def test_a_run_goes_on_without_its_file_and_never_runs_one_that_it_names(files):
    wanted = train(*OWN, "--steps", 9, out="whole")["valid"]
    train(*OWN, "--steps", 3)
    Path("net.py").write_text("raise SystemExit('this was run')")
    train("--steps", 6)
    train("--data", "d.npz", "--init", "run", "--steps", 1, out="tuned")
    Path("net.py").unlink()
    assert train(*OWN, "--steps", 9)["valid"] == pytest.approx(wanted)


def test_a_changed_network_or_loss_is_not_resumed(files):
    train(*OWN, "--steps", 2)
    for old, new, why in (
        ("= 64", "= 48", "differs in"),
        ("- targets", "- 2 * targets", "another loss"),
    ):
        Path("net.py").write_text(EXAMPLE.read_text().replace(old, new))
        assert why in refusal("train", *OWN, "--steps", 4, "--out", "run")


def test_a_fault_in_the_file_is_one_line_with_its_place(files):
    Path("net.py").write_text("def gated(tape, x, outputs):\n    return x @ x\n")
    assert "net.py:2: cannot multiply" in refusal("train", *OWN[:4], ranks=2)
    assert "--hidden does not apply" in refusal("train", *OWN[:4], "--hidden", 5)


@pytest.mark.parametrize(
    "options, why",
    [
        ({"forward": lambda t, x, n: x * (x == 0)}, "have no values"),
        ({"forward": lambda t, x, n: None}, "must return"),
        ({"forward": lambda t, x, n: x[:, :1] + ops.parameter(t, "json")}, "cannot be a name"),
        ({"model": linear}, "as forward="),
        ({"loss": lambda t, outputs, targets: targets}, "does not depend"),
        ({"loss": "poisson"}, "negative"),
        ({"loss": "quantile:1"}, "between 0 and 1"),
        ({"model": "moe", "accumulate": 2}, "balancing of experts"),
    ],
)
def test_refusals(options, why):
    with pytest.raises(UserError, match=why):
        hpcnn.Regressor(steps=1, **options).fit(X, Y - 4e4)


def test_an_own_loss_refuses_labels_that_float32_cannot_tell_apart():
    y = 1e9 + 10 * np.float64(X[:, 0])
    with pytest.raises(UserError, match="subtract an offset"):
        hpcnn.Regressor(loss=lambda tape, outputs, targets: abs(outputs - targets)).fit(X, y)
    assert hpcnn.Regressor(loss="mae", epochs=8).fit(X, y).score(X, y) > 0.9


def test_each_named_loss_finds_its_own_statistic():
    x, y = normal(4000, 1), np.random.default_rng(0).exponential(50, 4000)
    wanted = {
        "mse": y.mean(),
        "poisson": y.mean(),
        "mae": np.median(y),
        "quantile:0.9": np.quantile(y, 0.9),
    }
    options = {
        "forward": linear,
        "lr": 0.05,
        "schedule": "linear",
        "epochs": 8,
        "valid_fraction": 0,
    }
    for loss, value in wanted.items():
        found = hpcnn.Regressor(loss=loss, **options).fit(x, y).predict(x).mean()
        assert found == pytest.approx(value, rel=0.04), loss


def test_an_own_loss_of_classes_gets_logits_and_one_hot_rows():
    def cross_entropy(tape, logits, targets):
        return -ops.sum(tape, ops.log_softmax(tape, logits) * targets)

    x, y = blobs(200)
    own, usual = (hpcnn.Classifier(steps=9, loss=loss).fit(x, y) for loss in (cross_entropy, None))
    assert_allclose(own.predict_proba(x), usual.predict_proba(x), atol=1e-4)


def test_an_ensemble_of_classifiers_is_exported():
    x, y = blobs(200)
    model = hpcnn.Classifier(steps=5, members=2, forward=linear, out="run").fit(x, y)
    assert_allclose(exported("run", x)[1], model.predict_proba(x), atol=1e-5)
