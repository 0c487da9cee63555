import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hpcnn
from hpcnn.ops.dense import FEW_ROWS
from tests.support import blobs, corpus_of, succeed, table, train, train_to_the_end, trainer_for


@pytest.mark.mpi
@pytest.mark.parametrize("precision", ["bf16", "int16", "int8"])
@pytest.mark.parametrize(
    "strategy", ["allreduce", "cannon", "gossip", "server", "hogwild", "average"]
)
def test_every_strategy_in_every_precision(world, strategy, precision):
    batch = max(36, (FEW_ROWS + 1) * world.size)  # or each rank's few rows would stay in fp32

    def losses(precision):
        options = {"strategy": strategy if world.size > 1 else "auto", "precision": precision}
        trainer = trainer_for(
            world,
            corpus_of(8 * batch, width=40),
            hidden=(45, 33),
            batch_size=batch,
            epochs=4,
            lr=0.003,
            **options,
        )
        return train_to_the_end(trainer)

    rounded = losses(precision)
    assert rounded[-1] < rounded[0] / 3
    if strategy not in ("server", "hogwild"):  # whose order of updates varies
        exact = losses("fp32")
        assert rounded != exact
        assert_allclose(rounded, exact, rtol=0.05)


def test_int8_inference_by_command_python_and_onnx():
    import onnxruntime

    x, y = blobs(600, width=300, classes=5)
    x += np.random.default_rng(0).normal(0, 6, x.shape)
    np.savez("d.npz", x=x, y=y)
    assert train("--data", "d.npz", "--epochs", 3, "--precision", "int8")["precision"] == "int8"
    model, exact = hpcnn.load("run", precision="int8"), hpcnn.load("run").predict_proba(x)
    shares = model.predict_proba(x)
    assert 0 < np.abs(shares - exact).max() < 0.03
    assert_array_equal(
        model.predict_proba(np.stack([x[0], 1000 * x[1]]))[:1], model.predict_proba(x[:1])
    )
    rows = table(succeed("predict", "run", "d.npz", "--precision", "int8", ranks=2))
    assert_allclose([float(row["p_0"]) for row in rows], shares[:, 0], atol=1e-6)

    scores = json.loads(succeed("evaluate", "run", "d.npz", "--precision", "int8", ranks=2))
    change = np.log(exact[range(600), y] / shares[range(600), y]).mean()
    assert scores["change_from_fp32"]["loss"] == pytest.approx(change, abs=1e-6)

    for precision in ("fp32", "int8"):
        succeed("export", "run", f"{precision}.onnx", "--precision", precision)
    assert Path("int8.onnx").stat().st_size < 0.28 * Path("fp32.onnx").stat().st_size
    exported = onnxruntime.InferenceSession("int8.onnx").run(["probabilities"], {"x": x})[0]
    assert np.abs(exported - shares).mean() < 1e-4


def test_a_precision_that_gains_nothing_says_so(monkeypatch):
    from hpcnn.kernels import precisions

    def line(low_seconds):
        clock = iter(np.cumsum([0, 1, 0, low_seconds] * 5))
        monkeypatch.setattr(precisions, "perf_counter", clock.__next__)
        return precisions.slowness("bf16")

    assert "0.50 of fp32's speed" in line(2.0) and line(0.5) is None


@pytest.mark.parametrize("batch, is_rounded", [(7, False), (8, True)])
def test_a_few_rows_are_trained_in_fp32(alone, batch, is_rounded):
    corpus, options = corpus_of(56, width=40), {"hidden": 40, "batch_size": batch, "epochs": 1}
    plain, low = (
        train_to_the_end(trainer_for(alone, corpus, precision=precision, **options))
        for precision in ("fp32", "int8")
    )
    assert (plain != low) == is_rounded


def test_the_summary_says_which_precision_really_ran():
    x, y = blobs(200, width=64)
    np.savez("d.npz", x=x, y=y)
    flags = ["--data", "d.npz", "--hidden", "64,64", "--activation", "tanh", "--steps", 3]
    flags += ["--precision", "int8", "--batch-size"]
    assert "0% of the multiplications ran in int8" in succeed("train", *flags, 4, "--out", "few")
    few, many = json.loads(Path("few/summary.json").read_text()), train(*flags, 50)
    assert (few["precision"], few["precision_share"]) == ("fp32", 1)
    assert many["precision"] == "int8"
    assert many["precision_share"] == pytest.approx(5 * 64 / (5 * 64 + 3 * 3))
