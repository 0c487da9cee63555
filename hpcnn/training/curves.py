"""The picture of a run's losses and validation score."""

import io
from typing import Any

from hpcnn.inference.metrics import headline

NAME = "curves.svg"
COLOURS = {"training": "#1f77b4", "validation": "#e66a00"}
LOG_RANGE = 10  # a loss that falls by more than this factor gets a log axis


def draw(history: list[dict[str, Any]], best_epoch: int) -> str:
    from matplotlib import rc_context
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    panels = {"loss": {"training": [record["train_loss"] for record in history]}}
    score = headline(history[0]["valid"])
    for name in ["loss", score] if score else []:
        panels.setdefault(name, {})["validation"] = [record["valid"][name] for record in history]
    figure = Figure((4.6 * len(panels), 3.4))
    figure.subplots_adjust(0.16 / len(panels), 0.15, 0.98, 0.9, wspace=0.25)
    for number, (title, curves) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(
            1, len(panels), number, title=title, xlabel="epoch (dashed: saved)"
        )
        for name, curve in curves.items():
            style: dict[str, Any] = {
                "color": COLOURS[name],
                "label": name,
                "gid": f"{name}-{title}",
            }
            axes.plot(range(1, len(curve) + 1), curve, "o-", markevery=[best_epoch - 1], **style)
        values = [value for curve in curves.values() for value in curve]
        if title == "loss" and 0 < LOG_RANGE * min(values) < max(values):
            axes.set_yscale("log")
        axes.axvline(best_epoch, color="#888", linestyle="--", linewidth=1)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        axes.grid(axis="y", color="#ddd")
        axes.legend(frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": NAME}), io.StringIO() as text:
        figure.savefig(text, format="svg", metadata={"Date": None, "Creator": None})
        return text.getvalue()
