"""Timed runs, from a study's folder or from a table of ranks and seconds."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from hpcnn.config import SpellingConfig
from hpcnn.errors import UserError
from hpcnn.study import slurm
from hpcnn.study.figures import Timing
from hpcnn.study.points import Point, Study

RECORDED = ("processor", "kernel", "threads", "nodes", "precision", "mpi", "versions")


def _trouble(study: Study, point: Point, queued: set[str]) -> str:
    job, log = study.jobs.get(point.name), study.log(point)
    if job in queued:
        return f"waiting for job {job}"
    if not log.exists():
        return (
            f"failed: job {job} ended before it, see job-p{point.ranks}.log" if job else "not run"
        )
    lines = log.read_text(errors="replace").splitlines()
    cause = next((line.partition("hpcnn: ")[2] for line in lines if "hpcnn: " in line), None)
    return f"failed: {cause or f'see {log.name}'}"


def of_study(study: Study) -> Iterator[Timing]:
    queued = slurm.queued(study)
    for point in study.points:
        if summary := study.summary(point):
            figures = (summary[name] for name in ("train_seconds", "samples", "comm_seconds"))
            yield Timing(*point[:2], *figures)._replace(
                oversubscribed=summary["ranks"] * summary["threads"] > summary["cores"]
            )
        else:
            yield Timing(*point[:2], trouble=_trouble(study, point, queued))


def setting_of(study: Study) -> dict[str, list[str]]:
    """The hardware and versions, with every value that any run had."""
    summaries = list(filter(None, map(study.summary, study.points)))
    return {name: list(dict.fromkeys(str(s[name]) for s in summaries)) for name in RECORDED}


def of_table(path: Path, spelling: SpellingConfig) -> Iterator[Timing]:
    from hpcnn.data.table.files import open_table
    from hpcnn.data.table.names import find

    names = ["ranks", "seconds"]
    with (
        TemporaryDirectory() as scratch,
        open_table([path], Path(scratch), spelling, names) as table,
    ):
        labelled = bool(find("strategy", table.names))
        for cells in table.read(names + ["strategy"] * labelled, [names]):
            (counts, strays), (times, more) = map(cells.read_numbers, names)
            if words := strays + more:
                raise UserError(f"{path}: ranks and seconds must be numbers, not {words[0]!r}")
            strategies = [""] * len(cells)
            if labelled:
                keys, places = cells.keys("strategy")
                strategies = keys.take(places).to_pylist()
            for strategy, ranks, seconds in zip(strategies, counts, times.tolist(), strict=True):
                if not (ranks >= 1 and ranks.is_integer()) or seconds <= 0:
                    found = f"{seconds:g} seconds on {ranks:g} ranks".replace("nan", "no")
                    raise UserError(f"{path}: a row has {found}, and both must be above 0")
                timing = Timing(strategy, int(ranks))
                yield (
                    timing._replace(seconds=seconds)
                    if seconds > 0
                    else timing._replace(trouble="no time given")
                )
