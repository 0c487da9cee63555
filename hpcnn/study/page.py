"""A study's plots, and the one HTML file that holds them."""

from itertools import groupby

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullFormatter

from hpcnn.study.figures import Row
from hpcnn.system import pages

STYLE = "tr > :last-child { text-align: left }"


def _plot(axes: Axes, rows: list[Row], name: str, **style: object) -> None:
    """Whiskers run from the slowest repeat to the fastest."""
    if not (rows := [row for row in rows if getattr(row, name) is not None]):
        return
    values = np.array([getattr(row, name) for row in rows])
    times = np.array([(row.seconds_min, row.seconds, row.seconds_max) for row in rows], float).T
    ends = times[::2] if name == "seconds" else values * times[1] / times[::-2]
    spread = np.abs(ends - values) if name in ("seconds", "speedup", "efficiency") else None
    axes.errorbar([row.ranks for row in rows], values, spread, marker="o", capsize=3, **style)  # type: ignore[arg-type]


def draw(rows: list[Row]) -> Figure:
    figure = Figure(figsize=(12, 6.5), layout="constrained")
    times, speedups, efficiencies, parts, serial, key = figure.subplots(2, 3).flat
    for number, (strategy, same) in enumerate(groupby(rows, lambda row: row.strategy)):
        curve, colour = list(same), f"C{number}"
        name = strategy.replace("$", r"\$") or "measured"
        for shared in (False, True):
            some = [row for row in curve if row.oversubscribed == shared]
            style = {"color": colour, "markerfacecolor": "white" if shared else colour}
            label = name + ", more ranks than cores" * shared
            _plot(times, some, "seconds", label=label, linestyle="" if shared else "-", **style)
            _plot(parts, some, "compute_seconds", linestyle="-", **style)
            _plot(parts, some, "comm_seconds", linestyle=":", **style)
        for axes, figure_name in (
            (speedups, "speedup"),
            (efficiencies, "efficiency"),
            (serial, "serial_fraction"),
        ):
            _plot(axes, curve, figure_name, color=colour)
    counts = sorted({row.ranks for row in rows})
    speedups.plot(counts, counts, "--", color="0.6", label="ideal")
    efficiencies.axhline(1, linestyle="--", color="0.6")
    titles = {
        times: "Time $T_P$, s",
        speedups: "Speed-up $S_P$",
        efficiencies: "Efficiency $S_P / P$",
        parts: "Compute (solid) and communication (dotted), s",
        serial: "Karp-Flatt serial fraction",
    }
    for axes, title in titles.items():
        axes.set_xscale("log", base=2)
        axes.set_xticks(counts, list(map(str, counts)))
        axes.set(title=title, xlabel="ranks, P", xlim=(counts[0] / 1.3, counts[-1] * 1.3))
        axes.grid(alpha=0.3)
        if not axes.has_data():
            axes.text(0.5, 0.5, "no figures", ha="center", transform=axes.transAxes)
    for axes in filter(Axes.has_data, (times, speedups)):
        axes.set_yscale("log")
        axes.yaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_formatter=NullFormatter())
        axes.yaxis.set_major_formatter(FormatStrFormatter("%g"))
    efficiencies.set_ylim(bottom=0)
    key.axis("off")
    key.legend(
        handles=[h for a in (times, speedups) for h in a.get_legend_handles_labels()[0]],
        loc="center",
    )
    return figure


def page(title: str, rows: list[Row], table: list[list[str]], notes: list[str]) -> str:
    parts = pages.picture(draw(rows)), pages.table(table), pages.tags("p", notes)
    return pages.document(title, parts, STYLE)
