import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from safetensors.numpy import load_file

import hpcnn
from tests.support import (
    blobs,
    customers,
    history,
    in_turn,
    python,
    refusal,
    save_blobs,
    succeed,
    train,
)

SMALL = ["--data", "blobs.npz", "--hidden", "9,5", "--dropout", 0.2, "--batch-size", 23]
SMALL += ["--strategy", "allreduce"]  # or auto would leave so small a model to one rank


@pytest.fixture(autouse=True)
def data():
    save_blobs()


def checkpoints(run="run"):
    return sorted(Path(run).glob("checkpoint-*"), key=lambda path: int(path.name[11:]))


def state(run):
    tensors = load_file(checkpoints(run)[-1] / "state.safetensors")
    best = {f"best/{k}": v for k, v in load_file(f"{run}/model.safetensors").items()}
    return np.concatenate([v.ravel() for _, v in sorted((tensors | best).items()) if v.ndim == 2])


@pytest.mark.parametrize(
    "strategy",
    [
        "allreduce",
        "cannon",
        "gossip",
        "gossip --compress sign --period 3",
        "average",
        "server --servers 2",
    ],
)
def test_a_run_cut_mid_epoch_ends_bit_equal(strategy):
    flags = [*SMALL, "--strategy", *strategy.split()]
    runs = [("whole", 40), ("cut", 17), ("cut", 40)]
    in_turn(*([*flags, "--out", out, "--steps", steps] for out, steps in runs), ranks=3)
    assert state("cut").tobytes() == state("whole").tobytes()
    assert [(e["epoch"], e["valid"]) for e in history("cut")] == [
        (e["epoch"], e["valid"]) for e in history("whole")
    ]


def test_two_nodes_resume_bit_equal(monkeypatch):
    monkeypatch.setenv("MPIR_CVAR_NUM_CLIQUES", "2")
    customers(400).to_csv("table.csv", index=False)
    table = ["--data", "table.csv", "--target", "loyal", "--schedule", "constant"]
    cases = [
        [*SMALL, "--hidden", "40,33", "--precision", "int8", "--batch-size", 99],
        [*SMALL, "--strategy", "cannon", "--grid", "1x2"],
        [*table, "--strategy", "allreduce"],
        [*table, "--strategy", "gossip", "--compress", "sign", "--period", 3, "--worker", "node"],
    ]
    legs = [("whole", 20), ("cut", 7), ("cut", 20)]
    in_turn(
        *(
            [*flags, "--out", f"{out}{number}", "--steps", steps]
            for number, flags in enumerate(cases)
            for out, steps in legs
        ),
        ranks=4,
    )
    for number in range(len(cases)):
        assert state(f"cut{number}").tobytes() == state(f"whole{number}").tobytes(), cases[number]


def test_embeddings_resume_bit_equal():
    customers().to_csv("d.csv", index=False)
    flags = [
        "--data",
        "d.csv",
        "--target",
        "loyal",
        "--schedule",
        "constant",
        "--strategy",
        "allreduce",
    ]
    in_turn(
        *([*flags, "--out", o, "--steps", n] for o, n in [("a", 40), ("b", 17), ("b", 40)]), ranks=3
    )
    assert state("a").tobytes() == state("b").tobytes()


def test_other_ranks_and_strategies_take_over():
    in_turn(
        [*SMALL, "--steps", 40, "--out", "whole"], [*SMALL, "--steps", 17, "--out", "run"], ranks=2
    )
    in_turn(
        [*SMALL, "--steps", 29, "--out", "run"],
        [*SMALL, "--steps", 40, "--out", "run", "--strategy", "cannon"],
        ranks=3,
    )
    assert_allclose(state("run"), state("whole"), atol=1e-5)
    others = enumerate(["gossip", "hogwild", "server", "average", "allreduce"], 4)
    in_turn(
        *([*SMALL, "--epochs", 3 * n, "--out", "run", "--strategy", s] for n, s in others), ranks=2
    )
    losses = [epoch["train_loss"] for epoch in history()]
    assert len(losses) == 24 and max(losses[12:]) < losses[3]
    assert len(checkpoints()) == 2


def test_a_finished_run_says_so_and_changes_are_logged_or_refused():
    flags = [*SMALL, "--out", "run", "--epochs"]
    succeed("train", *flags, 2, "--lr", 0.1)
    before = Path("run/summary.json").read_text()
    assert "has finished" in succeed("train", *flags, 2, "--lr", 0.1)
    assert Path("run/summary.json").read_text() == before
    assert "--lr changes from 0.1 to 0.01" in refusal("train", *flags, 2, "--lr", 0.01)
    assert "--seed 0, not 1" in refusal("train", *flags, 3, "--seed", 1)
    assert "--lr changes from 0.1 to 0.01" in succeed("train", *flags, 3, "--lr", 0.01)
    save_blobs(rows=301)
    assert "other data" in refusal("train", *flags, 4)


@contextmanager
def running(*flags, ranks=3):
    """A long run that has finished an epoch, with the process id of each rank."""
    note = 'echo $$ > pid$PMI_RANK; exec "$@"'
    train = [sys.executable, "-m", "hpcnn.train", *SMALL, "--epochs", 10**6, "--out", "run", *flags]
    command = map(str, ["mpiexec", "-n", ranks, "sh", "-c", note, "sh", *train])
    with subprocess.Popen(
        list(command), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, env=os.environ
    ) as job:
        try:
            while not Path("run/model.safetensors").exists():
                assert job.poll() is None, job.stderr.read()
                time.sleep(0.05)
            yield job, [int(Path(f"pid{rank}").read_text()) for rank in range(ranks)]
        finally:
            job.kill()


@pytest.mark.parametrize(
    "number, strategy",
    [(signal.SIGTERM, "allreduce"), (signal.SIGUSR1, "auto"), (signal.SIGINT, "allreduce")],
)
def test_a_signal_to_one_rank_stops_all_at_a_checkpoint(number, strategy):
    with running("--strategy", strategy) as (job, ranks):
        os.kill(ranks[1], number)
        assert job.wait(10) == 75
        assert (
            f"stopped at step {int(checkpoints()[-1].name[11:]):,} for {number.name}"
            in job.stderr.read()
        )


def test_the_time_limit_stops_a_run():
    line = refusal(
        "train", *SMALL, "--epochs", 10**6, "--time-limit", "0:00:01", ranks=2, status=75
    )
    assert "the time limit" in line


def test_one_job_to_a_folder_and_a_killed_one_resumes():
    with running("--checkpoint-every", 0.001) as (job, ranks):
        assert "another job" in refusal("train", *SMALL, "--out", "run")
        os.kill(ranks[0], signal.SIGKILL)
        job.wait(10)
    epochs = len(Path("run/history.jsonl").read_text().splitlines()) + 2
    in_turn(*([*SMALL, "--epochs", epochs, "--out", out] for out in ("run", "whole")), ranks=3)
    assert [epoch["epoch"] for epoch in history()] == list(range(1, epochs + 1))
    assert state("run").tobytes() == state("whole").tobytes()


def test_a_job_killed_before_it_saved_any_step_starts_again():
    with running() as (job, ranks):
        os.kill(ranks[2], signal.SIGKILL)
        job.wait(10)
    assert "--seed 0, not 1" in refusal("train", *SMALL, "--seed", 1, "--out", "run")
    in_turn(*([*SMALL, "--epochs", 2, "--out", out] for out in ("run", "whole")), ranks=3)
    assert len(history()) == 2 and state("run").tobytes() == state("whole").tobytes()


def test_the_watchdog_names_the_rank_that_stalled():
    with running("--stall-limit", 2) as (job, ranks):
        os.kill(ranks[1], signal.SIGSTOP)
        assert job.wait(20) != 0
        assert "waiting for rank 1\n" in job.stderr.read()


FULL_DISK = """
import resource, sys
from hpcnn import train
from hpcnn.training.run import Run
end_epoch = Run._end_epoch
Run._end_epoch = lambda run: (end_epoch(run), resource.setrlimit(resource.RLIMIT_FSIZE, (999, 999)))
train.main(sys.argv[1:])
"""


def test_a_failed_save_or_a_damaged_checkpoint_loses_no_earlier_one():
    flags = [*SMALL, "--out", "run", "--epochs"]
    in_turn([*flags, 1], [*flags, 2], [*SMALL, "--out", "whole", "--epochs", 4], ranks=2)
    result = python("-c", FULL_DISK, *flags, 3, ranks=2)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1) and "too large" in result.stderr
    older, newer = (path / "state.safetensors" for path in checkpoints())
    newer.write_bytes(newer.read_bytes()[:-100])
    assert f"going back to {older.parent.name}" in succeed("train", *flags, 4, ranks=2)
    assert state("run").tobytes() == state("whole").tobytes()

    for path in [*(p / "state.safetensors" for p in checkpoints()), Path("run/model.safetensors")]:
        content = bytearray(path.read_bytes())
        content[-900] ^= 1
        path.write_bytes(content)
    assert "no checkpoint is whole" in refusal("train", *flags, 5)
    assert "damaged" in refusal("predict", "run", "blobs.npz")


def test_fine_tuning_keeps_the_network_and_the_encoding():
    train(*SMALL, "--epochs", 20)
    x, y = blobs(50, seed=1)
    np.savez("more.npz", x=2 * x + 1, y=y)
    flags = ["--data", "more.npz", "--init", "run", "--steps", 1, "--lr", 1e-9]
    train(*flags, "--strategy", "cannon", out="tuned", ranks=2)
    assert_allclose(
        hpcnn.load("tuned").predict_proba(x), hpcnn.load("run").predict_proba(x), atol=1e-6
    )
    assert "--hidden differs" in refusal("train", *flags, "--hidden", 3)


@pytest.mark.parametrize("strategy", ["gossip --compress sign --period 4", "average --period 4"])
def test_rows_that_wait_to_be_mixed_survive_a_stop(strategy):
    customers(300).to_csv("table.csv", index=False)
    flags = ["--data", "table.csv", "--target", "loyal", "--model", "deepfm", "--hidden", 5]
    flags += ["--schedule", "constant", "--strategy", *strategy.split()]
    legs = [("whole", 34), ("run", 10), ("run", 34)]
    in_turn(*([*flags, "--out", out, "--steps", steps] for out, steps in legs), ranks=3)
    assert (state("run") == state("whole")).all()


@pytest.mark.parametrize(
    "flags",
    [["--target", "income"], ["--threshold", 1], ["--ignore", "city"], ["--categorical", "age"]],
)
def test_fine_tuning_refuses_to_read_the_columns_in_another_way(flags):
    customers(200).to_csv("c.csv", index=False)
    frame = customers(200)
    hpcnn.Regressor(steps=1, out="run").fit(frame.drop(columns="spent"), frame.spent)
    assert flags[0] in refusal("train", "--data", "c.csv", "--init", "run", *flags)


def test_options_that_are_not_given_come_from_the_checkpoint():
    chosen = [*SMALL, "--seed", 4, "--momentum", 0.5, "--strategy", "gossip", "--compress", "sign"]
    output = in_turn(
        [*chosen, "--steps", 40, "--out", "whole"],
        [*chosen, "--steps", 17, "--time-limit", 1000, "--out", "run"],
        ["--steps", 40, "--out", "run"],
        ["--out", "run"],
        ranks=2,
    )
    assert state("run").tobytes() == state("whole").tobytes()
    assert "--momentum 0.5 --seed 4 --strategy gossip" in output and "has finished" in output
    assert "changes" not in output and "--time-limit" not in output
    in_turn(["--out", "run", "--epochs", 5, "--strategy", "allreduce"], ranks=2)
    assert len(history()) == 5


def test_a_resumed_run_keeps_its_encoding_and_its_cache_entry(monkeypatch):
    x, y = blobs(100)
    first = hpcnn.Classifier(steps=2, out="run").fit(x, y).model_.encoding
    monkeypatch.delattr("hpcnn.data.arrays.BlockSource.fit")
    assert hpcnn.Classifier(steps=9, out="run").fit(x, y).model_.encoding == first
    in_turn(*([*SMALL, "--steps", steps, "--out", "files"] for steps in (2, 4)), ranks=1)
    assert len(list(Path("cache/hpcnn").iterdir())) == 1


@pytest.mark.parametrize("column", ["income", "city", "joined"])
def test_one_corrected_input_is_other_data(column):
    frame = customers(200)
    x, estimator = frame[["income", "city", "joined"]], hpcnn.Classifier(steps=2, out="run")
    estimator.fit(x, frame.loyal)
    x.loc[7, column] = x[column][x[column] != x[column][7]].iloc[0]
    with pytest.raises(ValueError, match="other data"):
        estimator.fit(x, frame.loyal)


def test_corrected_labels_are_other_data():
    x, y = blobs(100)
    estimator = hpcnn.Classifier(steps=2, out="run").fit(x, y).fit(x, y)
    y[7] = (y[7] + 1) % 3
    with pytest.raises(ValueError, match="other data"):
        estimator.fit(x, y)
