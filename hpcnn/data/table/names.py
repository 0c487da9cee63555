"""Finding a column by the name that a user, or another file, gives it."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from fnmatch import fnmatchcase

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


def globbed(pattern: str, names: Collection[str]) -> list[str]:
    """Brackets are first taken as they stand, since they often hold a unit, as in T_*[K]."""
    for glob in pattern.replace("[", "[[]"), pattern:
        if found := [name for name in names if fnmatchcase(name, glob)]:
            return found
    return []


def _like(pattern: str, names: Sequence[str]) -> list[str]:
    return [name for name in names if globbed(loose(pattern), [loose(name)])]


def choose(option: str, wanted: Sequence[str], names: Sequence[str]) -> list[str]:
    """The columns that an option names, by name, position or glob, or as a struct or a list."""
    if len(wanted) > 1 and (whole := find(",".join(wanted), names)):
        return [whole]  # one name with commas in it
    chosen = []
    for name in wanted:
        is_position = re.fullmatch(r"-?\d+", name) and -len(names) <= int(name) < len(names)
        column = find(name, names) or (names[int(name)] if is_position else None)
        members = [n for n in names if not column and n.startswith((f"{name}.", f"{name}["))]
        members = members or ([] if column else globbed(name, names) or _like(name, names))
        if not (column or members):
            raise UserError(f"{option}: there is no column {name!r}{suggestion(name, names)}")
        chosen += [column] if column else members
    return list(dict.fromkeys(chosen))


def inputs_among(
    chosen: Sequence[str], wanted: Sequence[str], targets: Sequence[str], taken: Sequence[str]
) -> list[str]:
    """Of those that --inputs has chosen. A pattern passes over any that have another use."""
    if both := [name for name in targets if name in wanted]:
        raise UserError(f"{both[0]!r} is in both --inputs and --target")
    others = set(taken)
    if not (inputs := [name for name in chosen if name not in others]) and wanted:
        raise UserError("--inputs names nothing that is not a target or left out")
    return inputs
