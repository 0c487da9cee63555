"""From the paths that a user gives to the reader for them."""

import glob
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from hpcnn.data.array_files import idx_parts, open_idx, open_npz
from hpcnn.data.source import Source
from hpcnn.errors import UserError


def expand(patterns: Sequence[str]) -> list[Path]:
    paths: list[Path] = []
    for pattern in patterns:
        path = Path(pattern).expanduser()
        found = [str(path)] if path.exists() else sorted(glob.glob(str(path), recursive=True))  # noqa: PTH207
        if not found:
            raise UserError(f"there is no file {pattern}")
        paths += map(Path, found)
    return paths


def has_test_part(paths: list[Path]) -> bool:
    return paths[0].is_dir() and len(idx_parts(paths[0])) == 2


@contextmanager
def open_source(paths: list[Path], part: str, scratch_in: Path | None = None) -> Iterator[Source]:
    """`part` is "train" or "test", for a folder that has both."""
    first = paths[0]
    if len(paths) > 1:
        raise UserError(f"arrays come from one file or folder, not from {len(paths)}")
    with tempfile.TemporaryDirectory(prefix="hpcnn-", dir=scratch_in) as scratch:
        if first.is_dir():
            yield open_idx(first, part, Path(scratch))
        elif first.suffix.lower() == ".npz":
            yield open_npz(first, Path(scratch))
        else:
            raise UserError(f"{first} is neither a .npz file nor a folder of IDX files")
