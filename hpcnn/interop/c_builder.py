"""A small way to write C: constants, functions, and loops over arrays of known shapes."""

import math
import re
from collections.abc import Iterable, Sequence
from importlib.resources import files
from textwrap import indent
from typing import Any, NamedTuple

import numpy as np

MOST_TEXT_BYTES = 1000  # of a name. C99 promises strings of 4,095
TYPES = {"float": np.float32, "double": np.float64, "int": np.int32}


def literal(value: Any, kind: str = "double") -> str:
    """The shortest that gives the same value."""
    if kind == "int":
        return str(value)
    if not math.isfinite(value):
        return "NAN" if math.isnan(value) else "-" * int(value < 0) + "INFINITY"
    return f"{np.float32(value)!s}f" if kind == "float" else repr(float(value))


def quoted(name: str) -> str:
    """As a string, which is safe within a comment too: it has no trigraph, and cannot end one."""
    text = name.encode(errors="replace")[:MOST_TEXT_BYTES].decode("latin-1")
    unsafe = r'[^ -~]|["\\*]|\?(?=\?)'
    return '"' + re.sub(unsafe, lambda found: f"\\{ord(found[0]):03o}", text) + '"'


def block(head: str, lines: Iterable[str]) -> str:
    body = indent("\n".join(lines), "    ")
    return f"{head} {{\n{body}\n}}"


def loop(index: str, count: int | str, *lines: str) -> str:
    head = f"for (int {index} = 0; {index} < {count}; {index}++)"
    return f"{head} {lines[0]}" if len(lines) == 1 and "\n" not in lines[0] else block(head, lines)


class View(NamedTuple):
    """Some of a flat array, as NumPy would see it."""

    name: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    start: int = 0

    @staticmethod
    def of(name: str, shape: Sequence[int]) -> "View":
        strides = (math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        return View(name, tuple(shape), tuple(strides))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def sliced(self, axis: int, places: range) -> "View":
        shape, strides = list(self.shape), list(self.strides)
        shape[axis], strides[axis] = len(places), strides[axis] * places.step
        start = self.start + places.start * self.strides[axis]
        return View(self.name, tuple(shape), tuple(strides), start)

    def swapped(self, first: int, second: int) -> "View":
        shape, strides = list(self.shape), list(self.strides)
        for sides in shape, strides:
            sides[first], sides[second] = sides[second], sides[first]
        return self._replace(shape=tuple(shape), strides=tuple(strides))

    def with_axis(self, axis: int) -> "View":
        """One of length 1, before this one."""
        shape, strides = ((*sides[:axis], 1, *sides[axis:]) for sides in (self.shape, self.strides))
        return self._replace(shape=shape, strides=strides)

    def element(self, axes: int) -> str:
        """Within loops over so many axes, of which its own are the last."""
        own = zip(range(axes - len(self.shape), axes), self.shape, self.strides, strict=True)
        terms = [f"i{axis}" + f" * {step}" * (step != 1) for axis, side, step in own if side > 1]
        return f"{self.name}[{' + '.join([str(self.start)] * bool(self.start) + terms) or 0}]"


def each(statement: str, *views: View) -> str:
    """For all elements of the views, which broadcast, and stand in the statement as {0}, {1}..."""
    shape = np.broadcast_shapes(*(view.shape for view in views))
    code = re.sub(r"\{(\d)\}", lambda found: views[int(found[1])].element(len(shape)), statement)
    for axis in reversed(range(len(shape))):
        code = code if shape[axis] == 1 else loop(f"i{axis}", shape[axis], code)
    return code


class Source:
    """The private part of a file. Equal constants and functions are written once."""

    def __init__(self) -> None:
        self._constants: dict[tuple[str, bytes], str] = {}
        self._functions: dict[tuple[str, str], str] = {}

    def constant(self, values: Any, kind: str = "float") -> str:
        """The name of a flat array. C has no empty ones."""
        array = np.asarray(values if np.size(values) else [0], TYPES[kind])
        return self._constants.setdefault((kind, array.tobytes()), f"c{len(self._constants)}")

    def function(self, stem: str, parameters: str, lines: Sequence[str]) -> str:
        key = parameters, "\n".join(lines)
        return self._functions.setdefault(key, f"{stem}{len(self._functions)}")

    def parts_before(self, public: Sequence[str]) -> list[str]:
        functions = [
            block(f"static void {name}({parameters})", [body])
            for (parameters, body), name in self._functions.items()
        ]
        code = "\n".join([*functions, *public])
        words = set(re.findall(r"\w+", code))
        constants = [_array(n, *key) for key, n in self._constants.items() if n in words]
        return [*_helpers_for(code), *constants, *functions]


def _array(name: str, kind: str, content: bytes) -> str:
    values = [literal(value, kind) for value in np.frombuffer(content, TYPES[kind])]
    lines = (", ".join(values[first : first + 8]) + "," for first in range(0, len(values), 8))
    return block(f"static const {kind} {name}[{len(values)}] =", lines) + ";"


def _helpers_for(code: str) -> list[str]:
    """Any others would be warned of as unused."""
    helpers: list[str] = []
    _, *known = files(__package__).joinpath("c_helpers.c").read_text().strip().split("\n\n")
    for helper in reversed(known):
        name = re.findall(r"^static .*?(\w+)\(", helper, re.M)[0]
        if re.search(rf"\b{name}\(", "\n".join([code, *helpers])):
            helpers.insert(0, helper)
    return helpers
