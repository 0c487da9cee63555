"""How an option is declared, and how its value is read from a flag, a file or Python."""

import dataclasses
import math
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

from hpcnn.errors import UserError

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class Kind:
    """`read` takes text or a value of its own result type, and raises ValueError on all else."""

    metavar: str
    wanted: str
    read: Callable[[Any], object]
    repeats: bool = False
    adds_up: bool = False  # whether its flag may be given again


def option(default: T, kind: Kind, help: str, *, positional: bool = False) -> T:
    about = {"kind": kind, "help": help, "positional": positional}
    return dataclasses.field(default=default, metadata=about)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def typed(value: object) -> str:
    """As it would follow its flag."""
    if value in (None, []):
        return "unset"
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


@dataclasses.dataclass(frozen=True)
class Options:
    """Checks and converts its fields, so that every way of giving an option means the same."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value, kind = getattr(self, field.name), field.metadata.get("kind")
            if kind and not (value is None and field.default is None):
                try:
                    object.__setattr__(self, field.name, kind.read(value))
                except UserError:
                    raise
                except (TypeError, ValueError):
                    message = f"{flag(field.name)} must be {kind.wanted}, not {value!r}"
                    raise UserError(message) from None


Group = TypeVar("Group", bound=Options)


def all_options(group: type[Options]) -> dict[str, dataclasses.Field[Any]]:
    """The options of a group and of the groups within it."""
    found: dict[str, dataclasses.Field[Any]] = {}
    for field in dataclasses.fields(group):
        if isinstance(field.default, Options):
            found |= all_options(type(field.default))
        elif field.metadata:
            found[field.name] = field
    return found


def flat(group: Options) -> dict[str, Any]:
    """The values of those options."""
    found: dict[str, Any] = {}
    for field in dataclasses.fields(group):
        if isinstance(value := getattr(group, field.name), Options):
            found |= flat(value)
        elif field.metadata:
            found[field.name] = value
    return found


def build(group: type[Group], values: dict[str, Any]) -> Group:
    """Sort a flat mapping of option names into a group and the groups within it."""
    chosen: dict[str, Any] = {}
    for field in dataclasses.fields(group):
        if isinstance(field.default, Options):
            chosen[field.name] = build(type(field.default), values)
        elif field.name == "given":
            chosen["given"] = frozenset(n for n in all_options(group) if values.get(n) is not None)
        elif from_values := getattr(field.default, "from_values", None):
            chosen[field.name] = from_values(values)
        elif field.metadata and field.name in values:
            chosen[field.name] = values[field.name]
    return group(**chosen)


def with_defaults(group: Group, **defaults: Any) -> Group:
    """Fill in the options that the user left open."""
    left_open = {name: value for name, value in defaults.items() if getattr(group, name) is None}
    return dataclasses.replace(group, **left_open)


def _such_that(convert: Callable[[Any], T], holds: Callable[[T], bool]) -> Callable[[Any], T]:
    def read(value: Any) -> T:
        if not holds(converted := convert(value)):
            raise ValueError(value)
        return converted

    return read


def _whole(value: object) -> int:
    return int(str(value))


def _items(value: Any, separator: str = ",") -> Iterable[Any]:
    if isinstance(value, str | int | float):
        return [item.strip() for item in str(value).split(separator) if item.strip()]
    return list(value)


def _widths(value: Any) -> tuple[int, ...]:
    return tuple(map(_whole, _items(value)))


def _grid(value: Any) -> tuple[int, ...]:
    return _widths(_items(value.lower(), "x") if isinstance(value, str) else value)


def _sources(value: Any) -> tuple[str, ...]:
    paths = [value] if isinstance(value, str | os.PathLike) else value
    return tuple(os.fspath(path) for path in paths)


def _seconds(value: object) -> float:
    hours, minutes, seconds = str(value).split(":") if ":" in str(value) else (0, 0, str(value))
    return int(hours) * 3600 + int(minutes) * 60 + float(seconds)


def _class_weights(value: Any) -> str:
    return ",".join(f"{k}={v}" for k, v in value.items()) if isinstance(value, dict) else str(value)


def _search(value: Any) -> tuple[str, ...]:
    """From Python or TOML, a mapping from each option to a range, or to a list of choices."""
    if not isinstance(value, dict):
        return (value,) if isinstance(value, str) else tuple(map(str, value))
    return tuple(
        f"{name}={given if isinstance(given, str) else '|'.join(map(typed, given))}"
        for name, given in value.items()
    )


def one_of(*names: str) -> Kind:
    read = _such_that(lambda value: str(value).lower(), names.__contains__)
    return Kind("|".join(names), f"one of {', '.join(names)}", read)


def some_of(*names: str) -> Kind:
    one = one_of(*names)
    return Kind(
        "NAME,...", f"some of {', '.join(names)}", lambda v: tuple(map(one.read, _items(v)))
    )


MOST_WIDTH = 1 << 20

COUNT = Kind("N", "a whole number from 1 up", _such_that(_whole, lambda n: 1 <= n < 2**62))
WHOLE = Kind("N", "a whole number from 0 up", _such_that(_whole, lambda n: 0 <= n < 2**64))
POSITIVE = Kind("X", "a number above 0", _such_that(float, lambda x: 0 < x < math.inf))
DURATION = Kind("T", "seconds or H:MM:SS", _such_that(_seconds, lambda t: 0 < t < math.inf))
AMOUNT = Kind("X", "a number from 0 up", _such_that(float, lambda x: 0 <= x < math.inf))
FRACTION = Kind("F", "at least 0 and under 1", _such_that(float, lambda x: 0 <= x < 1))
COVERAGE = Kind("F", "above 0 and under 1, such as 0.9", _such_that(float, lambda x: 0 < x < 1))
SHARE = Kind("F", "above 0 and at most 1", _such_that(float, lambda x: 0 < x <= 1))
WIDTHS = Kind(
    "N,N,...",
    f"widths from 1 to {MOST_WIDTH:,}, such as 512,512",
    _such_that(_widths, lambda widths: all(1 <= n <= MOST_WIDTH for n in widths)),
)
GRID = Kind(
    "PxQ", "a grid such as 2x3", _such_that(_grid, lambda grid: len(grid) == 2 and min(grid) > 0)
)
PATH = Kind("PATH", "a path", lambda value: Path(value).expanduser())
SOURCES = Kind("PATH", "one or more paths", _sources, repeats=True)
NAMES = Kind("COL,...", "column names", lambda value: tuple(map(str, _items(value))))
CLASS_WEIGHTS = Kind("balanced|LABEL=W,...", "class weights", _class_weights)
COLUMN = Kind("COL", "a column name", str)
TEXT = Kind("TEXT", "text", str)
WORDS = Kind("NAME,...", "names", NAMES.read)
VALUES = Kind("VALUE,...", "values", lambda v: ("",) if v == "" else tuple(map(str, _items(v))))
RANKS = Kind("P,P,...", "rank counts such as 1,2,4", WIDTHS.read)
SWITCH = Kind("", "true or false", _such_that(lambda value: value, lambda v: isinstance(v, bool)))
NUMBER = Kind("X", "a number", _such_that(float, math.isfinite))
BUCKETS = Kind("N", "from 64 to 10,000,000", _such_that(_whole, lambda n: 64 <= n <= 10**7))
SEARCH = Kind("OPTION=VALUES", "options with their values", _search, repeats=True, adds_up=True)
FOLDS = Kind("K", "from 2 to 100", _such_that(_whole, lambda n: 2 <= n <= 100))
FEW = Kind("N", "from 1 to 1,000", _such_that(_whole, lambda n: 1 <= n <= 1000))
