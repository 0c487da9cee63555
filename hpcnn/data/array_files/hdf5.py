"""HDF5, through h5py."""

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
from hpcnn.errors import UserError
from hpcnn.kernels import Array

FILLS = "_FillValue", "missing_value"


def _unpacked(values: Array, attributes: Any) -> Array:
    """NetCDF's conventions are common in plain HDF5 too."""
    names = set(attributes)
    if values.dtype.kind not in "iuf" or not names:
        return values
    gaps = np.zeros(values.shape, bool)
    for name in names.intersection(FILLS):
        fill = np.asarray(attributes[name], values.dtype if values.dtype.kind == "f" else None)
        gaps |= np.isnan(values) if np.isnan(fill).any() else np.isin(values, fill)
    for name, apply in ("scale_factor", np.multiply), ("add_offset", np.add):
        if name in names:
            term = np.ravel(attributes[name])[0]
            values = apply(values, term if term.dtype.kind == "f" else np.float64(term))
    return np.ma.array(values, mask=gaps) if gaps.any() else values


class Hdf5Group:
    def __init__(self, group: Any, path: Path, file_number: object) -> None:
        self._h5py = library("h5py", path)
        self._group, self._path, self._file_number = group, path, file_number

    def members(self) -> Iterable[str]:
        return {*self._group, *self._group.attrs}

    def get(self, name: str) -> Variable | Group | None:
        if name not in self._group:
            return attribute(self._group.attrs[name]) if name in self._group.attrs else None
        try:
            member = self._group[name]
        except KeyError:
            if isinstance(self._group.get(name, getlink=True), self._h5py.HardLink):
                raise
            return None  # a link to nothing
        if isinstance(member, self._h5py.Group):
            return Hdf5Group(member, self._path, self._file_number)
        if not isinstance(member, self._h5py.Dataset) or member.shape is None:
            return None
        return variable_or_fields(partial(self._variable, member))

    def _variable(self, dataset: Any) -> Variable:
        chunks, read = dataset.chunks, partial(self._read, dataset)
        shape, dtype = dataset.shape + dataset.dtype.shape, dataset.dtype.base
        return Variable(shape, dtype, read, dataset.is_scale, chunk_rows=chunks[0] if chunks else 1)

    def _read(self, dataset: Any, part: Part) -> Array:
        # The cache would miss a change in those files, and HDF5 gives zeros for a lost one.
        if dataset.is_virtual or dataset.id.fileno != self._file_number:
            raise UserError(
                f"{self._path} only links to the values of {dataset.name}: give the files "
                "that hold them"
            )
        if self._h5py.check_string_dtype(dataset.dtype):
            return np.asarray(dataset.asstr("utf-8")[part], str)
        return _unpacked(np.asarray(dataset[part]), dataset.attrs)


def open_hdf5(path: Path, scratch: Path, cleanup: ExitStack) -> Group:
    file = cleanup.enter_context(library("h5py", path).File(path, "r"))
    return Hdf5Group(file, path, file.id.fileno)
