"""Deciding what a column is, and measuring it on the training rows."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hpcnn.config import DataConfig
from hpcnn.data.source import CHUNK_VALUES
from hpcnn.data.table.cells import Cells
from hpcnn.data.table.columns import MOST_ONE_HOT, Category, Number
from hpcnn.kernels import Array

MOST_RAMPS, ALL_RAMPS, ROWS_A_RAMP = 48, 512, 256
DAY = 86400.0
HASH = re.compile("([0-9a-f]{8})*")
IDENTIFIER = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid|zip|zipcode|postcode|sku)$|^id[\W_])|[a-z]I[dD]$"
)


def _mostly(readings: list[tuple[Array, list[str]]]) -> bool:
    """Whether the cells that could not be read look like slips, rather than like categories."""
    values = np.concatenate([values for values, _ in readings])
    values, strays = values[~np.isnan(values)], [text for _, texts in readings for text in texts]
    if len(strays) <= len(values) / 10:
        return len(values) > 0
    return len(set(strays)) <= 3 and len(np.unique(values)) > 20


def holds_numbers(name: str, sample: Sequence[Cells]) -> bool:
    return _mostly([cells.read_numbers(name) for cells in sample])


def _has_codes(name: str, sample: Sequence[Cells]) -> bool:
    """Whether the numbers of a column are names for things."""
    values = np.concatenate([cells.read_numbers(name)[0] for cells in sample])
    values = values[~np.isnan(values)]
    if (values != np.round(values)).any():
        return False
    if IDENTIFIER.search(name) or (np.abs(values) >= 2**53).mean() > 0.1:
        return True
    texts = pa.concat_arrays([cells.texts(name)[0] for cells in sample])
    return bool(pc.any(pc.match_substring_regex(texts, r"^0\d{3,}$")).as_py())


def _has_hashes(name: str, sample: Sequence[Cells]) -> bool:
    """Some hexadecimal codes, such as 68123e64, look like numbers, and one may fill a column."""
    if not all(HASH.fullmatch(str(cell or "")) for cell in sample[0].columns[name][:4].to_pylist()):
        return False
    texts = sample[0].texts(name)[0].to_pylist()
    return all(map(HASH.fullmatch, texts)) and any(re.search("[a-f]", text) for text in texts)


def kind_of(name: str, sample: Sequence[Cells]) -> str:
    if _has_hashes(name, sample):
        return "category"
    if holds_numbers(name, sample):
        return "category" if _has_codes(name, sample) else "number"
    is_time = _mostly([cells.read_times(name, "day-first") for cells in sample])
    return "time" if is_time else "category"


class Steps(NamedTuple):
    """How many parts a number's range is cut into, and whether they are ids in place of ramps."""

    parts: int
    embedded: bool


def ramp_count(rows: int, number_columns: int) -> int:
    return min(MOST_RAMPS, rows // ROWS_A_RAMP, ALL_RAMPS // max(number_columns, 1))


def _quantiles(values: Array, parts: int) -> list[float]:
    """Those in which a value that is very common, such as 0, does not crowd out the rest."""
    distinct, counts = np.unique(values, return_counts=True)
    weights = np.cumsum(np.sqrt(counts))
    places = np.searchsorted(weights, np.linspace(0, weights[-1], parts + 1))
    return list(np.unique(distinct[places]).tolist())


def _origin_and_spread(values: Array, median: float) -> tuple[float, float]:
    """asinh is linear within the spread of its origin, and a logarithm beyond."""
    if values.min() >= 0 and np.quantile(values, 0.99) > 3 * median:
        # Skewed amounts go on a log scale, where their ratios are differences.
        return 0.0, float(np.quantile(values[values > 0], 0.01))
    distances = np.abs(values - median)
    return median, 3 * float(np.median(distances[distances > 0])) if distances.any() else 1.0


def _fit_values(name: str, values: Array, steps: Steps) -> Number | str:
    """The encoding, or why there is none."""
    missing = np.isnan(values)
    values = values[~missing]
    if not len(values) or (values.min() == values.max() and not missing.any()):
        return "constant" if len(values) else "empty"
    median = float(np.median(values))
    origin, spread = _origin_and_spread(values, median)
    tamed = np.arcsinh((values - origin) / spread)
    scale = float(tamed.std()) or 1.0
    parts = max(steps.parts, 4 * steps.embedded)
    knots = _quantiles(values, parts) if parts > 2 else []
    return Number(
        name,
        median,
        origin,
        spread,
        float(tamed.mean()),
        scale,
        knots if len(knots) > 3 and not steps.embedded else [],
        bool(missing.any()),
        edges=knots[:-1] if steps.embedded else None,
    )


def fit_number(name: str, sample: Sequence[Cells], kept: Array, steps: Steps) -> Number | str:
    """From the sample's rows that are `kept` for training."""
    number = _fit_values(name, np.concatenate([c.numbers(name) for c in sample])[kept], steps)
    if isinstance(number, Number) and any(cells.habits.mark_of(name) == "," for cells in sample):
        return replace(number, had_commas=True)
    return number


def fit_time(name: str, sample: Sequence[Cells], kept: Array, steps: Steps) -> Number | str:
    day_order = next((c.habits.orders[name] for c in sample if name in c.habits.orders), None)
    values = np.concatenate([cells.times(name, day_order) for cells in sample])[kept]
    number = _fit_values(name, values, steps)
    if isinstance(number, str):
        return number
    values = values[~np.isnan(values)]
    daily = [DAY] if (values % DAY).any() else []
    periods = tuple(t for t in (*daily, 7 * DAY, 365.2425 * DAY) if np.ptp(values) > t)
    return replace(number, is_time=True, periods=periods, day_order=day_order)


class Census:
    """Counts the values of a column in bounded memory: beyond a limit, it forgets the rarest."""

    def __init__(self, read: Callable[[Cells], tuple[pa.Array, Array]], most: int) -> None:
        self._read, self._most = read, most
        self._tables = [
            pa.table({"value": pa.array([], pa.string()), "rows": pa.array([], pa.int64())})
        ]

    def add(self, cells: Cells) -> None:
        values, places = self._read(cells)
        rows = np.bincount(places, minlength=len(values))
        self._tables.append(pa.table({"value": values, "rows": rows}))
        if sum(map(len, self._tables[1:])) > max(self._most, CHUNK_VALUES):
            self._tables = [self.commonest()]

    def commonest(self) -> pa.Table:
        counted = (
            pa.concat_tables(self._tables)
            .group_by("value", use_threads=False)
            .aggregate([("rows", "sum")])
        )
        counted = counted.select(["value", "rows_sum"]).rename_columns(["value", "rows"])
        return counted.take(pc.sort_indices(counted, [("rows", "descending")])[: self._most])


def is_case_exact(name: str) -> bool:
    return bool(IDENTIFIER.search(name))


def census_of(name: str, config: DataConfig) -> Census:
    keys = partial(Cells.keys, name=name, exact_case=is_case_exact(name))
    return Census(keys, config.hash_buckets + 1)


def fit_category(name: str, census: Census, asked_for: bool, config: DataConfig) -> Category | str:
    """The encoding, or why there is none."""
    counted = census.commonest()
    if len(counted) == 1:
        return "constant" if counted["value"][0].as_py() else "empty"
    overflows = len(counted) > config.hash_buckets
    if len(counted) > MOST_ONE_HOT:
        # Values that occur once train the embedding that unseen values will get.
        is_common = counted["rows"][0].as_py() > len(counted) / 20
        counted = counted.filter(pc.greater(counted["rows"], 1))
        if len(counted) <= 1 and not (asked_for or is_common):
            return "all different"
    if overflows:
        return Category(name, [], is_case_exact(name), True, config.hash_buckets)
    values = sorted(counted["value"].to_pylist())
    return Category(
        name, values, is_case_exact(name), len(values) > MOST_ONE_HOT or config.embed == "all"
    )
