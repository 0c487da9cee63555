"""Arrays from .npz and IDX files. They are unpacked to disk and mapped, never held in memory."""

import gzip
import io
import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from hpcnn.data.arrays import ArraySource
from hpcnn.errors import UserError
from hpcnn.kernels import Array
from hpcnn.system import heartbeat

IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
IDX_NAME = re.compile(r"(train|t10k|test)[-_.](images|labels)[-_.]idx\d[-_.]ubyte(\.gz)?$", re.I)


@contextmanager
def _naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except (
        zipfile.BadZipFile,
        gzip.BadGzipFile,
        zlib.error,
        EOFError,
        ValueError,
        TypeError,
    ) as error:
        raise UserError(f"{path} is damaged or is not what its name says: {error}") from error


def _unpack(stream: IO[bytes] | gzip.GzipFile, scratch: Path) -> Array:
    """Its bytes, mapped from a file with no name, which cannot outlast the process."""
    with stream, tempfile.TemporaryFile(dir=scratch) as copy:
        while block := stream.read(1 << 20):
            copy.write(block)
            heartbeat.beat()
        copy.flush()
        return np.asarray(np.memmap(copy, np.uint8, "r"))


def _as_npy(raw: Array) -> Array:
    head = io.BytesIO(raw[: 1 << 16].tobytes())
    is_short = npy.read_magic(head) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_short else npy.read_array_header_2_0
    shape, is_fortran, dtype = read_header(head)
    if dtype.hasobject:
        raise ValueError("it holds pickled objects, which are never opened")
    return np.ndarray(shape, dtype, raw.data, head.tell(), order="F" if is_fortran else "C")


def open_npz(path: Path, scratch: Path) -> ArraySource:
    with _naming_damage(path), zipfile.ZipFile(path) as archive:
        members = {name.removesuffix(".npy").lower(): name for name in archive.namelist()}
        if "x" not in members:
            raise UserError(f"{path} must hold arrays named x and y, but has {', '.join(members)}")
        arrays = {
            key: _as_npy(_unpack(archive.open(members[key]), scratch))
            for key in members.keys() & {"x", "y"}
        }
    return ArraySource(str(path), arrays["x"], arrays.get("y"))


def _read_idx(path: Path, scratch: Path) -> Array:
    with _naming_damage(path):
        is_packed = path.suffix.lower() == ".gz"
        raw = np.asarray(
            _unpack(gzip.GzipFile(path), scratch) if is_packed else np.memmap(path, np.uint8, "r")
        )
        if len(raw) < 4 or raw[:2].any() or raw[2] not in IDX_TYPES:
            raise ValueError("it has no IDX header")
        start = 4 + 4 * int(raw[3])
        return raw[start:].view(IDX_TYPES[raw[2]]).reshape(raw[4:start].view(">u4"))


def idx_parts(folder: Path) -> dict[str, dict[str, Path]]:
    """The images and labels of a folder's "train" and "test" parts."""
    parts: dict[str, dict[str, Path]] = {}
    for path in sorted(folder.iterdir(), reverse=True):
        if (named := IDX_NAME.search(path.name)) and not path.name.startswith("."):
            part = "train" if named[1].lower() == "train" else "test"
            parts.setdefault(part, {})[named[2].lower()] = path
    return parts


def open_idx(folder: Path, part: str, scratch: Path) -> ArraySource:
    """The part that is asked for, or else the only one."""
    parts = idx_parts(folder)
    files = parts.get(part) or next(iter(parts.values()), {})
    if "images" not in files:
        raise UserError(f"{folder} has no IDX images, such as train-images-idx3-ubyte.gz")
    labels = _read_idx(files["labels"], scratch) if "labels" in files else None
    return ArraySource(
        str(files["images"]), _read_idx(files["images"], scratch), labels, is_image=True
    )
