"""From what a user gives, paths or objects in memory, to the source that reads it."""

import glob
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from hpcnn.config import SpellingConfig
from hpcnn.data.array_files import idx_parts, open_idx, open_npz
from hpcnn.data.arrays import ArraySource
from hpcnn.data.source import Source
from hpcnn.errors import UserError


def _files_in(folder: Path) -> list[Path]:
    """Without what Spark and the like keep beside a table's parts, such as _SUCCESS."""
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return [f for f in files if not any(p[0] in "._" for p in f.relative_to(folder).parts)]


def expand(patterns: Sequence[str]) -> list[Path]:
    """Files, or one folder of IDX files."""
    paths: list[Path] = []
    for pattern in patterns:
        path = Path(pattern).expanduser()
        found = [path] if path.exists() else sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
        if path.is_dir() and not idx_parts(path):
            found = _files_in(path)
        if not found:
            raise UserError(f"there is no file {'in ' * path.is_dir()}{pattern}")
        paths += found
    return paths


def has_test_part(paths: list[Path]) -> bool:
    return paths[0].is_dir() and len(idx_parts(paths[0])) == 2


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
        raise UserError(f"arrays come from one file or folder, not from {len(paths)}")
    with tempfile.TemporaryDirectory(prefix="hpcnn-", dir=scratch_in) as name:
        scratch = Path(name)
        if holds_arrays:
            yield open_idx(first, part, scratch) if first.is_dir() else open_npz(first, scratch)
            return
        # Only the rank that reads a table pays for importing DuckDB and Arrow.
        from hpcnn.data.table.files import TableFile
        from hpcnn.data.table.reader import Table
        from hpcnn.data.table.source import TableSource

        yield TableSource(Table([TableFile(path, scratch, expected) for path in paths], spelling))


def is_frame(x: Any) -> bool:
    return isinstance(x, dict) or hasattr(x, "columns")


def source_in_memory(x: Any, spelling: SpellingConfig) -> Source:
    if not is_frame(x):
        return ArraySource("x", np.asarray(x), None)
    from hpcnn.data.table.reader import Frame, Table
    from hpcnn.data.table.source import TableSource

    return TableSource(Table([Frame(x)], spelling))
