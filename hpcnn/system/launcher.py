"""What srun or mpiexec says about this process, before MPI has started."""

import os
import re
import stat
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

MPI_RANK_VARIABLES = ("PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_RANK")
SIZE_VARIABLES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")
MPIEXEC_LOCAL_SIZE_VARIABLES = ("MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE")
LAUNCHERS = re.compile(r"hydra_pmi_proxy|mpi(exec|run)(\.\w+)?|[op]rte(d|run)|slurmstepd")
SHELLS = re.compile(r"-?(a|ba|c|da|fi|k|mk|tc|z)?sh")
SHELL_OPTIONS_WITH_A_VALUE = ("--rcfile", "--init-file", "-o", "-O")

_FIRST_PID = os.getpid()


def _first_number(variables: tuple[str, ...], default: int) -> int:
    values = (os.environ.get(name, "") for name in variables)
    return next((int(value) for value in values if value.isdigit()), default)


def _status_fields(pid: int) -> list[str]:
    """From its state on: the parent is field 1, and the terminal field 4."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def _strings(pid: int, name: str) -> list[str]:
    return os.fsdecode(Path(f"/proc/{pid}/{name}").read_bytes()).rstrip("\0").split("\0")


def _ancestors_in_this_task() -> Iterator[int]:
    """Up to the launcher, which has a rank's variables too if a rank has started it."""
    marks = {f"{name}={os.environ[name]}" for name in MPI_RANK_VARIABLES if name in os.environ}
    pid = os.getppid()
    while marks & set(_strings(pid, "environ")):
        if LAUNCHERS.fullmatch(Path(_strings(pid, "cmdline")[0]).name):
            return
        yield pid
        pid = int(_status_fields(pid)[1])


def is_forked() -> bool:
    return os.getpid() != _FIRST_PID


def _is_child() -> bool:
    """A child inherits its rank's variables, but not its place in the job."""
    multiprocessing = sys.modules.get("multiprocessing")
    if is_forked() or (multiprocessing and multiprocessing.current_process().name != "MainProcess"):
        return True
    if "mpi4py.MPI" in sys.modules:  # it has taken its place already
        return False
    try:
        if "PMI_FD" in os.environ and not stat.S_ISSOCK(
            os.fstat(int(os.environ["PMI_FD"])).st_mode
        ):
            return True
    except OSError:
        return True
    with suppress(OSError):
        maps = (Path(f"/proc/{pid}/maps").read_bytes() for pid in _ancestors_in_this_task())
        return any(b"/libmpi" in mapped for mapped in maps)
    return False


def _is_interactive_shell(command: list[str]) -> bool:
    """It has only options: no script, and no command after -c."""
    return bool(SHELLS.fullmatch(Path(command[0]).name)) and all(
        word.startswith("-") or before in SHELL_OPTIONS_WITH_A_VALUE
        for before, word in pairwise(command)
    )


def _is_typed_in_a_shell() -> bool:
    """Under `srun --pty`, where the shell is the task. Its own srun's tasks have no terminal."""
    if "SLURM_PTY_PORT" not in os.environ or _first_number(MPIEXEC_LOCAL_SIZE_VARIABLES, 0):
        return False
    with suppress(OSError, KeyError):
        task = int(os.environ["SLURM_TASK_PID"])
        return _status_fields(task)[4] != "0" and _is_interactive_shell(_strings(task, "cmdline"))
    return True


def is_outside_the_job() -> bool:
    """Whether this process is no rank, whatever its variables say, and must not start MPI."""
    return _is_child() or _is_typed_in_a_shell()


def rank() -> int:
    return 0 if is_outside_the_job() else _first_number((*MPI_RANK_VARIABLES, "SLURM_PROCID"), 0)


def size() -> int:
    return 1 if is_outside_the_job() else _first_number(SIZE_VARIABLES, 1)


def ranks_on_this_node() -> int:
    """SLURM's count is that of the first node, as in 4(x2),3."""
    of_slurm = os.environ.get("SLURM_STEP_TASKS_PER_NODE", "1").replace("(", ",").split(",")[0]
    return _first_number(MPIEXEC_LOCAL_SIZE_VARIABLES, int(of_slurm)) if size() > 1 else 1


def thread_limit() -> int:
    """What the job asks for, even where nothing binds a rank to its cores."""
    return _first_number(("OMP_NUM_THREADS", "SLURM_CPUS_PER_TASK"), 0)


def slurm_job() -> str | None:
    """As SLURM's commands take it. One task of an array has the whole array's SLURM_JOB_ID."""
    array, task = (os.environ.get(f"SLURM_ARRAY_{part}_ID") for part in ("JOB", "TASK"))
    return f"{array}_{task}" if array and task else os.environ.get("SLURM_JOB_ID")


def restarts() -> int:
    """How often the job has been requeued."""
    return _first_number(("SLURM_RESTART_COUNT",), 0)
