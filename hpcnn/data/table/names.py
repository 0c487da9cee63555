"""Finding a column by the name that a user, or another file, gives it."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from hpcnn.errors import UserError, suggestion


def loose(name: str) -> str:
    """Without case and spacing, or the # with which a header may start."""
    return re.sub(r"^#(?=.)|[\s_-]+", "", name).casefold()


def is_unnamed(names: Sequence[str]) -> bool:
    """Whether these are what the columns of a file with no header are called."""
    return bool(names) and all(re.fullmatch(r"column\d+", name) for name in names)


def distinct_names(cells: Iterable[str]) -> list[str]:
    """A blank name becomes its position, and a repeated one gets a number."""
    names, seen = [], Counter[str]()
    for position, cell in enumerate(cells):
        name = " ".join(cell.split()) or f"column{position}"
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name}.{seen[name]}")
    return names


def find(name: str, names: Sequence[str]) -> str | None:
    """The same name, or the only one that differs just in case and spacing."""
    if name in names:
        return name
    alike = [other for other in names if loose(other) == loose(name)]
    return alike[0] if len(alike) == 1 else None


def choose(option: str, wanted: Sequence[str], names: Sequence[str]) -> list[str]:
    """The columns that an option names, by name or by position, or as a struct or a list."""
    if len(wanted) > 1 and (whole := find(",".join(wanted), names)):
        return [whole]  # one name with commas in it
    chosen = []
    for name in wanted:
        is_position = re.fullmatch(r"-?\d+", name) and -len(names) <= int(name) < len(names)
        column = find(name, names) or (names[int(name)] if is_position else None)
        members = [n for n in names if not column and n.startswith((f"{name}.", f"{name}["))]
        if not (column or members):
            raise UserError(f"{option}: there is no column {name!r}{suggestion(name, names)}")
        chosen += [column] if column else members
    return chosen
