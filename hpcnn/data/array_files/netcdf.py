"""NetCDF, through netCDF4, which masks fill values and unpacks packed ones."""

import math
from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hpcnn.data.array_files.groups import (
    Group,
    Part,
    Variable,
    attribute,
    library,
    variable_or_fields,
)
from hpcnn.kernels import Array

MASKING = {"_FillValue", "missing_value", "valid_min", "valid_max", "valid_range"}


def _text(variable: Any, part: Part) -> Array:
    """The last axis of an array of characters runs along each string."""
    variable.set_auto_chartostring(False)
    letters = np.ascontiguousarray(np.ma.filled(variable[part], b""))
    return np.strings.decode(letters.view(f"S{letters.shape[-1]}")[..., 0])


def _values(variable: Any, part: Part) -> Array:
    if variable.dtype is str:
        return np.asarray(variable[part], str)
    # By NetCDF's conventions bytes have no fill value by default: 255 is white.
    if variable.dtype.itemsize == 1 and MASKING.isdisjoint(variable.ncattrs()):
        variable.set_auto_mask(False)
    values = variable[part]
    if values is np.ma.masked:  # a scalar, which has lost its type
        return np.ma.array(np.zeros((), variable.dtype), mask=True)
    return values if np.ma.is_masked(values) else np.asarray(values)


def _is_coordinate(variable: Any) -> bool:
    """Or the bounds of one's cells."""
    axes = variable.dimensions
    along = variable.group().variables.get(axes[0]) if axes else None
    return bool(axes == (variable.name,) or getattr(along, "bounds", None) == variable.name)


def _variable(variable: Any) -> Variable:
    dtype, axes, chunks = np.dtype(variable.dtype), variable.dimensions, variable.chunking()
    is_text = dtype == "S1" and bool(axes)
    return Variable(
        variable.shape[:-1] if is_text else variable.shape,
        dtype,
        partial(_text if is_text else _values, variable),
        is_auxiliary=_is_coordinate(variable),
        axes=axes,
        chunk_rows=chunks[0] if isinstance(chunks, list) else 1,
    )


class NetcdfGroup:
    def __init__(self, group: Any) -> None:
        self._group = group

    def members(self) -> Iterable[str]:
        return {*self._group.variables, *self._group.groups, *self._group.ncattrs()}

    def get(self, name: str) -> Variable | Group | None:
        group = self._group
        if name in group.variables:
            return variable_or_fields(partial(_variable, group.variables[name]))
        if name in group.groups:
            return NetcdfGroup(group.groups[name])
        return attribute(group.getncattr(name)) if name in group.ncattrs() else None


def _least_classic_bytes(file: Any) -> int:
    """Of the header and the values. Each name and list takes whole words of four bytes."""

    def words(size: int) -> int:
        return -(-size // 4)

    def attributes(owner: Any) -> int:
        values = ((name, owner.getncattr(name)) for name in owner.ncattrs())
        sizes = ((n, len(v) if isinstance(v, str) else np.asarray(v).nbytes) for n, v in values)
        return 2 + sum(3 + words(len(name)) + words(size) for name, size in sizes)

    header = 6 + attributes(file) + sum(2 + words(len(name)) for name in file.dimensions)
    variables = file.variables.values()
    header += sum(5 + words(len(v.name)) + v.ndim + attributes(v) for v in variables)
    return 4 * header + sum(math.prod(v.shape) * v.dtype.itemsize for v in variables)


def open_netcdf(path: Path, scratch: Path, cleanup: ExitStack) -> Group:
    # By its whole path, which the library cannot take for an address on a network.
    file = cleanup.enter_context(library("netCDF4", path).Dataset(path.absolute()))
    # The library would give zeros for what a classic file has lost.
    if file.disk_format == "NETCDF3" and path.stat().st_size < _least_classic_bytes(file):
        raise EOFError("it ends too soon")
    return NetcdfGroup(file)
