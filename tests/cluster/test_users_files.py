"""No command harms a file that is not its own, or keeps a stale result."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import hpcnn
from hpcnn.system.files import replacing
from tests.support import blobs, history, python, refusal, save_blobs, succeed


def fit(out, rows=60, **options):
    return hpcnn.Classifier(**{"steps": 2, "hidden": 4, "out": out, **options}).fit(*blobs(rows))


@pytest.mark.parametrize(
    "name", ["history.jsonl", "summary.json", "curves.svg", "checkpoint-500/weights.bin"]
)
def test_a_run_writes_over_nothing_of_the_users(name):
    mine = Path("folder", name)
    mine.parent.mkdir(parents=True)
    mine.write_text("mine")
    with pytest.raises(ValueError, match="is in the way"):
        fit("folder")
    assert [path for path in Path("folder").rglob("*") if path.is_file()] == [mine]
    mine.rename("folder/.notes.partial")
    mine.parent.rmdir() if "/" in name else None
    fit("folder")
    assert Path("folder/.notes.partial").read_text() == "mine"


def test_a_name_that_only_begins_like_a_checkpoint_is_not_in_the_way():
    Path("folder").mkdir()
    Path("folder/checkpoint-1.txt").write_text("mine")
    fit("folder")
    assert Path("folder/checkpoint-1.txt").read_text() == "mine"


def test_no_command_writes_over_its_own_model_or_input():
    fit("run"), save_blobs()
    model = Path("run/model.safetensors").read_bytes()
    for name in ("link.csv", "link.onnx"):
        Path(name).symlink_to("run/model.safetensors")
    Path("report.csv").write_text("ranks,seconds\n1,2\n2,1\n")
    assert "the input" in refusal("predict", "run", "blobs.npz", "--out", "link.csv")
    assert "the input" in refusal("export", "run", "link.onnx")
    assert "the input" in python("-m", "hpcnn.scaling", "report", "report.csv", "--out", ".").stderr
    Path("summary.json").write_text("mine")
    assert "in the way" in refusal("cascade", "run", "run", "--data", "blobs.npz", "--out", ".")
    assert Path("run/model.safetensors").read_bytes() == model


def test_an_output_keeps_its_mode_and_its_links():
    Path("private").touch(0o600)
    Path("link").symlink_to("private")
    with replacing(Path("link")) as file:
        assert os.fstat(file.fileno()).st_mode & 0o777 == 0o600
        file.write(b"new")
    assert Path("link").is_symlink() and Path("private").read_text() == "new"


def shell(command):
    return subprocess.run(
        ["bash", "-c", f"{sys.executable} -m hpcnn {command}"],
        capture_output=True,
        text=True,
        env=os.environ,
    )


def test_outputs_may_be_pipes_and_a_full_one_is_one_line():
    fit("run"), save_blobs()
    assert shell("predict run blobs.npz --out >(wc -l)").stdout == "301\n"
    for redirection in (">/dev/full", ">&-"):
        result = shell(f"predict run blobs.npz {redirection}")
        assert (result.returncode, len(result.stderr.splitlines())) == (1, 1), result.stderr


@pytest.mark.parametrize("log", ["| true", ">&-", ">/dev/full"])
def test_a_closed_log_does_not_end_the_training(log):
    assert not shell(f"train --data {save_blobs()} --epochs 3 --out run {log}").stderr
    assert len(history()) == 3


SIGNALLED_WHILE_CACHING = """
import os, sys
from hpcnn import train
from hpcnn.data.cache import PartWriter
append = PartWriter.append
PartWriter.append = lambda *arguments: (append(*arguments), os.kill(os.getpid(), int(sys.argv[1])))
train.main(["--data", "blobs.npz"])
"""


def test_a_stopped_command_leaves_no_copy_of_the_data():
    save_blobs()
    result = python("-c", SIGNALLED_WHILE_CACHING, int(signal.SIGTERM), ranks=2)
    assert (result.returncode, result.stderr) == (143, "hpcnn: ended by SIGTERM\n")
    assert not list(Path("cache/hpcnn").iterdir())
    python("-c", SIGNALLED_WHILE_CACHING, int(signal.SIGKILL))
    assert list(Path("cache/hpcnn").iterdir())
    fit("run")
    assert not list(Path("cache/hpcnn").iterdir())


def test_other_validation_data_is_refused():
    (x, y), estimator = blobs(60), hpcnn.Classifier(steps=2, out="run")
    estimator.fit(x, y, valid=(x, y))
    with pytest.raises(ValueError, match="--valid"):
        estimator.fit(x, y, valid=(x + 1, y))


def test_the_first_model_is_known_by_its_content_and_is_not_needed_again():
    fit("first"), fit("second", seed=1), fit("tuned", init="first")
    with pytest.raises(ValueError, match="--init"):
        fit("tuned", init="second")
    with pytest.raises(ValueError, match="--init"):
        fit("second", seed=1, init="first")
    Path("first").rename("moved")
    for steps, init in enumerate(["moved", "first", None], 3):
        assert fit("tuned", init=init, steps=steps).summary_["steps"] == steps
    with pytest.raises(ValueError, match="--init"):
        fit("tuned", init="second", steps=9)


def test_a_teacher_and_its_questions_are_known_by_their_content():
    fit("teacher")
    np.savez("more.npz", x=blobs(9)[0])
    command = ["distill", "teacher", "--data", save_blobs(), "--steps", 1, "--out", "student"]
    succeed(*command, "--unlabelled", "more.npz")
    np.savez("more.npz", x=blobs(9, seed=1)[0])
    assert "--unlabelled" in refusal(*command)
    fit("teacher", steps=30, lr=0.1)
    assert "another teacher" in refusal(*command)
