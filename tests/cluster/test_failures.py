"""Whatever goes wrong on one rank, the job does not hang."""

from pathlib import Path

import pytest

import hpcnn
from hpcnn.parallel.helpers import with_helpers
from tests.support import blobs, python, save_blobs

RANK = "import os; rank = int(os.environ.get('PMI_RANK') or os.environ['PMIX_RANK'])\n"


class Unpicklable(Exception):
    def __init__(self, first, second):
        super().__init__(f"{first} and {second}")


@pytest.mark.mpi
def test_any_exception_reaches_all_ranks(world):
    last = world.size - 1

    def fail():
        raise Unpicklable(1, 2)

    with pytest.raises(Exception, match="1 and 2"):
        world.on_root(fail)
    with pytest.raises(ZeroDivisionError):
        world.on_each(lambda: 1 / (world.rank - last))
    for culprit in (0, last):
        shares = [rank - culprit for rank in range(world.size)]
        with pytest.raises(ZeroDivisionError):
            with_helpers(
                world, lambda n: bytes(1 << 20) * (n // n), lambda spread, s=shares: spread(s)
            )


@pytest.mark.mpi
def test_fit_fails_on_all_ranks_or_gives_each_its_own_model(world):
    from mpi4py import MPI

    cache, (x, y) = world.broadcast(Path("cache").absolute()), blobs(60)
    with pytest.raises(ValueError, match="rows are all alike"):
        hpcnn.Regressor(cache_dir=cache).fit([[1, 2], [3]] if world.is_root else None, [1, 2])
    options = {"steps": 1 + world.rank, "hidden": 4, "cache_dir": cache}
    if world.size > 1:
        with pytest.raises(ValueError, match="--steps is 1 on rank 0 and 2 on rank 1"):
            hpcnn.Classifier(**options).fit(x, y)
    summary = hpcnn.Classifier(**options, comm=MPI.COMM_SELF).fit(x, y).summary_
    assert (summary["steps"], summary["ranks"]) == (1 + world.rank, 1)
    half = world.comm.Split(world.rank % 2)
    summary = hpcnn.Classifier(**options | {"steps": 2}, comm=half).fit(x, y).summary_
    assert summary["ranks"] == half.size


def test_a_users_function_that_fails_ends_the_job_with_its_cause():
    program = f"""{RANK}
import hpcnn, numpy as np
from hpcnn import ops
def forward(tape, x, outputs):
    assert rank, "my own mistake"
    return ops.dense(tape, x, "head", outputs)
hpcnn.Regressor(forward=forward).fit(np.arange(99.0), np.arange(99.0))
"""
    result = python("-c", program, ranks=2, timeout=30)
    assert result.returncode and "my own mistake" in result.stderr


@pytest.mark.parametrize(
    "setting, cause",
    [("HPCNN_KERNEL", "HPCNN_KERNEL is /nowhere"), ("MPI4PY_LIBMPI", "/nowhere: cannot open")],
)
def test_a_rank_that_cannot_start_ends_the_job_with_its_cause(setting, cause):
    program = f"{RANK}if rank: os.environ['{setting}'] = '/nowhere'\n"
    result = python("-c", program + "from hpcnn import train; train.main()", ranks=2, timeout=30)
    assert result.returncode and result.stderr.count(cause) == 1


FROZEN = {
    "preparing": "from hpcnn.data import filling as where; name = 'encode'; culprit = 0",
    "a member": "from hpcnn.training.run import Run as where; name = '_round'; culprit = 1",
    "predicting": "from hpcnn.ops.dense import Dense as where; name = '_local'; culprit = 1",
}


@pytest.mark.parametrize("when", FROZEN)
def test_the_stall_limit_covers(when):
    program = f"""{RANK}import signal
{FROZEN[when]}
if rank == culprit: setattr(where, name, lambda *_: os.kill(os.getpid(), signal.SIGSTOP))
from hpcnn.__main__ import main; main()
"""
    command = ["train", "--data", save_blobs(), "--steps", 2, "--members", 2]
    if when == "predicting":
        hpcnn.Classifier(steps=1, out="run").fit(*blobs(30))
        command = ["predict", "run", "blobs.npz"]
    result = python("-c", program, *command, "--stall-limit", 1, ranks=2, timeout=40)
    assert result.returncode and result.stderr.count("no progress") == 1
    assert when != "a member" or "waiting for rank 1\n" in result.stderr


def test_slow_preparation_is_no_stall():
    program = """
import time
from hpcnn import train
from hpcnn.system import heartbeat
from hpcnn.data import filling
from hpcnn.parallel import watchdog
watchdog.LEAST_PREPARING_SECONDS, encode = 0, filling.encode
filling.encode = lambda *a: ([heartbeat.beat() or time.sleep(0.1) for _ in range(45)], encode(*a))
train.main()
"""
    result = python(
        "-c", program, "--data", save_blobs(), "--steps", 1, "--stall-limit", 3, ranks=2
    )
    assert result.returncode == 0, result.stderr


CHILDREN = """
import multiprocessing, os, subprocess, sys
import numpy as np, hpcnn

def ranks(strategy):
    x = np.arange(60.0)
    return hpcnn.Regressor(steps=2, strategy=strategy).fit(x, x).summary_["ranks"]

if __name__ == "__main__":
    found = [ranks("allreduce")]
    for method in ("fork", "spawn"):
        with multiprocessing.get_context(method).Pool(1) as pool:
            found.append(pool.apply(ranks, ["cannon"]))
    doctor = subprocess.run([sys.executable, "-m", "hpcnn.doctor"], capture_output=True, text=True)
    os.write(1, f"{found} {'1 ranks' in doctor.stdout}\\n".encode())
"""


def test_a_ranks_children_train_alone():
    Path("children.py").write_text(CHILDREN)
    result = python("children.py", ranks=2)
    assert result.stdout == "[2, 1, 1] True\n" * 2, result.stderr


SLOW_HELPER = f"""{RANK}
import sys, time
from hpcnn.parallel import watchdog
from hpcnn.parallel.helpers import with_helpers
from hpcnn.parallel.world import World
from hpcnn.system import heartbeat
watchdog.LEAST_PREPARING_SECONDS, world = 0, World.start()
def work(beats):
    return len([heartbeat.beat() or time.sleep(0.1) for _ in range(beats)])
with watchdog.Watchdog(world, 1):
    assert with_helpers(world, work, lambda spread: spread([0, 0, 18])) == [0, 0, 18]
"""


def test_a_slow_piece_is_no_stall_to_the_ranks_that_wait():
    result = python("-c", SLOW_HELPER, ranks=3)
    assert result.returncode == 0, result.stderr


def test_only_the_root_imports_duckdb_for_a_small_table():
    Path("d.csv").write_text("x,y\n" + "1,a\n2,b\n" * 20)
    Path("e.csv").write_text("x,y\n" + "1,a\n2,b\n" * 20)
    program = f"""{RANK}
import atexit, sys
heavy = {{"duckdb", "pyarrow"}}
atexit.register(lambda: rank and print(heavy & sys.modules.keys(), file=sys.stderr))
from hpcnn.__main__ import main; main()
"""
    training = "train --data d.csv e.csv --target y --steps 1 --out run"
    for command in training, "predict run d.csv e.csv":
        assert python("-c", program, *command.split(), ranks=2).stderr == "set()\n"


AT_REST = """
import threading, numpy as np, hpcnn
from mpi4py import MPI
x, y = np.eye(20), np.arange(20) % 2
try:
    hpcnn.Classifier(hidden=2, out="blobs.npz/run").fit(x, y)
except OSError:
    hpcnn.Classifier(hidden=2, steps=1, strategy="cannon", out="run").fit(x, y)
    resumed = hpcnn.Classifier(hidden=2, steps=2, out="run", comm=MPI.COMM_SELF)
    if MPI.COMM_WORLD.rank == 0:
        (thread := threading.Thread(target=resumed.fit, args=(x, y))).start()
        thread.join()
        print(resumed.summary_["steps"])
"""


def test_a_failure_reaches_ranks_at_rest_and_a_thread_resumes_a_grids_run():
    save_blobs()
    result = python("-c", AT_REST, ranks=3)
    assert (result.returncode, result.stdout) == (0, "2\n"), result.stderr
