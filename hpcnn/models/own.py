"""Running a user's own function, once, so that any fault in it is one line that says where."""

import runpy
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from hpcnn.config.own_code import Function, file_and_name
from hpcnn.errors import UserError, suggestion

T = TypeVar("T")


def _function_in(path: Path, name: str) -> Any:
    found = runpy.run_path(str(path), run_name=path.stem)
    if not callable(found.get(name)):
        functions = [key for key, value in found.items() if callable(value)]
        raise UserError(f"{path} has no function {name!r}{suggestion(name, functions)}")
    return found[name]


def recording(function: Function, record: Callable[[Any], T]) -> T:
    """`record` gets the function. A program that passed one gets its own exceptions back."""
    if callable(function):
        return record(function)
    path, name = file_and_name(function)
    if not path.is_file():
        raise UserError(f"there is no file {path}")
    sys.path.insert(0, folder := str(path.absolute().parent))  # as for a script
    try:
        return record(_function_in(path, name))
    except (Exception, SystemExit) as error:
        lines = [
            f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)
        ]
        where = f"{path}:{lines[-1]}" if lines else function
        kind = "" if isinstance(error, UserError) else f"{type(error).__name__}: "
        raise UserError(f"{where}: {kind}{' '.join(str(error).split())}") from error
    finally:
        sys.path.remove(folder)
