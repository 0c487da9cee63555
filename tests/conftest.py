import gc
import os
import sys
from functools import cache

import pytest
from hypothesis import HealthCheck, settings

from hpcnn.kernels import cpu

settings.register_profile(
    "quick",
    max_examples=60,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
settings.load_profile("quick")


def pytest_collection_finish():
    """Or every collection of garbage would go through all of PyTorch and pandas."""
    gc.freeze()


@pytest.hookimpl(trylast=True)
def pytest_runtest_logreport(report):
    """A failure on one rank would leave the others waiting for ever."""
    mpi = sys.modules.get("mpi4py.MPI")
    if report.failed and mpi and mpi.COMM_WORLD.size > 1:
        message = f"\nrank {mpi.COMM_WORLD.rank} failed {report.nodeid}\n{report.longreprtext}"
        print(message, file=sys.__stderr__, flush=True)
        mpi.COMM_WORLD.Abort(1)


@pytest.fixture(autouse=True)
def private_folders(tmp_path, monkeypatch):
    # Shared, or matplotlib would list the fonts again in every test.
    monkeypatch.setenv("MPLCONFIGDIR", str(tmp_path.parent / "matplotlib"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=cpu.paths())
def path(request):
    before = cpu.path()
    cpu.use_path(request.param)
    yield request.param
    cpu.use_path(before)


@pytest.fixture
def world():
    from hpcnn.parallel.world import World

    world = World.start()
    cpu.use_threads(1)
    cpu.set_crowded(world.size > len(os.sched_getaffinity(0)))
    return world


@pytest.fixture
def alone(world):
    """A world of this rank only, for the one-rank result."""
    from mpi4py import MPI

    return type(world)(MPI.COMM_SELF)


@pytest.fixture
def divided(world):
    """Gives the same ranks, as if they were on the nodes that a division names."""
    from tests.support import DIVISIONS

    return lambda name: _divided(world, DIVISIONS[name])


@cache
def _divided(world, node_of):
    copy = type(world)(world.comm.Dup())
    copy.node_id = int(node_of(world.rank, world.size))
    return copy
