"""The page of `evaluate --report`. Users' names go into its tables, and never into its plots."""

from collections.abc import Iterator
from html import escape
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hpcnn.data.rows import Rows
from hpcnn.data.target import Classes, Target, Values, spelt
from hpcnn.inference.metrics import FullTally
from hpcnn.inference.model import Model
from hpcnn.kernels import Array
from hpcnn.system import pages

MOST_CLASSES, MOST_TARGETS, MOST_INPUTS, MOST_POINTS, BINS = 30, 4, 50, 1500, 10
STYLE = """svg { max-height: 22em; width: auto; max-width: 100% } h2 { margin: 1.2em 0 .4em }
.matrix { overflow-x: auto } .matrix th { max-width: 8em; overflow-wrap: anywhere }
.bar { width: 20em } .bar div { height: .8em; background: #1f77b4 }"""
MEANINGS = {
    "loss": "loss (lower is better)",
    "auc": "AUC",
    "rmse": "root mean squared error",
    "r2": "R², the share of the variance that is explained",
    "mae": "mean absolute error",
    "relative_error": "relative error",
    "max_error": "largest error",
}


def _constant(target: Target, y: Array) -> Array:
    """The outputs that give these rows' shares of the classes, or their means."""
    if isinstance(target, Classes):
        shares = np.bincount(y, minlength=target.width) / len(y)
        one = np.log(shares + 1e-30)
    else:
        one = target.encode(target.decode(y).mean(axis=0, keepdims=True))
    return np.tile(one.astype(np.float32), (len(y), 1))


def _scores(model: Model, y: Array, scores: dict[str, Any]) -> Iterator[str]:
    target = model.encoding.target
    (tally := FullTally()).observe(_constant(target, y), y, target, model.loss)
    constant = tally.report(target)
    lines = [
        [MEANINGS.get(name, name), f"{score:,.5g}", f"{round(constant[name], 12) + 0.0:,.5g}"]
        for name, score in scores.items()
        if name != "targets" and name in constant
    ]
    yield pages.tags("h2", ["Scores"])
    yield pages.table([["", "This model", "A constant"], *lines])
    best = (
        "these rows' shares of the classes" if isinstance(target, Classes) else "these rows' mean"
    )
    yield pages.tags("p", [f"The constant answers with {best}, whatever the inputs."])


def _confusion(target: Classes, y: Array, answers: Array) -> Iterator[str]:
    """The rarest of many classes are put together."""
    commonest = np.argsort(-np.bincount(y, minlength=target.width), kind="stable")
    shown = np.sort(commonest[:MOST_CLASSES])
    names = [spelt(target.labels[n]) for n in shown] + ["(others)"] * (target.width > len(shown))
    places, counts = np.full(target.width, len(shown)), np.zeros((len(names), len(names)), int)
    places[shown] = range(len(shown))
    np.add.at(counts, (places[y], places[answers]), 1)
    yield pages.tags("h2", ["Confusion matrix"])
    yield f'<div class="matrix"><table><tr>{pages.tags("th", ["true ↓ predicted →", *names])}</tr>'
    for name, line in zip(names, counts, strict=True):
        shades = (f"background: rgb(31 119 180 / {0.5 * n / (line.sum() or 1):.2f})" for n in line)
        cells = (f'<td style="{shade}">{n:,}</td>' for shade, n in zip(shades, line, strict=True))
        yield f"<tr>{pages.tags('th', [name])}{''.join(cells)}</tr>"
    yield "</table></div>"


def in_bins(predicted: Array, found: Array) -> Array:
    """For equal parts of the rows, by their predictions: both means, and the second's error."""
    parts = np.array_split(np.argsort(predicted, kind="stable"), min(BINS, len(found)))
    means = [(predicted[p].mean(), found[p].mean(), found[p].std() / len(p) ** 0.5) for p in parts]
    return np.array(means).T


def _plot_calibration(axes: Axes, predicted: Array, found: Array, **labels: str) -> None:
    x, y, errors = in_bins(predicted, found)
    ends = min(x.min(), y.min()), max(x.max(), y.max())
    axes.plot(ends, ends, "--", color="0.6")
    axes.errorbar(x, y, 2 * errors, marker="o", capsize=3)
    axes.set(**labels)
    axes.grid(alpha=0.3)


def _of_classes(target: Classes, y: Array, outputs: Array) -> Iterator[str]:
    probabilities, answers = target.probabilities(outputs), outputs.argmax(axis=1)
    yield from _confusion(target, y, answers)
    if target.width == 2:
        predicted, found, event = probabilities[:, 1], y == 1, f"{spelt(target.labels[1])!r}"
    else:
        predicted, found, event = probabilities.max(axis=1), y == answers, "the likeliest class"
    figure = Figure((5, 3.8), layout="constrained")
    labels = {"xlabel": "predicted probability", "ylabel": "share of the rows"}
    _plot_calibration(figure.subplots(), predicted, found, **labels)
    yield pages.tags("h2", ["Calibration"]) + pages.picture(figure)
    words = f"The probability of {event} beside how often it was true, with two standard errors."
    yield pages.tags("p", [words + " Honest probabilities lie on the dashed line."])


def _of_values(target: Values, y: Array, outputs: Array) -> Iterator[str]:
    yield pages.tags("h2", ["Residuals and calibration"])
    words = "Residuals should lie about 0, and the mean true values on the dashed line."
    yield pages.tags("p", [words])
    truths, answers, stride = target.decode(y), target.decode(outputs), len(y) // MOST_POINTS + 1
    for place in np.argsort(-np.square(outputs - y).mean(axis=0), kind="stable")[:MOST_TARGETS]:
        truth, predicted = truths[:, place], answers[:, place]
        left, right = (figure := Figure((10, 3.6), layout="constrained")).subplots(1, 2)
        left.scatter(predicted[::stride], (truth - predicted)[::stride], 6, linewidths=0, alpha=0.5)
        left.axhline(0, linestyle="--", color="0.6")
        left.set(xlabel="prediction", ylabel="true value less prediction")
        _plot_calibration(right, predicted, truth, xlabel="prediction", ylabel="mean true value")
        yield pages.tags("h3", [target.names[place]]) + pages.picture(figure)
    if target.width > MOST_TARGETS:
        yield pages.tags("p", [f"These are the worst {MOST_TARGETS} of {target.width:,} targets."])


def _importance(rises: dict[str, float]) -> Iterator[str]:
    largest = max(*rises.values(), 1e-30)
    yield pages.tags("h2", ["Importance"])
    yield f"<table><tr>{pages.tags('th', ['Input', 'Rise in loss', ''])}</tr>"
    for name, rise in list(rises.items())[:MOST_INPUTS]:
        bar = f'<td class="bar"><div style="width: {max(rise, 0) / largest:.1%}"></div></td>'
        yield f"<tr><td>{escape(name)}</td><td>{rise:.3g}</td>{bar}</tr>"
    words = "How much the loss rises when an input is shuffled among the rows."
    words += f" These are the first {MOST_INPUTS} of {len(rises):,}." * (len(rises) > MOST_INPUTS)
    yield "</table>" + pages.tags("p", [words])


def page(
    model: Model, rows: Rows, count: int, scores: dict[str, Any], importance: dict[str, float]
) -> str:
    """`rows` are some of the `count` that the scores are of."""
    target, y, outputs = model.encoding.target, np.asarray(rows.y), model.outputs(rows)
    about = f"A {target.describe()}. It is scored on {count:,} rows."
    about += f" All else is from {rows.size:,} of them, evenly spaced." * (rows.size < count)
    parts = [pages.tags("p", [about]), *_scores(model, y, scores)]
    if isinstance(target, Classes):
        parts += _of_classes(target, y, outputs)
    else:
        parts += _of_values(target, y, outputs)
    parts += _importance(importance) if importance else []
    return pages.document("Evaluation", parts, STYLE)
