"""What every format is seen as: groups that hold arrays, and other groups."""

import errno
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib import import_module
from tokenize import TokenError
from types import EllipsisType
from typing import Any, Protocol

import numpy as np

from hpcnn.errors import UserError
from hpcnn.kernels import Array

DEEPEST = 8  # links may form a cycle
DAMAGE = (
    *(OSError, EOFError, ValueError, TypeError, LookupError, RuntimeError, AttributeError),
    *(zipfile.BadZipFile, zlib.error, SyntaxError, TokenError),
)

Part = slice | EllipsisType  # some rows, or all of an array


@dataclass(frozen=True)
class Variable:
    """An array that has not been read."""

    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[Part], Array]  # masked where the file says that there is no value
    is_auxiliary: bool = False  # a coordinate or an attribute, which is used only if it is named
    axes: tuple[str, ...] = ()  # if the format names them
    chunk_rows: int = 1  # so many are stored together


class Group(Protocol):
    def members(self) -> Iterable[str]: ...

    def get(self, name: str) -> "Variable | Group | None": ...


class Fields:
    """An array of records, as a group that has an array for each field."""

    def __init__(self, open_records: Callable[[], Variable]) -> None:
        self._open = open_records  # for each field, which then has its own place in a stream

    def members(self) -> Iterable[str]:
        return self._open().dtype.names or ()

    def get(self, name: str) -> Variable | None:
        records = self._open()
        if name not in (records.dtype.names or ()):
            return None
        field = records.dtype[name]
        return replace(
            records,
            shape=records.shape + field.shape,
            dtype=field.base,
            read=lambda part: records.read(part)[name],
        )


def variable_or_fields(open_variable: Callable[[], Variable]) -> Variable | Fields:
    variable = open_variable()
    return Fields(open_variable) if variable.dtype.names else variable


def attribute(value: object) -> Variable:
    values = np.asarray(value)
    return Variable(values.shape, values.dtype, values.__getitem__, is_auxiliary=True)


def variable_at(group: Group, path: str) -> Variable | None:
    """As in "fields/velocity"."""
    if isinstance(found := group.get(path), Variable):
        return found
    first, slash, rest = path.partition("/")
    inner = group.get(first) if slash else None
    return None if inner is None or isinstance(inner, Variable) else variable_at(inner, rest)


def natural(name: object) -> list[Any]:
    """A key by which run_2 comes before run_10."""
    parts = re.split(r"(\d+)", str(name))
    return [[int(part) if number % 2 else part for number, part in enumerate(parts)], str(name)]


def variables_in(group: Group, depth: int = 0) -> dict[str, Variable]:
    """At any depth, in the order of their paths, which is the same in any format."""
    found: dict[str, Variable] = {}
    for name in sorted(group.members(), key=natural):
        if isinstance(member := group.get(name), Variable):
            found[name] = member
        elif member is not None and depth < DEEPEST:
            found |= {f"{name}/{n}": v for n, v in variables_in(member, depth + 1).items()}
    return found


@contextmanager
def naming_damage(name: object) -> Iterator[None]:
    """The libraries raise errors of many kinds, and seldom say in which file."""
    try:
        yield
    except (UserError, FileNotFoundError, PermissionError):
        raise
    except DAMAGE as error:
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EMFILE):
            raise
        reason = getattr(error, "strerror", None) or error
        raise UserError(f"{name} is damaged or is not what its name says: {reason}") from error


def library(module: str, path: object) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise UserError(
            f"{path} needs {module}, from the extra `science`: `pip install {module}` ({error})"
        ) from error
