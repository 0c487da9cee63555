import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet
import pytest
from numpy.testing import assert_allclose
from safetensors.numpy import load_file

import hpcnn
from hpcnn.kernels import cpu
from tests.support import blobs, history, python, refusal, save_blobs, succeed, table, train


def test_the_default_run_is_cannon_on_synthetic_data_and_learns():
    summary = train(ranks=2)
    assert (summary["strategy"], summary["ranks"], summary["model"]["model"]) == (
        "cannon",
        2,
        "npt-big",
    )
    assert summary["samples"] == 6 * summary["train_rows"]
    assert summary["train_rows"] + summary["valid_rows"] == 65_536
    assert 0 < summary["comm_seconds"] < summary["train_seconds"]
    losses = [epoch["train_loss"] for epoch in history()]
    assert losses == sorted(losses, reverse=True) and losses[-1] < losses[0] / 2


@pytest.mark.parametrize("batch, epochs", [(1024, 30), (128, 10), (16, 3)])
def test_the_default_rate_stays_stable_in_a_long_run(batch, epochs):
    train("--batch-size", batch, "--epochs", epochs, "--threads", 1)  # other tests have a core
    assert history()[-1]["train_loss"] < 0.1


@pytest.mark.parametrize("strategy, ranks", [("allreduce", 2), ("cannon", 6)])
def test_predict_reproduces_the_validation_score(strategy, ranks):
    x, y = blobs(101, seed=1)
    np.savez("valid.npz", x=x + 2, y=y)
    flags = ["--data", save_blobs(), "--valid", "valid.npz", "--epochs", 3, "--strategy", strategy]
    summary = train(*flags, ranks=ranks)
    rows = table(succeed("predict", "run", "valid.npz", ranks=3))
    assert np.mean([int(row["prediction"]) for row in rows] == y) == summary["valid"]["accuracy"]
    shares = np.array([[float(row[f"p_{label}"]) for label in range(3)] for row in rows])
    assert -np.log(shares[np.arange(101), y]).mean() == pytest.approx(
        summary["valid"]["loss"], abs=1e-5
    )
    assert_allclose(hpcnn.load("run").predict_proba(x + 2), shares, atol=1e-6)


def test_the_split_and_the_model_do_not_depend_on_the_ranks():
    flags = [
        "--data",
        save_blobs(rows=1000),
        "--valid-fraction",
        0.2,
        "--steps",
        9,
        "--optimizer",
        "sgd",
    ]
    flags += ["--strategy", "allreduce"]
    one, *others = (train(*flags, "--cache-dir", f"c{n}", out=f"r{n}", ranks=n) for n in (1, 2, 3))
    assert one["valid_rows"] == 200
    for other in others:
        assert other["valid"] == pytest.approx(one["valid"], abs=1e-5)


def test_predictions_are_in_the_labels_own_units_on_every_path():
    x = blobs(2000)[0]
    np.savez("d.npz", x=x, y=1000 + 50 * x[:, 0])
    assert train("--data", "d.npz", "--epochs", 10)["valid"]["r2"] > 0.99
    found = []
    for path in cpu.paths():
        succeed("predict", "run", "d.npz", "--out", "p.parquet", env={"HPCNN_KERNEL": path})
        found.append(pyarrow.parquet.read_table("p.parquet")["prediction"].to_numpy())
        assert_allclose(found[-1], found[0], rtol=1e-6)
    assert np.abs(found[0] - 1000 - 50 * x[:, 0]).mean() < 6


@pytest.mark.parametrize(
    "flags, message",
    [
        (["--hiden", "4"], "did you mean '--hidden'"),
        (["--lr", "-1"], "--lr must be a number above 0"),
        (["--hidden", "4,x"], "--hidden must be"),
        (["--hidden", "30000," * 300], "do not fit a rank's memory"),
        (["--hidden", "30000," * 300, "--strategy", "hogwild"], "do not fit a rank's memory"),
        (["--device", "cuda"], "no GPU kernels"),
        (["--grid", "2x2"], "needs 4 ranks, or a multiple of that, not 3"),
        (["--grid", "1x3", "--strategy", "allreduce"], "--grid is for --strategy cannon"),
        (["--data", "absent.npz"], "no file absent.npz"),
        (["--data", "cut.npz"], "cut.npz is damaged"),
        (["--data", "synthetic:many"], "synthetic:ROWS"),
    ],
)
def test_bad_input_is_told_once(flags, message):
    Path("cut.npz").write_bytes(Path(save_blobs()).read_bytes()[:-40])
    assert message in refusal("train", *flags, "--out", "run", ranks=3)
    assert not Path("run").exists()


def test_a_run_is_never_overwritten_and_a_damaged_model_is_refused():
    train("--data", save_blobs(), "--steps", 1)
    model = Path("run/model.safetensors")
    saved = model.read_bytes()
    assert "this run has --model mlp" in refusal("train", "--model", "npt-1", "--out", "run")
    assert "other data" in refusal("train", "--data", save_blobs("b.npz", 99), "--out", "run")
    assert model.read_bytes() == saved
    np.savez("narrow.npz", x=np.ones((3, 2)))
    assert "rows of 11 numbers" in refusal("predict", "run", "narrow.npz", ranks=2)
    model.write_bytes(saved[:-9])
    assert "damaged" in refusal("predict", "run", "blobs.npz", ranks=2)


def test_divergence_names_the_step_and_saves_no_nan():
    flags = ["--data", "synthetic:2000", "--batch-size", 100, "--lr", 1e30, "--out", "run"]
    assert "diverged at step 2" in refusal("train", *flags, ranks=2, status=1)
    assert "diverged at step 1" in refusal("train", *flags, "--steps", 1, ranks=2, status=1)
    train(*flags[:4], "--epochs", 1)
    longer = ["--epochs", 6, "--checkpoint-every", 1e-6]
    assert "diverged at step" in refusal("train", *flags, *longer, status=1)
    tensors = [t for file in Path("run").rglob("*.safetensors") for t in load_file(file).values()]
    assert len(tensors) > 30 and all(np.isfinite(tensor).all() for tensor in tensors)


def test_separate_one_rank_worlds_are_refused():
    line = refusal("train", "--out", "run", env={"SLURM_STEP_NUM_TASKS": "4"})
    assert "4 tasks" in line and "world of 1" in line and "srun --mpi=" in line
    assert not Path("run").exists()


FAIL_ON_RANK_2 = """
from hpcnn import train
from hpcnn.training.trainer import Trainer
gradient = Trainer.gradient
Trainer.gradient = lambda self, work: 1 / 0 if self.world.rank == 2 else gradient(self, work)
train.main([])
"""


def test_one_failing_rank_ends_them_all():
    result = python("-c", FAIL_ON_RANK_2, ranks=3, timeout=10)
    assert result.returncode == 1
    assert result.stderr.count("ZeroDivisionError") == 1 and "rank 2" in result.stderr


COUNT_THREADS = """
import os, threadpoolctl
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
from hpcnn import kernels, train
try:
    train.main(["--steps", "1"])
finally:
    blas = threadpoolctl.ThreadpoolController().select(user_api="blas").info()
    threads = kernels.cpu.threads()
    os.write(2, f"{threads} {all(pool['num_threads'] <= threads for pool in blas)}\\n".encode())
"""


@pytest.mark.parametrize("ranks", [1, 2])
def test_ranks_share_the_cores(ranks, monkeypatch):
    for name in ("OMP_NUM_THREADS", "SLURM_CPUS_PER_TASK"):
        monkeypatch.delenv(name, raising=False)
    threads = max(1, min(2, len(os.sched_getaffinity(0))) // ranks)
    assert (
        python("-c", COUNT_THREADS, ranks=ranks).stderr.splitlines() == [f"{threads} True"] * ranks
    )


def test_help_is_printed_once_and_importing_starts_no_mpi():
    assert succeed("train", "--help", ranks=2).count("usage:") == 1
    program = "import sys, hpcnn; hpcnn.matmul, hpcnn.load; print('mpi4py.MPI' in sys.modules)"
    assert python("-c", program).stdout == "False\n"


def test_doctor_reports_each_rank_and_crowded_cores():
    report = succeed("doctor", "--threads", 1000, ranks=2)
    assert "2 ranks on 1 nodes" in report and report.count(f"kernel {cpu.path()}") == 2
    assert "2000 threads" in report
    assert "HPCNN_KERNEL is mmx" in refusal("doctor", ranks=2, env={"HPCNN_KERNEL": "mmx"})


def test_many_classes_are_answered_in_parts_and_in_order():
    x = np.random.default_rng(0).random((4500, 2), np.float32)
    np.savez("d.npz", x=x, y=np.arange(4500) % 2000)
    train("--data", "d.npz", "--task", "classification", "--steps", 1, "--hidden", 4)
    succeed("predict", "run", "d.npz", "--out", "p.parquet")
    found = pd.read_parquet("p.parquet", columns=["p_1999"]).p_1999
    np.testing.assert_array_equal(found, hpcnn.load("run").predict_proba(x)[:, -1])
    assert json.loads(succeed("evaluate", "run", "d.npz"))["rows"] == 4500
