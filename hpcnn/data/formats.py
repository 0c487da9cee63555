"""From what a user gives, paths or objects in memory, to the source that reads it."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hpcnn.config import SpellingConfig
from hpcnn.data.array_files import idx_parts, open_idx, open_npz
from hpcnn.data.conversion import as_rows, columns_of
from hpcnn.data.folders import is_image
from hpcnn.data.images import ImageSource
from hpcnn.data.source import Source
from hpcnn.errors import UserError
from hpcnn.system.files import scratch_folder

if TYPE_CHECKING:
    from hpcnn.data.table.frames import Frame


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
    scratch_in = scratch_in or Path(tempfile.gettempdir())
    if holds_arrays:
        yield open_idx(first, part, scratch_in) if first.is_dir() else open_npz(first, scratch_in)
        return
    with scratch_folder(scratch_in / "table") as scratch:
        # Only the rank that reads a table pays for importing DuckDB and Arrow.
        from hpcnn.data.table.files import open_table
        from hpcnn.data.table.source import TableSource

        with open_table(paths, scratch, spelling, expected) as table:
            yield TableSource(table, spelling.allow_unseen)


def is_frame(x: Any) -> bool:
    return (isinstance(x, dict) and not hasattr(x, "tocsr")) or hasattr(x, "columns")


def as_frame_or_rows(x: Any) -> Any:
    """An array with named fields, or with text in it, is a table."""
    if is_frame(x):
        return x
    rows = as_rows(x)
    return dict(columns_of(rows)) if rows.dtype.names or rows.dtype.kind in "OSU" else rows


def table_in_memory(x: Any, spelling: SpellingConfig) -> Source:
    from hpcnn.data.table.frames import Frame

    return source_of_frame(Frame(x if is_frame(x) else dict(columns_of(as_rows(x)))), spelling)


def source_of_frame(frame: "Frame", spelling: SpellingConfig) -> Source:
    from hpcnn.data.table.reader import Table
    from hpcnn.data.table.source import TableSource

    return TableSource(Table([frame], spelling), spelling.allow_unseen)
