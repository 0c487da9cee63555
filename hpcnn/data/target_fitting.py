"""Deciding what the labels are, whether they come from a table or an array."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from hpcnn.config import DataConfig
from hpcnn.data.gaps import SENTINELS, are_sentinels, ask_about
from hpcnn.data.scaling import moments
from hpcnn.data.spellings import merged
from hpcnn.data.target import Classes, Label, Values, on_log_scale
from hpcnn.errors import UserError
from hpcnn.kernels import Array

FEW_CLASSES = 20
LOG_RANGE = 1e4


def counts_up(distinct: Array) -> bool:
    """Whether whole numbers go from 0 or 1 up to some K, with no gap."""
    return distinct.min() in (0, 1) and bool(np.ptp(distinct) + 1 == len(distinct))


def are_repeated_integers(distinct: Array, rows: int) -> bool:
    return bool((distinct == np.round(distinct)).all()) and rows >= 3 * len(distinct)


def are_class_numbers(distinct: Array, rows: int) -> bool:
    """Whether numeric labels name classes: a few whole numbers, or ones that count up."""
    if len(distinct) <= 2:
        return rows > 2
    is_few = len(distinct) <= FEW_CLASSES
    return are_repeated_integers(distinct, rows) and (is_few or counts_up(distinct))


def yes_or_no(names: list[str], config: DataConfig) -> Classes | None:
    """The target that --threshold asks for."""
    if config.threshold is None:
        return None
    if len(names) > 1 or config.task == "regression":
        raise UserError("--threshold makes classes, from one target")
    return Classes(names, [0, 1], config.threshold, missing=config.missing)


def check_sentinels(names: list[str], seen: Array, config: DataConfig, are_classes: bool) -> None:
    """`seen` are some rows of the labels, with each one's least and greatest among them."""
    if "" in config.missing or (are_classes and config.task and config.threshold is None):
        return
    for place in np.flatnonzero(np.isin(seen, SENTINELS).any(axis=0)).tolist():
        name, values = names[place], seen[:, place]
        # A class may well be numbered 99 or 999.
        if odd := [v for v in values[are_sentinels(values)] if v < -99 or not are_classes]:
            raise ask_about(name, odd[0])


def fit_classes(name: str, counts: Mapping[Label, int], config: DataConfig) -> Classes:
    """From the rows that each different label has."""
    rows = sum(counts.values())
    if len(counts) > max(10, 0.9 * rows):
        raise UserError(
            f"{name} has {len(counts):,} different labels in {rows:,} rows, so they are continuous "
            "values or identifiers, not classes: give another --target, or --task regression"
        )
    joined = merged({label: n for label, n in counts.items() if isinstance(label, str)})
    labels = sorted(label for label in counts if label not in joined)
    aliases = sorted(map(list, joined.items())) or ()
    return Classes([name], labels, aliases=aliases, missing=config.missing)


def _floor(name: str, values: Array, scale: str | None) -> float:
    """0 for a linear scale, on which an error of 1% of the largest values must not swamp most."""
    positive = values[values > 0]
    if values.min() < 0 or len(positive) < (1 if scale == "log" else 0.99 * len(values)):
        if scale == "log":
            raise UserError(f"--target-scale log cannot take the {values.min():g} in {name}")
        return 0.0
    low, lower, median, top, high = np.quantile(positive, [0, 0.25, 0.5, 0.99, 1]).tolist()
    is_wide = low * LOG_RANGE <= high and (top >= 20 * median or top >= 1000 * lower)
    return low / 10 if scale == "log" or (is_wide and scale != "linear") else 0.0


def fit_values(
    names: list[str], seen: Array, training: Iterable[Array], config: DataConfig
) -> Values:
    """`seen` is as for `check_sentinels`, and `training` has all the training rows."""
    scale = config.target_scale
    # The extremes clear most of a field's many values at once.
    is_wide = np.where(seen > 0, seen, np.inf).min(axis=0) * LOG_RANGE <= seen.max(axis=0)
    may_be_log = (is_wide & (seen.min(axis=0) >= 0)) | (scale == "log")
    found = [
        _floor(name, values, scale) if may else 0.0
        for name, values, may in zip(names, seen.T, may_be_log, strict=True)
    ]
    floors = found if any(found) else ()
    spread = moments(on_log_scale(chunk, floors) for chunk in training)
    values = Values(names, spread.mean.tolist(), spread.scale.tolist(), floors, config.missing)
    return replace(values, constants=np.flatnonzero(spread.deviation == 0).tolist() or ())
