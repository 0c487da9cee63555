"""IDX files, as MNIST comes. They are unpacked to disk and mapped, never held in memory."""

import gzip
import re
from pathlib import Path

import numpy as np

from hpcnn.data.array_files.groups import naming_damage
from hpcnn.data.array_files.numpy_files import unpack
from hpcnn.data.arrays import ArraySource
from hpcnn.errors import UserError
from hpcnn.kernels import Array

IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
IDX_NAME = re.compile(r"(train|t10k|test)[-_.](images|labels)[-_.]idx\d[-_.]ubyte(\.gz)?$", re.I)


def _read_idx(path: Path, scratch: Path) -> Array:
    with naming_damage(path):
        if path.suffix.lower() == ".gz":
            with gzip.GzipFile(path) as stream:
                raw = unpack(stream, scratch)
        else:
            raw = np.asarray(np.memmap(path, np.uint8, "r"))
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
