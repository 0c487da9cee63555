"""A study as SLURM jobs: one for each rank count, and one that reports when they have ended."""

import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from hpcnn.config import SiteConfig
from hpcnn.errors import Failure
from hpcnn.study.points import Point, Study


class Job(NamedTuple):
    name: str
    options: list[str]
    script: str
    points: list[Point]

    def shown(self) -> str:
        return f"{shlex.join(['sbatch', *self.options])} <<'END'\n{self.script}END"


def _ask(*command: str, text: str = "") -> str:
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    if done.returncode:
        raise Failure(f"{command[0]} failed: {done.stderr.strip() or 'see the job log'}")
    return done.stdout


def is_here() -> bool:
    ping = ["scontrol", "ping"]
    return bool(shutil.which("sbatch")) and not subprocess.run(ping, capture_output=True).returncode


def queued(study: Study) -> set[str]:
    """The study's jobs that are waiting or running."""
    if not (study.jobs and is_here()):
        return set()
    return set(_ask("squeue", "--me", "--noheader", "--format=%i").split()) & {*study.jobs.values()}


def _size(study: Study, ranks: int, site: SiteConfig) -> list[str]:
    """The same for a job and for its steps."""
    nodes = [f"--nodes={min(site.nodes, ranks)}"] if site.nodes else []
    return [f"--ntasks={ranks}", f"--cpus-per-task={study.threads}", *nodes]


def srun(study: Study, point: Point, site: SiteConfig) -> list[str]:
    plugin = [f"--mpi={site.mpi}"] if site.mpi else []
    return ["srun", "--kill-on-bad-exit", *plugin, *_size(study, point.ranks, site)]


def _job(
    study: Study,
    site: SiteConfig,
    name: str,
    size: list[str],
    lines: list[str],
    points: list[Point],
) -> Job:
    told = {"account": site.account, "partition": site.partition, "time": site.time}
    log = str(study.folder.absolute() / f"job-{name}.log")
    # SLURM expands a % in this name, unless the name has a backslash, which it takes as an escape.
    log = log.replace("\\", "\\\\") if "\\" in log else log.replace("%", "%%")
    options = [f"--job-name=hpcnn-{name}", f"--output={log}", *size]
    options += [f"--{option}={value}" for option, value in told.items() if value]
    start = ["#!/bin/bash"]
    if site.modules:  # only a login shell is sure to know `module`
        start = ["#!/bin/bash -l", f"{shlex.join(['module', 'load', *site.modules])} || exit"]
    script = "\n".join([*start, f"cd {shlex.quote(str(Path.cwd()))} || exit", *lines, ""])
    return Job(name, options + shlex.split(site.sbatch or ""), script, points)


def point_jobs(study: Study, site: SiteConfig, points: Sequence[Point]) -> list[Job]:
    jobs = []
    for ranks, group in groupby(sorted(points, key=lambda p: p.ranks), lambda p: p.ranks):
        own, lines = list(group), []
        for point in own:
            command = [*srun(study, point, site), sys.executable, "-m", "hpcnn.train"]
            log = shlex.quote(str(study.log(point).absolute()))
            lines.append(f"{shlex.join(command + study.flags_of(point))} </dev/null >{log} 2>&1")
        size = _size(study, ranks, site) + ([] if site.share_nodes else ["--exclusive"])
        jobs.append(_job(study, site, f"p{ranks}", size, lines, own))
    return jobs


def report_job(study: Study, site: SiteConfig, after: Sequence[str], wait: bool) -> Job:
    command = [sys.executable, "-m", "hpcnn.scaling", "report", str(study.folder.absolute())]
    options = ["--ntasks=1", f"--dependency=afterany:{':'.join(after)}", *["--wait"] * wait]
    return _job(study, site, "report", options, [shlex.join(command)], [])


def submit(job: Job) -> str:
    """Returns the job's number."""
    return _ask("sbatch", "--parsable", *job.options, text=job.script).strip().partition(";")[0]
