"""A table's cells as its reader delivers them, before any column is given a meaning."""

from contextlib import nullcontext
from pathlib import Path

from hpcnn.config import SpellingConfig
from hpcnn.data import formats
from hpcnn.data.table import csv_file, json_file, parts
from hpcnn.data.table.files import open_table
from hpcnn.data.table.frames import Frame
from hpcnn.data.table.reader import Table


def cut_finely(monkeypatch, rows):
    """So that a small table has many pieces, and is shared among the ranks."""
    for module in parts, csv_file, json_file:
        monkeypatch.setattr(module, "batch_rows", lambda _: rows)
    monkeypatch.setattr(formats, "SMALL_TABLE_BYTES", 0)


def opened(*sources, expected=()):
    if isinstance(sources[0], str | Path):
        return open_table(list(map(Path, sources)), Path(), SpellingConfig(), expected)
    return nullcontext(Table([Frame(*sources)], SpellingConfig()))


def read(*sources, wanted=None, expected=(), **how):
    with opened(*sources, expected=expected) as table:
        wanted = wanted or table.names
        batches = list(table.read(wanted, **how))
    return {n: [cell for b in batches for cell in b.columns[n].to_pylist()] for n in wanted}
