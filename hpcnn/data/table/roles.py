"""What the options make of each column of a table."""

from collections.abc import Sequence
from typing import NamedTuple

from hpcnn.config import DataConfig
from hpcnn.config.options import flag
from hpcnn.data.table.names import choose, inputs_among
from hpcnn.errors import UserError, suggestion

MOST_COLUMNS = 20_000


def _one(option: str, given: str | None, names: Sequence[str]) -> list[str]:
    found = choose(option, [given] if given else [], names)
    if found[1:]:
        raise UserError(f"{option} takes one column, and {given!r} matches {len(found)}")
    return found


class Roles(NamedTuple):
    targets: list[str]
    inputs: list[str]
    weight: list[str]  # one, or none
    ignored: list[str]
    categorical: list[str]
    numeric: list[str]
    time: list[str]  # that splits the rows: one, or none
    group: list[str]  # likewise

    @staticmethod
    def of(names: Sequence[str], config: DataConfig) -> "Roles":
        if not config.target:
            raise UserError(f"a table needs --target, the column to predict{suggestion('', names)}")
        if config.row_per_file:
            raise UserError("--row-per-file is for arrays, not for tables")
        if len(names) > MOST_COLUMNS:
            raise UserError(
                f"a table can have {MOST_COLUMNS:,} columns: save {len(names):,} as .npz"
            )
        targets = choose("--target", config.target, names)
        weight, time, group = (
            _one(flag(name), getattr(config, name), names)
            for name in ("weight", "split_time", "split_groups")
        )
        ignored = choose("--ignore", config.ignore, names)
        asked = choose("--inputs", config.inputs, names)
        # Validation has no group that training has seen, so their names could teach nothing.
        others = [*targets, *weight, *ignored, *(group if not asked else [])]
        inputs = inputs_among(asked or names, config.inputs, targets, others)
        if asked:
            used = {*inputs, *targets, *weight}
            ignored = [name for name in names if name not in used]
        categorical = choose("--categorical", config.categorical, names)
        numeric = choose("--numeric", config.numeric, names)
        if both := [name for name in numeric if name in categorical]:
            raise UserError(f"{both[0]!r} is in both --categorical and --numeric")
        return Roles(targets, inputs, weight, ignored, categorical, numeric, time, group)

    @property
    def unused(self) -> dict[str, str]:
        groups = [name for name in self.group if name not in self.inputs + self.targets]
        kinds = {"ignored": self.ignored, "weights": self.weight, "groups": groups}
        return {name: why for why, names in kinds.items() for name in names}

    def check_against(self, targets: list[str], inputs: list[str], numbers: list[str]) -> None:
        """A model that is trained further keeps its own use of each of this table's columns."""
        if self.targets != targets:
            raise UserError(f"--target differs from the trained model's, {', '.join(targets)}")
        changes = [
            ("--ignore or --inputs", self.ignored, inputs),
            ("--categorical", self.categorical, numbers),
            ("--numeric", self.numeric, set(inputs) - set(numbers)),
        ]
        for option, names, used in changes:
            if clash := [name for name in names if name in used]:
                raise UserError(f"{option} cannot change how the trained model uses {clash[0]!r}")
