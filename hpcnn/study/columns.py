"""A table for a terminal."""

from collections.abc import Sequence


def aligned(table: Sequence[Sequence[str]]) -> str:
    """The first and last columns are words, and those between them are figures."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join(
        "  ".join(
            [row[0].ljust(widths[0]), *map(str.rjust, row[1:-1], widths[1:]), row[-1]]
        ).rstrip()
        for row in table
    )
