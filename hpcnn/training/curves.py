"""The picture of a run's losses and validation score.

It is written as SVG text, because importing matplotlib takes longer than a small run does.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from hpcnn.metrics import headline

NAME = "curves.svg"
WIDTH, HEIGHT, MARGIN = 340, 240, 65  # of a panel
COLOURS = {"training": "#1f77b4", "validation": "#e66a00"}


def _ticks(low: float, high: float, least_step: float = 1e-6) -> list[float]:
    """A few round numbers that enclose the range."""
    rough = max((high - low) / 6, abs(high) * 1e-4, least_step)
    steps = (digit * 10 ** math.floor(math.log10(rough)) for digit in (1, 2, 5, 10))
    step = next(step for step in steps if step >= rough)
    first = math.floor(low / step)
    return [step * n for n in range(first, max(math.ceil(high / step), first + 1) + 1)]


def _text(x: float, y: float, text: str, anchor: str = "middle", colour: str = "black") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">{text}</text>'


def _panel(title: str, curves: dict[str, list[float]], best_epoch: int) -> Iterator[str]:
    values = np.array(list(curves.values()))
    epochs, levels = _ticks(0, values.shape[1], 1), _ticks(values.min(), values.max())

    def place(epoch: float, value: float) -> tuple[float, float]:
        return WIDTH * epoch / epochs[-1], HEIGHT * (levels[-1] - value) / (levels[-1] - levels[0])

    for level in levels:
        y = place(0, level)[1]
        yield f'<path d="M0 {y:.1f}h{WIDTH}" stroke="#ddd"/>' + _text(
            -6, y + 4, f"{level:g}", "end"
        )
    yield from (_text(place(epoch, 0)[0], HEIGHT + 18, f"{epoch:g}") for epoch in epochs)
    yield _text(0, -12, title, "start") + _text(WIDTH / 2, HEIGHT + 38, "epoch (dashed: saved)")
    saved = place(best_epoch, 0)[0]
    yield f'<path d="M{saved:.1f} 0v{HEIGHT}" stroke="#888" stroke-dasharray="4"/>'
    for number, (name, curve) in enumerate(reversed(curves.items())):
        points = " ".join("{:.1f},{:.1f}".format(*place(*pair)) for pair in enumerate(curve, 1))
        yield f'<polyline points="{points}" fill="none" stroke="{COLOURS[name]}" stroke-width="2"/>'
        x, y = place(best_epoch, curve[best_epoch - 1])
        yield f'<circle cx="{x:.1f}" cy="{y:.1f}" r="4" fill="{COLOURS[name]}"/>'
        yield _text(WIDTH - 75 * number, -12, name, "end", COLOURS[name])


def draw(history: list[dict[str, Any]], best_epoch: int) -> str:
    panels = {"loss": {"training": [record["train_loss"] for record in history]}}
    score = headline(history[0]["valid"])
    for name in ["loss", score] if score else []:
        panels.setdefault(name, {})["validation"] = [record["valid"][name] for record in history]
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{len(panels) * (WIDTH + MARGIN) + 20}" '
        f'height="{HEIGHT + 80}" font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
    ]
    for number, (title, curves) in enumerate(panels.items()):
        lines.append(f'<g transform="translate({MARGIN + number * (WIDTH + MARGIN)} 30)">')
        lines += [*_panel(title, curves, best_epoch), "</g>"]
    return "\n".join([*lines, "</svg>\n"])
