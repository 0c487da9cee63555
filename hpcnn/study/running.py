"""From the options of `scaling run` to finished or submitted runs."""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from hpcnn.config import ParallelConfig, ScalingConfig, TrainConfig, owners_of
from hpcnn.config.options import flag
from hpcnn.data.synthetic import requested_rows
from hpcnn.errors import UserError
from hpcnn.models.recipe import model_name, recipe_of
from hpcnn.study import slurm
from hpcnn.study.points import NAME, Point, Study, train_config
from hpcnn.study.report import FILES
from hpcnn.system.files import refuse_others


def _usual_strategy(config: TrainConfig) -> str:
    """Never auto, whose choice could change along the curve."""
    model = model_name(config.network, bool(requested_rows(config.source.data)))
    candidates = config.parallel.strategy, recipe_of(model).strategy, "allreduce"
    return next(name for name in candidates if name and name != "auto")


def _check_settings(given: ParallelConfig, strategies: set[str]) -> None:
    for name in vars(given).keys() - {"strategy"}:
        if getattr(given, name) is not None and strategies.isdisjoint(owners_of(name)):
            raise UserError(f"{flag(name)} is for --strategies {' or '.join(owners_of(name))}")


def plan(config: ScalingConfig, flags: Sequence[str]) -> Study:
    if not (config.ranks and config.out):
        raise UserError("scaling run needs --ranks and --out")
    train = train_config(list(flags))
    if train.out or train.parallel.grid:
        raise UserError("a study chooses each run's --out and --grid: leave them out after --")
    threads = config.threads or train.compute.threads or 1
    study = Study(config.out, list(flags), threads, config.weak)
    if (config.out / NAME).exists():
        earlier = Study.open(config.out)
        if (earlier.flags, earlier.threads, earlier.weak) != (study.flags, threads, study.weak):
            raise UserError(f"the study in {config.out} has other settings: give another --out")
        study = earlier
    else:
        refuse_others(config.out, ["*-p[0-9]*.log", "job-report.log", *FILES])
    # A repeat goes through all points before the next, so that a slow spell is spread over them.
    wanted = [
        Point(strategy, ranks, repeat)
        for repeat in range(1, config.repeats + 1)
        for ranks in sorted(config.ranks)
        for strategy in config.strategies or [_usual_strategy(train)]
    ]
    study.points = list(dict.fromkeys(study.points + wanted))
    _check_settings(train.parallel, {point.strategy for point in study.points})
    return study


def _mpiexec(point: Point) -> list[str]:
    beside_python = f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', '')}"
    if not (program := shutil.which("mpiexec", path=beside_python)):
        raise UserError("there is no mpiexec: load your MPI module, or `pip install mpich`")
    return [program, "-n", str(point.ranks)]


def _run_here(study: Study, config: ScalingConfig, missing: list[Point], by_srun: bool) -> None:
    for point in missing:
        start = slurm.srun(study, point, config.site) if by_srun else _mpiexec(point)
        command = [*start, sys.executable, "-m", "hpcnn.train", *study.flags_of(point)]
        print(shlex.join(command) if config.dry_run else f"running {point.name}", flush=True)
        if not config.dry_run:
            with study.log(point).open("w") as log:
                subprocess.run(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)


def _submit(study: Study, config: ScalingConfig, missing: list[Point], queued: set[str]) -> None:
    numbers = sorted(queued)
    for job in slurm.point_jobs(study, config.site, missing):
        if config.dry_run:
            numbers.append(f"JOB_{job.name.upper()}")
            print(job.shown())
            continue
        numbers.append(slurm.submit(job))
        study.jobs |= {point.name: numbers[-1] for point in job.points}
        study.save()
        print(f"submitted job {numbers[-1]} for {job.points[0].ranks} ranks", flush=True)
    report = slurm.report_job(study, config.site, numbers, config.wait)
    if config.dry_run:
        print(report.shown())
    else:
        print(f"job {slurm.submit(report)} writes the report in {study.folder}")


def run(study: Study, config: ScalingConfig) -> bool:
    """Do or submit what is missing, and say whether it has all ended."""
    launcher = config.launcher
    if launcher == "auto":
        asks_for_slurm = config.site != type(config.site)() or slurm.is_here()
        launcher = "srun" if "SLURM_JOB_ID" in os.environ else "sbatch" if asks_for_slurm else ""
    queued = slurm.queued(study)
    missing = [
        p for p in study.points if not (study.summary(p) or study.jobs.get(p.name) in queued)
    ]
    if not config.dry_run:
        study.save()
    if launcher == "sbatch" and (missing or queued):
        _submit(study, config, missing, queued)
        return config.wait and not config.dry_run
    _run_here(study, config, missing, launcher == "srun")
    return not (config.dry_run or queued)
