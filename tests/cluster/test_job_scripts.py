"""The variables that job scripts and SLURM set."""

import os
import subprocess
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


def test_mpi_is_asked_for_one_calling_thread():
    program = (
        "from hpcnn.parallel.startup import MPI; print(MPI.Query_thread() <= MPI.THREAD_FUNNELED)"
    )
    assert python("-c", program).stdout == "True\n"
