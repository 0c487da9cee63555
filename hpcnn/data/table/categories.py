"""Fitting a column of categories to the counts of its values in the training rows."""

import pyarrow as pa
import pyarrow.compute as pc

from hpcnn.config import DataConfig
from hpcnn.data.spellings import NA_CODES, is_code_among, merged
from hpcnn.data.table.census import as_dict, summed
from hpcnn.data.table.columns import MOST_ONE_HOT, Category
from hpcnn.data.table.kinds import is_named_like_identifier

MOST_WITH_TWINS = 10_000  # among more values, an unseen one is like some other only by chance


def _renamed(counted: pa.Table, names: dict[str, str]) -> pa.Table:
    if not names:
        return counted
    found = pa.array(names.values()).take(pc.index_in(counted["value"], pa.array(names)))
    return summed(counted.set_column(0, "value", pc.coalesce(found, counted["value"])))


def _gaps(counted: pa.Table) -> dict[str, str]:
    """NA is a gap, unless it is a code like the other values."""
    found = as_dict(counted.filter(pc.is_in(counted["value"], pa.array(NA_CODES))))
    others = counted["value"][:1000].to_pylist()
    return {na: "" for na in found if not is_code_among(na, others)}


def _twins(counted: pa.Table) -> dict[str, str]:
    if len(counted) <= MOST_ONE_HOT:
        return merged(as_dict(counted))
    keys = pc.utf8_lower(pc.replace_substring_regex(counted["value"], r" |\.$", ""))
    groups = pc.value_counts(keys)
    shared = groups.field("values").filter(pc.greater(groups.field("counts"), 1))
    return merged(as_dict(counted.filter(pc.is_in(keys, shared))), is_whole=False)


def _by_meaning(counted: pa.Table) -> tuple[pa.Table, dict[str, str], bool]:
    """The counts once twins have joined, the aliases, and whether case tells values apart."""
    aliases = _twins(counted)
    counted = _renamed(counted, aliases)
    lowered = pc.utf8_lower(counted["value"])
    if pc.count_distinct(lowered).as_py() < len(counted):
        return counted, aliases, True
    pairs = (pc.utf8_lower(pa.array(side, pa.string())) for side in (aliases, aliases.values()))
    aliases = {a: b for a, b in zip(*(side.to_pylist() for side in pairs), strict=True) if a != b}
    return counted.set_column(0, "value", lowered), aliases, False


def fit_category(
    name: str, counted: pa.Table, is_code: bool, asked_for: bool, config: DataConfig
) -> Category | str:
    """The encoding, or why there is none. The values in `counted` have their own case."""
    overflows, is_identifier = len(counted) > config.hash_buckets, is_named_like_identifier(name)
    counted, aliases, exact_case = _renamed(counted, _gaps(counted)), dict[str, str](), True
    if not is_identifier:
        counted, aliases, exact_case = _by_meaning(counted)
    if len(counted) == 1:
        return "constant" if counted["value"][0].as_py() else "empty"
    repeated = counted.filter(pc.greater(counted["rows"], 1))
    is_open = len(counted) - len(repeated) > pc.sum(counted["rows"]).as_py() / 5
    if len(counted) > MOST_ONE_HOT:
        is_common = counted["rows"][0].as_py() > len(counted) / 20
        if len(repeated) <= 1 and not (asked_for or is_common):
            return "all different"
        counted = repeated  # values that occur once train the embedding that unseen ones get
    if overflows:
        return Category(name, [], exact_case, True, config.hash_buckets)
    values = sorted(counted["value"].to_pylist())
    known = set(values) if aliases else ()
    return Category(
        name,
        values,
        exact_case,
        embedded=len(values) > MOST_ONE_HOT or config.embed == "all",
        aliases=sorted([alias, value] for alias, value in aliases.items() if value in known) or (),
        joins_twins=len(values) <= MOST_WITH_TWINS
        and (not is_identifier or "".join(values).isdecimal()),
        is_closed=not (is_identifier or is_code or is_open),
    )
