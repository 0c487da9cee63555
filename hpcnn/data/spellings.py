"""Which spellings of a label or a category mean the same. The training data decides."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property

TRUTHS = {
    **dict.fromkeys(("true", "yes", "1", "t", "y"), True),
    **dict.fromkeys(("false", "no", "0", "f", "n"), False),
}
# Words whose case never makes them another word.
KNOWN_WORDS = {
    *("true", "false", "yes", "no", "on", "off", "ok", "male", "female", "man", "woman"),
    *("none", "other", "unknown", "positive", "negative", "neutral", "pass", "fail"),
    *("low", "medium", "high", "good", "bad"),
}
NA_CODES = ("NA", "Na", "na")  # Namibia or North America, sodium, and Nauruan
PADDED = re.compile(r"^0*(\d+?)(?:[.,]00?)?$")  # as a spreadsheet or a data frame may not keep it
REGIONS = {"EMEA", "APAC", "LATAM"}


def _tidy(spelling: str) -> str:
    return "".join(spelling.split()).removesuffix(".")


def twin_key(spelling: str) -> str:
    """The same for spellings that differ only in case, spaces or a final full stop."""
    return _tidy(spelling).casefold()


def _are_truths(spellings: Iterable[str]) -> bool:
    return all(twin_key(spelling) in TRUTHS for spelling in spellings if spelling)


def _is_common(rows: int, rows_of_twins: int) -> bool:
    return rows >= max(2, rows_of_twins / 4) or rows >= max(5, rows_of_twins * 0.03)


def merged(counts: Mapping[str, int], is_whole: bool = True) -> dict[str, str]:
    """From each spelling that joins another, to that one.

    Twins that are each common stay apart, as the genotypes AA, Aa and aa must. `is_whole` says
    that these are all the values of their column.
    """
    is_flag = is_whole and _are_truths(counts)
    groups: dict[object, list[str]] = defaultdict(list)
    for spelling in sorted(counts, key=lambda spelling: (-counts[spelling], spelling)):
        key = twin_key(spelling)
        is_truth = is_flag and key in TRUTHS and not (len(key) == 1 and key.isalpha())
        groups[TRUTHS[key] if is_truth else key].append(spelling)
    joined = {}
    for meaning, (commonest, *others) in groups.items():
        kept, rows = [commonest], sum(counts[spelling] for spelling in (commonest, *others))
        is_known = isinstance(meaning, bool) or meaning in KNOWN_WORDS
        for spelling in others:
            if not is_known and _is_common(counts[spelling], rows):
                kept.append(spelling)
            else:
                joined[spelling] = next((k for k in kept if _tidy(k) == _tidy(spelling)), commonest)
    return joined


def is_code_among(na: str, others: Collection[str]) -> bool:
    """Whether NA is one of these, as beside EU and AS, rather than a gap."""
    others = [other for other in others if other and other not in NA_CODES]
    pattern = "".join("[A-Z]" if letter.isupper() else "[a-z]" for letter in na)
    alike = sum(bool(re.fullmatch(pattern, other)) or other in REGIONS for other in others)
    are_words = all(
        twin_key(other) in KNOWN_WORDS | TRUTHS.keys() | {"si", "ja"} for other in others
    )
    return 2 * alike >= len(others) and not are_words


class Lookup:
    """Finds a spelling's place among known ones: its own, or else that of its only twin."""

    def __init__(self, known: Sequence[str], aliases: Iterable[Sequence[str]] = ()) -> None:
        self.places = {spelling: place for place, spelling in enumerate(known)}
        self.places |= {alias: self.places[spelling] for alias, spelling in aliases}

    @cached_property
    def _twins(self) -> dict[object, int | None]:
        is_flag = _are_truths(self.places)
        found: dict[object, int | None] = {}
        for spelling, place in self.places.items():
            for key in self._keys(spelling)[: 4 if is_flag else 3]:
                found[key] = place if found.get(key, place) == place else None
        return found

    @staticmethod
    def _keys(spelling: str) -> list[object]:
        """From the nearest likeness to the farthest."""
        key = twin_key(spelling)
        number = PADDED.sub(r"\1", key)
        return [("cased", _tidy(spelling)), key, ("number", number), TRUTHS.get(number, key)]

    def place(self, spelling: str) -> int | None:
        if (own := self.places.get(spelling)) is not None:
            return own
        places = map(self._twins.get, self._keys(spelling))
        return next((place for place in places if place is not None), None)
