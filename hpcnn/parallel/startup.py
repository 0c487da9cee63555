"""Starts MPI, on import, and works round the launchers' known habits."""

import os
import re
import sys
from pathlib import Path

import mpi4py

from hpcnn.errors import UserError
from hpcnn.system import launcher

# Open MPI otherwise spins, 50 times slower, whenever srun puts more ranks than cores on a node.
os.environ.setdefault("OMPI_MCA_mpi_yield_when_idle", "1")

if "mpi4py.MPI" not in sys.modules:
    # One thread makes the calls. For more, Open MPI would turn down a UCX built without threads.
    if mpi4py.rc.thread_level == "multiple":
        mpi4py.rc.thread_level = "funneled"
    if launcher.is_outside_the_job():
        mpi4py.rc.initialize = False

try:
    from mpi4py import MPI
    from mpi4py.util import pkl5
except (ImportError, RuntimeError) as error:
    raise UserError(
        "no MPI library could be loaded: load your cluster's MPI module, name its library in "
        f"MPI4PY_LIBMPI, or elsewhere `pip install mpich` ({'; '.join(str(error).splitlines())})"
    ) from error

__all__ = ["MPI", "check_launch", "may_call_mpi", "pkl5", "unlink_shared_memory"]


def may_call_mpi() -> bool:
    if launcher.is_outside_the_job() or not MPI.Is_initialized():
        return False
    return MPI.COMM_WORLD.size > 1 or MPI.Is_thread_main()


def check_launch() -> None:
    if launcher.size() > 1 and MPI.COMM_WORLD.size == 1:
        plugin = "pmix" if MPI.get_vendor()[0] == "Open MPI" else "pmi2"
        raise UserError(
            f"{launcher.size()} tasks were started, but each is alone in an MPI world of 1: "
            f"use srun --mpi={plugin}, or the mpiexec of {MPI.get_vendor()[0]}"
        )


def unlink_shared_memory() -> None:
    """MPICH names these files after the job, so a killed job's would hang its own requeue."""
    MPI.COMM_WORLD.Barrier()
    for name in set(re.findall(r"/dev/shm/mpich_\w+", Path("/proc/self/maps").read_text())):
        Path(name).unlink(missing_ok=True)
