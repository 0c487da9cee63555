"""Which rows are held out for validation, or which fold each one is in."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from hpcnn.config import DataConfig
from hpcnn.config.options import flag
from hpcnn.data.rows import Rows
from hpcnn.errors import UserError
from hpcnn.kernels import Array, cpu
from hpcnn.kernels.streams import Stream

DEFAULT_VALID_FRACTION = 0.1
RIVALS = (  # pairs of options that say different things of the validation rows
    *(("valid", other) for other in ("valid_fraction", "split_time", "split_groups", "folds")),
    *(("folds", other) for other in ("valid_fraction", "split_time")),
    ("split_time", "split_groups"),
)


class Split(NamedTuple):
    """How a corpus came by its validation rows."""

    kind: str = "random"  # or "time", "groups", a text's "end", or "given" by the user
    fold_edges: Sequence[int] = ()  # in the training rows, which then lie fold after fold


@runtime_checkable
class HasColumns(Protocol):
    """Each gives a value for every labelled row, once those have been counted."""

    def times(self) -> Array:
        """Those of --split-time, with NaN for a gap."""

    def groups(self) -> Array:
        """A hash of the value in --split-groups, or 0 for a gap."""


def valid_fraction(config: DataConfig, has_valid: bool) -> float:
    def is_given(name: str) -> bool:
        return has_valid if name == "valid" else getattr(config, name) is not None

    for pair in RIVALS:
        if all(map(is_given, pair)):
            raise UserError(f"give {flag(pair[0])} or {flag(pair[1])}, not both")
    default = 0.0 if has_valid or config.folds else DEFAULT_VALID_FRACTION
    return default if config.valid_fraction is None else config.valid_fraction


def held_out_count(rows: int, fraction: float) -> int:
    count = max(round(rows * fraction), 1) if fraction else 0
    if count >= rows:
        raise UserError(
            f"{'one sample leaves' if rows == 1 else f'{rows} rows leave'} none to train on"
        )
    return count


def held_out_rows(rows: int, fraction: float, seed: int) -> Array:
    """True for a seeded random share of the rows."""
    mask = np.zeros(rows, bool)
    mask[cpu.shuffled(Stream.SPLIT.key(seed), rows, 0, held_out_count(rows, fraction))] = True
    return mask


def split(chunks: Iterable[Rows], held_out: Array) -> Iterator[tuple[Rows, Rows]]:
    """The training rows and the held-out rows of each chunk."""
    for rows in chunks:
        mask, held_out = held_out[: rows.size], held_out[rows.size :]
        yield rows.select(~mask) if mask.any() else rows, rows.select(mask)


def _ranks_of_groups(hashes: Array, seed: int) -> Array:
    """Each row's group's place in a random order. A row with a gap is a group by itself."""
    groups, gaps = np.unique(hashes, return_inverse=True)[1], hashes == 0
    groups[gaps] = groups.max() + 1 + np.arange(gaps.sum())
    count = int(groups.max()) + 1
    return np.asarray(cpu.shuffled(Stream.SPLIT.key(seed), count, 0, count)[groups])


def _cut(keys: Array, before: Array, why_not: str) -> Array:
    """Each row's part, in the order of the keys. Equal keys stay together, and no part is empty.

    The cuts come as near as they can to having these numbers of rows `before` them.
    """
    distinct, counts = np.unique(keys, return_counts=True)
    if len(distinct) <= len(before):
        raise UserError(why_not)
    middles = np.cumsum(counts) - counts / 2
    numbers = np.arange(1, len(before) + 1)
    slack = np.searchsorted(middles, before) - numbers
    firsts = np.maximum.accumulate(slack.clip(0, len(distinct) - len(before) - 1)) + numbers
    return np.searchsorted(distinct[firsts], keys, "right").astype(np.uint8)


@dataclass(frozen=True)
class Division:
    kind: str
    held_out: Array
    folds: Array | None = None  # of each row

    @staticmethod
    def of(config: DataConfig, seed: int, source: object, rows: int, has_valid: bool) -> "Division":
        fraction = valid_fraction(config, has_valid)
        if config.split_time or config.split_groups:
            kind, keys, few = _keys(config, seed, source)
        elif config.folds:
            kind, few = "random", f"there are only {rows} rows"
            keys = cpu.shuffled(Stream.SPLIT.key(seed), rows, 0, rows)
        else:
            return Division("given" if has_valid else "random", held_out_rows(rows, fraction, seed))
        if config.folds:
            before = np.arange(1, config.folds) * rows / config.folds
            folds = _cut(keys, before, f"{few} for {config.folds} folds")
            return Division(kind, np.zeros(rows, bool), folds)
        if not fraction:
            raise UserError(f"--split-{kind} needs a --valid-fraction above 0")
        before = np.array([rows - held_out_count(rows, fraction)])
        return Division(kind, _cut(keys, before, f"{few} to split by") > 0)


def refuse_split_columns(config: DataConfig) -> None:
    for name in "split_time", "split_groups":
        if getattr(config, name):
            raise UserError(f"{flag(name)} is for tables: give other validation data by --valid")


def _keys(config: DataConfig, seed: int, source: object) -> tuple[str, Array, str]:
    """The kind of split, what orders its rows, and the words for too few different ones."""
    if not isinstance(source, HasColumns):
        refuse_split_columns(config)
    assert isinstance(source, HasColumns)
    few = f"column {config.split_time or config.split_groups!r} has too few different values"
    if config.split_groups:
        return "groups", _ranks_of_groups(source.groups(), seed), few
    times = source.times()
    # A row with no time trains, as the earliest do.
    return "time", np.nan_to_num(times, nan=np.nan_to_num(np.fmin.reduce(times))), few
