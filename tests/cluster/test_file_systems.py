"""Runs hold up where names are cached, locks are missing, and files fail for a while."""

import errno
import json
import os
import threading
from pathlib import Path

import pytest

import hpcnn
from hpcnn.errors import Failure, UserError
from hpcnn.formats import tensor_file
from hpcnn.parallel import visibility
from hpcnn.system import files
from hpcnn.training import lock
from tests.support import blobs, python, save_blobs


def fit(steps, **options):
    return hpcnn.Classifier(steps=steps, hidden=4, out="run", **options).fit(*blobs(60))


def test_a_checkpoint_that_cannot_be_opened_just_now_is_left_alone(monkeypatch):
    fit(2), fit(4)
    before, opened = sorted(Path("run").rglob("*")), tensor_file.safe_open

    def stale(path, framework):
        if "checkpoint-4" in str(path):
            raise FileNotFoundError(path)
        return opened(path, framework)

    with monkeypatch.context() as patches, pytest.raises(Failure, match="just now"):
        patches.setattr(tensor_file, "safe_open", stale)
        patches.setattr(tensor_file, "RETRY_SECONDS", (0, 0))
        fit(6)
    assert sorted(Path("run").rglob("*")) == before
    assert fit(6).summary_["steps"] == 6


def test_a_damaged_checkpoint_is_set_aside_and_a_users_notes_in_an_old_one_stay():
    fit(2), fit(4)
    Path("run/checkpoint-2/notes.txt").write_text("mine")
    Path("run/checkpoint-4/state.safetensors").write_bytes(b"torn")
    fit(6), fit(8)
    assert [path.read_bytes() for path in Path("run").glob("damaged-*/state.*")] == [b"torn"]
    assert os.listdir("run/checkpoint-2") == ["notes.txt"]  # noqa: PTH208


def test_no_two_drafts_of_a_checkpoint_have_the_same_name(monkeypatch):
    made, mkdir = [], Path.mkdir
    monkeypatch.setattr(Path, "mkdir", lambda p, *a, **k: (made.append(p.name), mkdir(p, *a, **k)))
    fit(2), fit(4)
    drafts = [name for name in made if name.startswith(".checkpoint")]
    assert len(set(drafts)) == len(drafts) == 3


@pytest.fixture
def no_locks(monkeypatch):
    def refuse(*arguments):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(lock.fcntl, "lockf", refuse)


def test_without_locks_a_lease_keeps_a_second_job_out(no_locks, monkeypatch):
    fit(2)
    with lock.locked(Path("run")), pytest.raises(UserError, match="another job"):
        fit(4)
    lease = Path("run", lock.LEASE)
    lease.write_text(json.dumps(["elsewhere", 1, "7", 0]))
    with pytest.raises(UserError, match="another job"):
        fit(4)
    os.utime(lease, (0, 0))
    fit(4)
    lease.write_text(json.dumps(["elsewhere", 1, "7", 0]))
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    assert fit(6).summary_["steps"] == 6 and not lease.exists()


APART = """
import os, sys
os.chdir(os.environ["PMI_RANK"] if "PMI_RANK" in os.environ else os.environ["PMIX_RANK"])
"""


def test_a_folder_that_a_rank_cannot_see_is_refused_before_step_1():
    Path("0").mkdir(), Path("1").mkdir()
    flags = ["--data", Path(save_blobs()).absolute(), "--out", "run"]
    result = python("-c", APART + "from hpcnn import train; train.main()", *flags, ranks=2)
    assert (result.returncode, result.stdout) == (2, "") and "cannot see run" in result.stderr


def test_an_ensemble_needs_no_shared_temporary_folder():
    Path("0").mkdir(), Path("1").mkdir()
    program = f"""{APART}
import tempfile, hpcnn, numpy as np
tempfile.tempdir = None if os.getcwd().endswith("0") else "/nowhere"
x = np.arange(60.0)[:, None]
os.write(1, b"%d " % len(hpcnn.Regressor(steps=2, members=2).fit(x, x).summary_["members"]))
"""
    assert python("-c", program, ranks=2).stdout == "2 2 "
    assert not list(Path("cache/hpcnn").iterdir())


@pytest.mark.mpi
def test_ranks_wait_for_a_name_that_they_have_cached(world, monkeypatch):
    monkeypatch.setattr(visibility, "is_on_a_local_disk", lambda path: False)
    file = Path("model")  # each rank has a folder of its own
    file.write_text("new" if world.is_root else "old")
    threading.Timer(0.1, file.absolute().write_text, ["new"]).start() if world.rank else None
    visibility.await_file(world, file, file, "--init")
    assert file.read_text() == "new"


def test_only_the_drafts_of_dead_processes_are_swept():
    own = files.draft_of(Path("a"))
    dead = Path(own.name.replace(f"-{os.getpid()}-", "-4194305-"))
    far, old = (Path(f".{name}.hpcnn-00000000-1-00000000.partial") for name in "bc")
    for path in (own, dead, far, old, Path(".notes.partial")):
        path.write_text("")
    os.utime(old, (0, 0))
    files.sweep(Path())
    assert set(Path().glob(".*")) == {own, far, Path(".notes.partial")}
