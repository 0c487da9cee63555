"""Failures that are told in one line, with no traceback."""

import os
import sys
import traceback
from collections.abc import Iterable
from difflib import get_close_matches
from typing import TextIO


class Failure(Exception):
    """The work cannot go on, for a reason that the message names."""

    status = 1


class UserError(Failure, ValueError):
    """Bad options or bad data."""

    status = 2


class Diverged(Failure):
    """Every rank of a run raises it, at the same point."""


class Stopped(Failure):
    """Stopped early on purpose, with a checkpoint to resume from."""

    status = 75


class Terminated(Failure):
    """By SIGTERM, with nothing to save."""

    status = 143


def silence(stream: TextIO) -> None:
    """For one that cannot be written to, and on which Python would fail again as it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def tell(message: str) -> None:
    """On standard error, after all that has been printed."""
    for stream, text in (sys.stdout, ""), (sys.stderr, message):
        try:
            stream.write(text)
            stream.flush()
        except OSError:
            silence(stream)


def suggestion(wrong: str, names: Iterable[str]) -> str:
    """The end of a message about a mistyped name: the nearest names, or else the first few."""
    by_folded = {name.casefold(): name for name in names}
    if nearest := get_close_matches(wrong.casefold(), by_folded):
        return f"; did you mean {' or '.join(repr(by_folded[name]) for name in nearest)}?"
    shown = [repr(name) for name in by_folded.values()]
    return f"; there are {', '.join(shown[:12])}{', ...' if len(shown) > 12 else ''}"


def describe(error: BaseException) -> tuple[str, int]:
    """The message and the exit status."""
    match error:
        case Failure():
            line, status = str(error), error.status
        case BrokenPipeError():
            return "", 1
        case OSError(filename=str(), strerror=str()):
            wrong_path = (
                FileNotFoundError | NotADirectoryError | IsADirectoryError | FileExistsError
            )
            line = f"{error.filename}: {error.strerror}"
            status = 2 if isinstance(error, wrong_path | PermissionError) else 1
        case OSError():
            line, status = f"cannot read or write: {error.strerror or error}", 1
        case MemoryError():
            line, status = f"out of memory. {error}", 1
        case KeyboardInterrupt():
            line, status = "interrupted", 1
        case _:
            return "".join(traceback.format_exception(error)), 1
    return f"hpcnn: {' '.join(line.splitlines())}\n", status
