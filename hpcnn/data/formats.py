"""From what a user gives, paths or objects in memory, to the source that reads it."""

import tempfile
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hpcnn.config import SpellingConfig
from hpcnn.data.array_files.idx import idx_parts, open_idx
from hpcnn.data.array_files.shards import holds_arrays
from hpcnn.data.array_files.source import ArrayFileSource
from hpcnn.data.arrays import BlockSource
from hpcnn.data.conversion import as_rows, columns_of
from hpcnn.data.folders import is_image
from hpcnn.data.images import ImageSource
from hpcnn.data.source import Source
from hpcnn.data.workers import ALONE, Workers
from hpcnn.errors import UserError
from hpcnn.system.files import scratch_folder

if TYPE_CHECKING:
    from hpcnn.data.table.frames import Frame

SMALL_TABLE_BYTES = 1 << 22  # one rank reads them in the time that another takes to start
PIECE_BYTES = 1 << 23  # roughly


@contextmanager
def open_source(
    paths: list[Path],
    part: str,
    spelling: SpellingConfig,
    expected: Sequence[str],
    scratch_in: Path | None = None,
    workers: Workers = ALONE,
) -> Iterator[Source]:
    """`part` is "train" or "test", for a folder with both. A header has the `expected` names."""
    first, scratch_in = paths[0], scratch_in or Path(tempfile.gettempdir())
    if first.is_dir() or is_image(first) or holds_arrays(first):
        with ExitStack() as cleanup:
            source = _arrays_or_images(paths, part, scratch_in, cleanup)
            source.workers = workers
            yield source
        return
    workers = _table_readers(paths, workers)
    with scratch_folder(scratch_in / "table") as scratch:
        from hpcnn.data.table.files import open_table
        from hpcnn.data.table.source import TableSource

        with open_table(paths, scratch, spelling, expected, workers) as table:
            yield TableSource(table, spelling.allow_unseen)


def _import(module: str) -> None:
    import_module(module)


def _table_readers(paths: list[Path], workers: Workers) -> Workers:
    """Only ranks that will read a table import DuckDB and Arrow, and all at the same time."""
    size = sum(path.stat().st_size for path in paths if path.exists())
    if size < SMALL_TABLE_BYTES:
        return ALONE
    readers = min(workers.size, size // PIECE_BYTES)
    deque(workers.map(_import, ["hpcnn.data.table.files"] * readers), maxlen=0)
    return workers


def _arrays_or_images(
    paths: list[Path], part: str, scratch: Path, cleanup: ExitStack
) -> BlockSource | ImageSource:
    first = paths[0]
    if is_image(first) and not first.is_dir():
        return ImageSource(list(map(str, paths)))
    if not first.is_dir():
        return ArrayFileSource(paths, scratch, cleanup)
    if len(paths) > 1:
        raise UserError(f"images come from one folder, not from {len(paths)}")
    return (
        open_idx(first, part, scratch) if idx_parts(first) else ImageSource.of_folder(first, part)
    )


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
