"""Finding an array by the name that a user, or a model, has for it."""

import re
from collections.abc import Collection, Sequence

from hpcnn.data.table.names import globbed
from hpcnn.errors import UserError, suggestion

PART = re.compile(r"^(train|test|val|valid)[-_]|[-_](train|test|val|valid)$")


def is_same(name: str, other: str) -> bool:
    """But for the groups that lead to it, or for the part of the data, as in x_train.

    Case counts, since T and t are different things, except in X and Y.
    """
    name, other = (
        n.lower() if n in ("X", "Y") else n for n in (PART.sub("", name), PART.sub("", other))
    )
    return f"/{name}".endswith(f"/{other}") or f"/{other}".endswith(f"/{name}")


def matching(wanted: str, names: Collection[str]) -> list[str]:
    """That very name; or else those like it; or else those in that group, or of that pattern."""
    wanted = wanted.strip("/")
    if wanted in names:
        return [wanted]
    return [name for name in names if is_same(wanted, name)] or _several(wanted, names)


def _several(wanted: str, names: Collection[str]) -> list[str]:
    within = [name for name in names if name.startswith(f"{wanted}/")]
    return within or globbed(wanted, names) or globbed(f"*/{wanted}", names)


def named(wanted: str, names: Collection[str], where: str, is_pattern: bool = False) -> list[str]:
    """One array, unless the name may be a pattern or a group, and is."""
    found = matching(wanted, names)
    alike = [name for name in found if is_same(wanted.strip("/"), name)]
    if alike[1:]:
        raise UserError(f"in {where}, {wanted!r} could be {alike[0]!r} or {alike[1]!r}")
    if not (found if is_pattern else alike):
        raise UserError(f"{where} has no array {wanted!r}{suggestion(wanted, names)}")
    return found


def chosen(wanted: Sequence[str], names: Collection[str], where: str) -> list[str]:
    """Those that an option names, each once."""
    if ",".join(wanted) in names:
        return [",".join(wanted)]  # one name with commas in it
    return list(dict.fromkeys(n for one in wanted for n in named(one, names, where, True)))
