"""Predictions as arrays in the target's shape: .npy, .npz or HDF5."""

import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing
from itertools import chain
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from hpcnn.config import PredictConfig
from hpcnn.data.array_files.groups import library
from hpcnn.data.source import Kept
from hpcnn.data.spool import Spool, as_bytes
from hpcnn.data.target import Target, Values, by_name
from hpcnn.errors import UserError
from hpcnn.inference.intervals import values_of
from hpcnn.kernels import Array
from hpcnn.system.files import is_stream, replacing

Arrays = dict[str, Array]  # by name, all for the same rows


def is_asked_for(config: PredictConfig) -> bool:
    """Whether --out names a file of arrays. What cannot be written is refused before any work."""
    suffix = config.out.suffix.lower() if config.out else ""
    if suffix == ".npy" and (config.keep or config.interval):
        more = "--keep" if config.keep else "--interval"
        raise UserError(f"a .npy file holds one array: for {more}, give --out a .npz or .h5")
    if WRITERS.get(suffix) is _write_hdf5:
        library("h5py", config.out)
    return suffix in WRITERS


def _is_npy(path: Path) -> bool:
    return path.suffix.lower() == ".npy"


def shaped(path: Path, target: Values, answers: Mapping[str, Array]) -> Arrays:
    """From any number of [rows, values], such as "prediction", "lower" and "upper".

    Each becomes an array for each of several targets, as prediction_T, except in a .npy file.
    """
    if len(target.arrays) < 2 or _is_npy(path):
        return {kind: target.shaped(values) for kind, values in answers.items()}
    return {
        f"{kind}_{name}": part
        for kind, values in answers.items()
        for name, part in by_name(target, values).items()
    }


def _column(values: object) -> Array:
    column = np.asarray(values)
    if column.dtype.kind != "O":
        return column
    return np.array(["" if value is None else str(value) for value in column.tolist()], str)


def with_kept(answers: Arrays, kept: Kept) -> Arrays:
    columns = {f"input_{n}" if n in answers else n: _column(own) for n, own in kept.items()}
    return answers | columns


def spelt(path: Path, target: Target, stack: Array, kept: Kept) -> Arrays:
    """From the outputs and any half widths, ready to be written."""
    if isinstance(target, Values):
        return with_kept(shaped(path, target, values_of(target, stack)), kept)
    answers = target.decode(stack[0]), target.probabilities(stack[0])
    return with_kept(dict(zip(("prediction", "probabilities"), answers, strict=True)), kept)


def _write_array(sink: IO[bytes], array: Spool) -> None:
    header = {"descr": npy.dtype_to_descr(array.dtype), "fortran_order": False}
    npy.write_array_header_1_0(sink, {**header, "shape": array.shape})
    sink.writelines(map(as_bytes, array))


def _write_npy(sink: IO[bytes], arrays: Mapping[str, Spool]) -> None:
    _write_array(sink, arrays["prediction"])


def _write_npz(sink: IO[bytes], arrays: Mapping[str, Spool]) -> None:
    with zipfile.ZipFile(sink, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                _write_array(member, array)


def _write_hdf5(sink: IO[bytes], arrays: Mapping[str, Spool]) -> None:
    h5py = library("h5py", sink.name)
    # By its name, since HDF5 also reads what it has written.
    with h5py.File(sink.name, "w", locking=False) as file:
        for name, array in arrays.items():
            is_text, top = array.dtype.kind in "UMm", 0  # HDF5 has no type for times
            dataset = file.create_dataset(
                name, array.shape, h5py.string_dtype() if is_text else array.dtype
            )
            for block in array:
                dataset[top : top + len(block)] = (
                    block.astype(str).astype(object) if is_text else block
                )
                top += len(block)


WRITERS = {".npy": _write_npy, ".npz": _write_npz, ".h5": _write_hdf5, ".hdf5": _write_hdf5}


def write(path: Path, answers: Iterator[Arrays], no_rows: Callable[[], Arrays]) -> None:
    """Each array waits on disk until its length is known. The file appears when it is whole."""
    first = next(answers, None) or no_rows()
    folder = None if is_stream(path) else path.resolve().parent
    with replacing(path) as sink, ExitStack() as cleanup:
        arrays = defaultdict[str, Spool](lambda: cleanup.enter_context(closing(Spool(folder))))
        for block in chain([first], answers):
            for name in ["prediction"] if _is_npy(path) else block:
                arrays[name].append(block[name])
        WRITERS[path.suffix.lower()](sink, arrays)
