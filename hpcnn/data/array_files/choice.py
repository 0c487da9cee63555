"""Which arrays are the inputs and the targets, and whether a shard has many rows or is one."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from hpcnn.config import DataConfig
from hpcnn.data.array_features import ArrayFeatures
from hpcnn.data.array_files.groups import Variable, naming_damage, variables_in
from hpcnn.data.array_files.names import chosen, is_same, named
from hpcnn.data.array_files.shards import Shard
from hpcnn.data.named_arrays import NamedArray, fits
from hpcnn.data.table.names import inputs_among
from hpcnn.data.target import Target, Values, array_names
from hpcnn.errors import UserError, suggestion
from hpcnn.kernels import Array

GLIMPSED_VALUES, MOST_ROW_VALUES = 1 << 16, 1 << 24

Variables = Mapping[str, Variable]


class Choice(NamedTuple):
    """With the shapes that the first shard has, and so all must."""

    inputs: list[NamedArray]
    targets: list[NamedArray]
    kept: list[NamedArray]
    is_row_per_shard: bool
    first: str


def _choice(where: str, variables: Variables, is_row_per_shard: bool, *roles: list[str]) -> Choice:
    def array(name: str) -> NamedArray:
        shape = variables[name].shape
        found = NamedArray(name, list(shape if is_row_per_shard else shape[1:]))
        if not 0 < found.width <= MOST_ROW_VALUES:
            raise UserError(
                f"{where}: {name!r} has the shape {shape}, but a row needs from 1 to "
                f"{MOST_ROW_VALUES:,} values"
            )
        return found

    inputs, targets, kept = (list(map(array, names)) for names in roles)
    return Choice(inputs, targets, kept, is_row_per_shard, where)


def _variables(shard: Shard) -> Variables:
    with naming_damage(shard.name):
        return variables_in(shard.group)


def _plain(name: str, variables: Variables) -> list[str]:
    """x or y, in either case, unless it is a coordinate."""
    names = (n for n in (name, name.upper()) if n in variables and not variables[n].is_auxiliary)
    return list(names)[:1]


def _shares_rows(one: Variable, other: Variable) -> bool:
    has_same_axis = not (one.axes and other.axes) or one.axes[0] == other.axes[0]
    return bool(one.shape) and one.shape[:1] == other.shape[:1] and has_same_axis


def _glimpses(shard: Shard, names: Sequence[str]) -> dict[str, Array]:
    """The first values of those arrays. It must be the last use of the shard."""
    found, variables = {}, _variables(shard)
    with naming_damage(shard.name):
        for name in variables.keys() & names:
            shape = variables[name].shape
            rows = max(1, GLIMPSED_VALUES // max(math.prod(shape[1:]), 1))
            found[name] = np.array(variables[name].read(slice(0, rows) if shape else ...))
    return found


def _rest_are_one_row(
    first: Shard, later: Iterator[Shard], beside: list[str], others: list[str]
) -> bool:
    """Some arrays are as long as the target, and the others are not. A grid or a setting is the
    same in every shard, so the inputs are those that change from one to the next."""
    before = _glimpses(first, beside + others)
    after = _glimpses(second, beside + others) if (second := next(later, None)) else {}
    changed = [n for n in after if not np.array_equal(before[n], after[n], equal_nan=True)]
    in_rows, in_shards = ([name for name in names if name in changed] for names in (beside, others))
    if in_rows and in_shards:
        raise UserError(
            f"{first.name} may hold many rows, of {in_rows[0]!r}, or one, with {in_shards[0]!r}: "
            "give --inputs"
        )
    return bool(in_shards)


def for_training(shards: Iterator[Shard], config: DataConfig) -> Choice:
    if config.categorical or config.numeric or config.weight:
        raise UserError("--categorical, --numeric and --weight are for tables, not for arrays")
    first = next(shards)
    variables, where = _variables(first), first.name
    targets = chosen(config.target, variables, where) or _plain("y", variables)
    if not targets:
        raise UserError(
            f"{where} has no labels: give --target, or arrays named x and y"
            + suggestion("", variables)
        )
    taken = [*targets, *chosen(config.ignore, variables, where)]
    inputs = inputs_among(chosen(config.inputs, variables, where), config.inputs, targets, taken)
    inputs = inputs or ([] if config.target else _plain("x", variables))
    rest = [
        name
        for name, own in variables.items()
        if own.dtype.kind in "buif" and not own.is_auxiliary and name not in taken
    ]
    if not (inputs or rest):
        raise UserError(f"{where} has no inputs: give --inputs{suggestion('', variables)}")
    target = variables[targets[0]]
    beside = [name for name in variables if _shares_rows(variables[name], target)]
    rest_beside, others = ([n for n in rest if (n in beside) == side] for side in (True, False))
    if config.row_per_file:
        is_row_per_shard = True
    elif not set(inputs + targets) <= set(beside) or not (inputs or rest_beside):
        is_row_per_shard = next(shards, None) is not None  # or else reading names the misfit
    else:
        is_open = bool(others and not inputs)
        is_row_per_shard = is_open and _rest_are_one_row(first, shards, rest_beside, others)
    inputs = inputs or (rest if is_row_per_shard else rest_beside or rest)
    return _choice(where, variables, is_row_per_shard, inputs, targets, [])


def _found(names: Sequence[str], plain: str, variables: Variables, where: str) -> list[str]:
    """A model's arrays. With none, it was trained on x and y."""
    if names:
        return [named(name, variables, where)[0] for name in names]
    return _plain(plain, variables) or named(plain, variables, where)


def _check_shapes(found: Sequence[NamedArray], own: Sequence[NamedArray], where: str) -> None:
    for array, trained in zip(found, own, strict=False):
        if not fits(array.shape, trained.shape):
            raise UserError(
                f"{where}: a row of {array.name!r} has the shape {tuple(array.shape)}, "
                f"but the model's has {tuple(trained.shape)}"
            )


def for_model(
    first: Shard, features: ArrayFeatures, target: Target | None, keep: Sequence[str], is_npy: bool
) -> Choice:
    """The arrays that it was trained on. A lone .npy file holds all the inputs, by any name."""
    variables, where = _variables(first), first.name
    own = list(features.arrays)
    is_alone = len(variables) == 1 and not target and (is_npy or not own)
    if is_alone and not (own[1:] and any(is_same(a.name, *variables) for a in own)):
        own, inputs = own[:0] if own[1:] else own, list(variables)
    else:
        inputs = _found([array.name for array in own], "x", variables, where)
    targets = _found(array_names(target), "y", variables, where) if target else []
    shapes = [array.shape for array in own] or [features.shape]
    is_row_per_shard = all(
        list(variables[name].shape) == shape for name, shape in zip(inputs, shapes, strict=True)
    )
    kept = chosen(keep, variables, where)
    choice = _choice(where, variables, is_row_per_shard, inputs, targets, kept)
    _check_shapes(choice.inputs, own, where)
    _check_shapes(choice.targets, target.arrays if isinstance(target, Values) else (), where)
    if wide := [array for array in choice.kept if array.width > 1]:
        raise UserError(f"--keep takes arrays of one value a row, not {wide[0]}")
    return choice


def check_against(choice: Choice, features: ArrayFeatures, target: Target) -> None:
    """A model that is trained further keeps its arrays, and their order."""
    for option, found, names in (
        ("--inputs", choice.inputs, [array.name for array in features.arrays]),
        ("--target", choice.targets, array_names(target)),
    ):
        are_same = len(found) == len(names) and all(map(is_same, names, (a.name for a in found)))
        if names and not are_same:
            raise UserError(f"{option} differs from the trained model's, {', '.join(names):.300}")
    _check_shapes(choice.inputs, features.arrays, choice.first)
    _check_shapes(choice.targets, target.arrays if isinstance(target, Values) else (), choice.first)
