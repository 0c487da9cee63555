"""Failures that are told in one line, with no traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class Failure(Exception):
    """The work cannot go on, for a reason that the message names."""

    status = 1


class UserError(Failure, ValueError):
    """Bad options or bad data."""

    status = 2


class Stopped(Failure):
    """Stopped early on purpose, with a checkpoint to resume from."""

    status = 75


def suggestion(wrong: str, names: Iterable[str]) -> str:
    """The end of a message about a mistyped name: the nearest names, or else the first few."""
    by_folded = {name.casefold(): name for name in names}
    if nearest := get_close_matches(wrong.casefold(), by_folded):
        return f"; did you mean {' or '.join(repr(by_folded[name]) for name in nearest)}?"
    shown = [repr(name) for name in by_folded.values()]
    return f"; there are {', '.join(shown[:12])}{', ...' if len(shown) > 12 else ''}"
