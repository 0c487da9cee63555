"""Columns that a partitioned data set keeps in the names of its folders, as in year=2024/."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from hpcnn.data.table.names import loose

NULLS = ("", "NULL", "__HIVE_DEFAULT_PARTITION__")


def partition_of(path: Path) -> dict[str, str | None]:
    pairs = re.findall(r"(?<=/)([^/=]+)=([^/=]*)(?=/)", path.absolute().as_posix())
    found = {unquote(key): None if value in NULLS else unquote(value) for key, value in pairs}
    return dict(sorted(found.items()))


def _typed(values: list[str | None]) -> pa.Array:
    texts = pa.array(values, pa.string())
    with suppress(pa.ArrowInvalid):
        if (whole := texts.cast(pa.int64())).cast(pa.string()).equals(texts):
            return whole
    return texts


class Partitions:
    def __init__(self, paths: Sequence[Path], counts: Sequence[int], own: Collection[str]) -> None:
        """`counts` are the rows of all files but the last. Their `own` columns beat a folder's."""
        found, taken = list(map(partition_of, paths)), set(map(loose, own))
        self.names = [name for name in found[0] if loose(name) not in taken]
        self._values = [_typed([each[name] for each in found]) for name in self.names]
        self.types = [values.type for values in self._values]
        self._ends = np.cumsum(counts[: len(paths) - 1])

    def column(self, place: int, top: int, rows: int) -> pa.Array:
        files = np.searchsorted(self._ends, np.arange(top, top + rows), "right")
        return self._values[place].take(files)
