"""A study's plots, and the one HTML file that holds them."""

import io
from collections.abc import Iterable
from html import escape
from itertools import groupby

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullFormatter

from hpcnn.study.figures import Row

STYLE = """body { font: 15px system-ui, sans-serif; max-width: 70em; margin: 2em auto }
svg { width: 100%; height: auto } table { border-collapse: collapse } p { margin: .3em 0 }
th, td { padding: .25em .7em; text-align: right; border-bottom: 1px solid #ddd }
tr > :first-child, tr > :last-child { text-align: left } table + p { margin-top: 1.2em }"""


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


def _cells(tag: str, texts: Iterable[str]) -> str:
    return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)


def page(title: str, rows: list[Row], table: list[list[str]], notes: list[str]) -> str:
    picture = io.StringIO()
    draw(rows).savefig(picture, format="svg", metadata={"Creator": None, "Date": None})
    lines = [_cells("th", table[0]), *(_cells("td", row) for row in table[1:])]
    return "\n".join(
        [
            f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title>',
            f"<style>{STYLE}</style><h1>{title}</h1>",
            "<svg" + picture.getvalue().partition("<svg")[2],
            "<table>" + "\n".join(f"<tr>{line}</tr>" for line in lines) + "</table>",
            _cells("p", notes) + "</html>\n",
        ]
    )
