"""Finding the files that a user means."""

import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path

from hpcnn.data.array_files.groups import natural
from hpcnn.data.array_files.idx import idx_parts
from hpcnn.data.array_files.shards import has_array_suffix
from hpcnn.errors import UserError

IMAGE_NAME = re.compile(r"\.(jpe?g|jfif|png|bmp|gif|webp|tiff?|p[pg]m|avif)$", re.I)
TABLE_NAME = re.compile(r"\.(csv|tsv|parquet|jsonl?|ndjson|gz|zst|bz2|lz4)$", re.I)
PART_NAMES = {
    "train": ("train", "training"),
    "test": ("val", "valid", "validation", "test", "testing"),
}


def is_image(path: str | Path) -> bool:
    return bool(IMAGE_NAME.search(str(path)[-6:]))


def image_parts(folder: Path) -> dict[str, Path]:
    """The "train" and "test" folders of a data set that comes already split."""
    found = {path.name.lower(): path for path in folder.iterdir() if path.is_dir()}
    parts = {
        part: found[name]
        for part, names in PART_NAMES.items()
        for name in names[::-1]
        if name in found
    }
    # "train" may also be the name of a class.
    return parts if "train" in parts and any(map(Path.is_dir, parts["train"].iterdir())) else {}


def files_under(folder: Path) -> list[str]:
    """Without what other programs keep beside data, such as .DS_Store, __MACOSX and _SUCCESS."""
    files = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith((".", "__", "_temp", "@"))]
        files += [
            f"{parent}/{name}"
            for name in names
            if name[0] != "." and (name[0] != "_" or is_image(name))
        ]
    return sorted(files)


def _contents(folder: Path) -> list[Path]:
    """The shards of a table or of arrays, or else the folder itself, which is one data set."""
    if idx_parts(folder):
        return [folder]
    files = files_under(folder)
    images, tables = sum(map(is_image, files)), len(list(filter(TABLE_NAME.search, files)))
    arrays = list(filter(has_array_suffix, map(Path, files)))
    if len(arrays) > images and len(arrays) >= tables:
        return arrays  # without the logs and plots that lie beside them
    return [folder] if images >= max(tables, 1) else list(map(Path, files))


def expand(patterns: Sequence[str]) -> list[Path]:
    """Files, or a folder of IDX files or of images."""
    paths: list[Path] = []
    for pattern in patterns:
        path = Path(pattern).expanduser()
        found = [path] if path.exists() else sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
        if path.is_dir():
            found = _contents(path)
        if not found:
            raise UserError(f"there is no file {'in ' * path.is_dir()}{pattern}")
        paths += sorted(found, key=natural) if all(map(has_array_suffix, found)) else found
    return paths


def has_test_part(paths: list[Path]) -> bool:
    return paths[0].is_dir() and len(idx_parts(paths[0]) or image_parts(paths[0])) == 2
