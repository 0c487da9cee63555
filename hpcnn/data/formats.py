"""From what a user gives, paths or objects in memory, to the source that reads it."""

import glob
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hpcnn.config import SpellingConfig
from hpcnn.data.array_files import idx_parts, open_idx, open_npz
from hpcnn.data.arrays import ArraySource
from hpcnn.data.images import ImageSource, files_under, image_parts, is_image
from hpcnn.data.source import Source
from hpcnn.errors import UserError

if TYPE_CHECKING:
    from hpcnn.data.table.frames import Frame

REMEMBERED_BYTES = 1 << 27


def _contents(folder: Path) -> list[Path]:
    """The parts of a table, or else the folder itself, which is read as one data set."""
    files = [] if idx_parts(folder) else files_under(folder)
    is_whole = idx_parts(folder) or 0 < sum(map(is_image, files)) >= sum(map(_is_table, files))
    return [folder] if is_whole else list(map(Path, files))


def _is_table(name: str) -> bool:
    return bool(re.search(r"\.(csv|tsv|parquet|jsonl?|ndjson|gz|zst)$", name, re.I))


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
        paths += found
    return paths


def has_test_part(paths: list[Path]) -> bool:
    return paths[0].is_dir() and len(idx_parts(paths[0]) or image_parts(paths[0])) == 2


@contextmanager
def open_source(
    paths: list[Path],
    part: str,
    spelling: SpellingConfig,
    expected: Sequence[str],
    scratch_in: Path | None = None,
) -> Iterator[Source]:
    """`part` is "train" or "test", for a folder with both. A header has the `expected` names."""
    first = paths[0]
    holds_arrays = first.is_dir() or first.suffix.lower() == ".npz"
    if holds_arrays and len(paths) > 1:
        raise UserError(f"arrays and images come from one file or folder, not from {len(paths)}")
    if is_image(first) or (first.is_dir() and not idx_parts(first)):
        yield (
            ImageSource.of_folder(first, part)
            if holds_arrays
            else ImageSource(list(map(str, paths)))
        )
        return
    with tempfile.TemporaryDirectory(prefix="hpcnn-", dir=scratch_in) as name:
        scratch = Path(name)
        if holds_arrays:
            yield open_idx(first, part, scratch) if first.is_dir() else open_npz(first, scratch)
            return
        # Only the rank that reads a table pays for importing DuckDB and Arrow.
        from hpcnn.data.table.files import TableFile
        from hpcnn.data.table.reader import Table
        from hpcnn.data.table.source import TableSource

        room = REMEMBERED_BYTES // len(paths)
        yield TableSource(Table([TableFile(p, scratch, expected, room) for p in paths], spelling))


def is_frame(x: Any) -> bool:
    return isinstance(x, dict) or hasattr(x, "columns")


def source_in_memory(x: Any, spelling: SpellingConfig) -> Source:
    if not is_frame(x):
        return ArraySource("x", np.asarray(x), None)
    from hpcnn.data.table.frames import Frame

    return source_of_frame(Frame(x), spelling)


def source_of_frame(frame: "Frame", spelling: SpellingConfig) -> Source:
    from hpcnn.data.table.reader import Table
    from hpcnn.data.table.source import TableSource

    return TableSource(Table([frame], spelling))
