"""Durations and times of day as programs write them, as seconds."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hpcnn.kernels import Array

_SECONDS = r"(?P<seconds>\d+(?:\.\d+)?)"
PATTERNS = (
    # -1 days +23:00:00 is an hour below zero, and so is -01:00:00.
    r"^(?:(?P<days>-?\d+) days?,? ?\+?)?"
    rf"(?:(?P<minus>-)?(?P<hours>\d+):(?P<minutes>[0-5]\d):{_SECONDS})?$",
    r"^(?P<minus>-)?p(?:(?P<days>\d+)d)?"
    rf"(?:t(?:(?P<hours>\d+)h)?(?:(?P<minutes>\d+)m)?(?:{_SECONDS}s)?)?$",
)
UNITS = {"days": 86400, "hours": 3600, "minutes": 60, "seconds": 1}
TICKS = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


def _parsed(texts: pa.Array, pattern: str) -> Array:
    fields = pc.extract_regex(texts, pattern)
    parts = (fields.field(name) for name in UNITS)
    amounts = np.stack([pc.if_else(pc.equal(p, ""), "nan", p).cast(pa.float64()) for p in parts])
    seconds = np.array(list(UNITS.values())) @ np.nan_to_num(amounts)
    seconds *= np.where(np.asarray(pc.equal(fields.field("minus"), "-")), -1, 1)
    return np.where(np.asarray(fields.is_valid()) & ~np.isnan(amounts).all(0), seconds, np.nan)


def parse(texts: pa.Array) -> Array:
    """From lower-case texts, with NaN for whatever is not a duration."""
    if not pc.any(pc.match_substring_regex(texts, r"\d:\d\d:|\d day|^-?pt?\d.*[dhms]$")).as_py():
        return np.full(len(texts), np.nan)
    return np.asarray(np.fmax(*(_parsed(texts, pattern) for pattern in PATTERNS)))


def in_seconds(column: pa.DurationArray) -> Array:
    ticks = column.cast(pa.int64()).cast(pa.float64(), safe=False)
    return np.asarray(ticks.to_numpy(False) / TICKS[column.type.unit])
