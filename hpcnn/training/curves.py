"""The picture of a run's losses and validation score.

It is plain SVG, since to import a plotting library takes longer than many runs do.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from hpcnn.inference.metrics import headline

NAME = "curves.svg"
COLOURS = {"training": "#1f77b4", "validation": "#e66a00"}
LOG_RANGE = 10  # a loss that falls by more than this factor gets a log axis
WIDTH, HEIGHT = 440, 320  # of a panel
LEFT, RIGHT, TOP, BOTTOM = 70, 420, 34, 270  # of the frame within it
MOST_TICKS = 6


class Axis(NamedTuple):
    low: float
    high: float
    start: float  # in pixels
    end: float

    @staticmethod
    def around(values: list[float], start: float, end: float) -> "Axis":
        low, high = min(values), max(values)
        margin = (high - low) / 20 or abs(low) / 20 or 1
        return Axis(low - margin, high + margin, start, end)

    def at(self, value: float) -> float:
        share = (value - self.low) / (self.high - self.low)
        return round(self.start + share * (self.end - self.start), 1)

    def ticks(self, least_gap: float = 0) -> list[float]:
        """Multiples of 1, 2 or 5 times a power of ten."""
        wanted = max((self.high - self.low) / MOST_TICKS, least_gap)
        power = 10.0 ** math.floor(math.log10(wanted))
        gap = next(n * power for n in (1, 2, 5, 10) if n * power >= wanted)
        return [n * gap for n in range(math.ceil(self.low / gap), math.floor(self.high / gap) + 1)]


def _text(x: float, y: float, words: str, anchor: str = "middle", colour: str = "#222") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{colour}">{words}</text>'


def _panel(title: str, curves: dict[str, list[float]], best_epoch: int) -> Iterator[str]:
    values = [value for curve in curves.values() for value in curve]
    is_log = title == "loss" and 0 < LOG_RANGE * min(values) < max(values)
    height_of = math.log10 if is_log else float
    x = Axis.around([1, len(values) / len(curves)], LEFT, RIGHT)
    y = Axis.around(list(map(height_of, values)), BOTTOM, TOP)
    yield _text((LEFT + RIGHT) / 2, TOP - 12, title)
    yield _text((LEFT + RIGHT) / 2, BOTTOM + 38, "epoch (dashed: saved)")
    for tick in x.ticks(1):
        yield _text(x.at(tick), BOTTOM + 18, f"{tick:.0f}")
    for tick in y.ticks(is_log):
        yield f'<path d="M{LEFT} {y.at(tick)}H{RIGHT}" stroke="#ddd"/>'
        yield _text(LEFT - 6, y.at(tick) + 4, f"{10**tick if is_log else tick:.6g}", "end")
    yield f'<path d="M{LEFT} {TOP}V{BOTTOM}H{RIGHT}" stroke="#222"/>'
    yield f'<path d="M{x.at(best_epoch)} {TOP}V{BOTTOM}" stroke="#888" stroke-dasharray="4"/>'
    for number, (name, curve) in enumerate(curves.items()):
        points = [(x.at(epoch), y.at(height_of(value))) for epoch, value in enumerate(curve, 1)]
        line, colour = "L".join(f"{across} {up}" for across, up in points), COLOURS[name]
        yield f'<g id="{name}-{title}"><path d="M{line}" stroke="{colour}" stroke-width="2"/></g>'
        across, up = points[best_epoch - 1]
        yield f'<circle cx="{across}" cy="{up}" r="4" fill="{colour}"/>'
        yield _text(RIGHT - 70 * number, TOP - 12, name, "end", colour)


def draw(history: list[dict[str, Any]], best_epoch: int) -> str:
    panels = {"loss": {"training": [record["train_loss"] for record in history]}}
    score = headline(history[0]["valid"])
    for name in ["loss", score] if score else []:
        panels.setdefault(name, {})["validation"] = [record["valid"][name] for record in history]
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH * len(panels)}" height="{HEIGHT}" '
        'font-family="sans-serif" font-size="12" fill="none">',
        '<rect width="100%" height="100%" fill="white"/>',
    ]
    for number, (title, curves) in enumerate(panels.items()):
        moved = f'<g transform="translate({WIDTH * number})">'
        lines += [moved, *_panel(title, curves, best_epoch), "</g>"]
    return "\n".join([*lines, "</svg>\n"])
