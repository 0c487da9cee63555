"""The variables that job scripts and SLURM set."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from hpcnn.parallel import cores
from hpcnn.system import launcher
from hpcnn.training import naming
from tests.support import python, succeed

BINDING = {"OMP_PLACES": "cores", "OMP_PROC_BIND": "spread"}


@pytest.mark.parametrize("first", ["", "import sklearn.cluster"])
def test_openmp_binding_takes_no_cores_from_a_rank(first, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    program = f"""{first}
import os, hpcnn
summary = hpcnn.Regressor(steps=1).fit(range(50), range(50)).summary_
print(summary["threads"], len(os.sched_getaffinity(0)), os.environ["OMP_PLACES"])
"""
    count = len(os.sched_getaffinity(0))
    assert python("-c", program, env=BINDING).stdout == f"{count} {count} cores\n"


def test_hyperthreads_are_not_counted_as_cores(monkeypatch):
    for number in range(4):
        Path(f"cpu{number}").write_text(f"{number % 2},{number % 2 + 2}\n")
    monkeypatch.setattr(cores, "TOPOLOGY", "cpu{}")
    assert [len(cores.physical_cores(cpus)) for cpus in ({0, 2}, {0, 1}, {0, 1, 2, 3})] == [1, 2, 2]


def test_a_requeued_job_finds_its_folders_and_each_rank_count_has_its_own(monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    one, two, again, other = (
        naming.of_job(*launch) for launch in zip("aaab", (1, 2, 1, 8), strict=True)
    )
    assert one == again and len({one, two, other}) == 3
    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    assert [naming.of_job("a", 1), naming.of_job("a", 2), naming.of_job("b", 5)] == [
        one,
        two,
        other,
    ]
    assert naming.of_job("a", 4) not in (one, two)


def test_a_requeued_job_takes_up_the_last_unfinished_run_of_other_ranks(monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    finished, later, earlier = (naming.of_job("a", ranks) for ranks in (1, 2, 3))
    (finished / "summary.json").touch()
    os.utime(earlier / naming.LAUNCH, (0, 0))
    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    assert [naming.of_job("a", ranks) for ranks in (4, 5)] == [later, earlier]
    assert naming.of_job("a", 6) not in (finished, later, earlier)
    assert naming.of_job("a", 1) == finished


@pytest.mark.parametrize("array, name", [({}, "7"), ({"JOB": "7", "TASK": "3"}, "7_3")])
def test_the_batch_script_requeues_only_its_own_task(array, name, monkeypatch):
    for program, line in (("srun", "exit 75"), ("scontrol", 'echo "$@"')):
        Path(program).write_text(f"#!/bin/sh\n{line}\n")
        Path(program).chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path.cwd()}:{os.environ['PATH']}")
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    for part, value in array.items():
        monkeypatch.setenv(f"SLURM_ARRAY_{part}_ID", value)
    script = Path(__file__).parents[2] / "jobs/train.sbatch"
    result = subprocess.run(["bash", script], capture_output=True, text=True)
    assert (result.returncode, result.stdout, launcher.slurm_job()) == (
        75,
        f"requeue {name}\n",
        name,
    )


def test_a_command_typed_in_an_interactive_shell_runs_alone():
    shell = {"SLURM_STEP_NUM_TASKS": "4", "SLURM_PTY_PORT": "40000", "SLURM_PROCID": "0"}
    assert "1 ranks" in succeed("doctor", env=shell)
    assert "2 ranks" in succeed("doctor", env=shell, ranks=2)


@pytest.mark.parametrize(
    "arguments, size", [("", 1), ("--rcfile wait.sh -i", 1), ("wait.sh", 2), ("-c read", 2)]
)
def test_a_script_on_a_terminal_is_no_interactive_shell(arguments, size, monkeypatch):
    Path("wait.sh").write_text("read\n")
    monkeypatch.setattr(launcher, "_status_fields", lambda pid: ["S", "1", "1", "1", "34816"])
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "2")
    monkeypatch.setenv("SLURM_PTY_PORT", "40000")
    command = ["bash", *arguments.split()]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as task:
        monkeypatch.setenv("SLURM_TASK_PID", str(task.pid))
        while not Path(f"/proc/{task.pid}/cmdline").read_bytes():  # it is still being loaded
            pass
        assert launcher.size() == size


def test_a_rank_may_start_a_job_of_its_own():
    ask = [sys.executable, "-c", "from hpcnn.system import launcher; print(launcher.size())"]
    program = f"""
import subprocess
from mpi4py import MPI
if MPI.COMM_WORLD.rank == 0:
    subprocess.run({ask})
    subprocess.run(["mpiexec", "-n", "2", *{ask}])
"""
    assert "".join(python("-c", program, ranks=2).stdout.split()) == "122"


THREADS = """
import hpcnn
from concurrent.futures import ThreadPoolExecutor
from mpi4py import MPI
def fit(comm):
    return hpcnn.Regressor(hidden=4, steps=2, comm=comm).fit(range(50), range(50)).summary_["ranks"]
with ThreadPoolExecutor(3) as pool:
    assert list(pool.map(fit, [MPI.COMM_SELF] * 6)) == [1] * 6
    for comm in (None, MPI.COMM_WORLD):
        assert "only the main thread" in str(pool.submit(fit, comm).exception())
assert fit(None) == 2
"""


def test_the_threads_of_a_rank_fit_alone_or_are_refused():
    result = python("-m", "mpi4py", "-c", THREADS, ranks=2)
    assert result.returncode == 0, result.stderr


def test_mpi_is_asked_for_one_calling_thread():
    program = (
        "from hpcnn.parallel.startup import MPI; print(MPI.Query_thread() <= MPI.THREAD_FUNNELED)"
    )
    assert python("-c", program).stdout == "True\n"
