"""From timed runs to speed-up, efficiency and the serial fraction."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import groupby
from statistics import median
from typing import NamedTuple


class Timing(NamedTuple):
    """One run. Without seconds, `trouble` says why there are none."""

    strategy: str
    ranks: int
    seconds: float | None = None
    samples: float = 1
    comm_seconds: float | None = None
    oversubscribed: bool = False
    trouble: str = ""


@dataclass(frozen=True)
class Row:
    """Medians over the repeats of one point."""

    strategy: str
    ranks: int
    runs: int
    status: str
    oversubscribed: bool = False
    seconds: float | None = None
    seconds_min: float | None = None
    seconds_max: float | None = None
    compute_seconds: float | None = None
    comm_seconds: float | None = None
    speedup: float | None = None
    efficiency: float | None = None
    serial_fraction: float | None = None


def _timed(runs: list[Timing]) -> Row:
    seconds = [run.seconds for run in runs if run.seconds]
    status = next((run.trouble for run in runs if run.trouble), "ok")
    if seconds and status != "ok":
        status = f"{len(runs) - len(seconds)} of {len(runs)} {status}"
    row = Row(*runs[0][:2], len(seconds), status, any(run.oversubscribed for run in runs))
    if not seconds:
        return row
    middle = median(seconds)
    row = replace(row, seconds=middle, seconds_min=min(seconds), seconds_max=max(seconds))
    if waits := [run.comm_seconds for run in runs if run.comm_seconds is not None]:
        row = replace(row, comm_seconds=median(waits), compute_seconds=middle - median(waits))
    return row


def _curve(runs: list[Timing], weak: bool) -> list[Row]:
    """Speed-up is a ratio of samples a second, which is T_1 / T_P where the work is the same."""
    rows = [_timed(list(same)) for _, same in groupby(runs, lambda run: run.ranks)]
    samples = {run.ranks: run.samples for run in runs if run.seconds}
    rates = {
        r.ranks: samples[r.ranks] / r.seconds for r in rows if r.seconds and not r.oversubscribed
    }
    if rows[0].ranks not in rates:
        return rows
    one_rank = rates[rows[0].ranks] / rows[0].ranks  # without P = 1, the smallest counts as ideal

    def compared(row: Row) -> Row:
        speedup, p = rates[row.ranks] / one_rank, row.ranks
        # Karp and Flatt's measure supposes a fixed problem.
        serial = (p / speedup - 1) / (p - 1) if rows[0].ranks == 1 < p and not weak else None
        return replace(row, speedup=speedup, efficiency=speedup / p, serial_fraction=serial)

    return [compared(row) if row.ranks in rates else row for row in rows]


def rows_of(timings: Iterable[Timing], weak: bool) -> list[Row]:
    ordered = sorted(timings, key=lambda run: run[:2])
    curves = groupby(ordered, lambda run: run.strategy)
    return [row for _, runs in curves for row in _curve(list(runs), weak)]


def best(rows: list[Row], weak: bool) -> Row | None:
    """The least time, or in weak scaling the greatest speed-up."""
    sound = [row for row in rows if row.seconds and not row.oversubscribed]
    return min(sound, key=lambda r: -(r.speedup or 0) if weak else r.seconds or 0, default=None)
