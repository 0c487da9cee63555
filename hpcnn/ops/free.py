"""Tensors that come from no other: constants, and parameters that belong to no layer."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hpcnn.autodiff.operation import Cost, Declaration, Operation, Placement, Role, Spec, require
from hpcnn.autodiff.passes import Pass
from hpcnn.autodiff.tape import Tape, Tensor
from hpcnn.autodiff.values import Value
from hpcnn.errors import UserError

MOST_CONSTANTS = 1 << 20


def whole(number: Any) -> int:
    """A user's width or axis, which may be one of NumPy's numbers."""
    try:
        return operator.index(number)
    except TypeError:
        raise UserError(f"a whole number is needed, not {number!r}") from None


def wholes(numbers: int | Sequence[int]) -> tuple[int, ...]:
    return tuple(map(whole, numbers)) if isinstance(numbers, Sequence) else (whole(numbers),)


@dataclass(frozen=True, eq=False)
class Constant(Operation, stored_as="constant"):
    shape: tuple[int, ...]
    values: tuple[float, ...]

    def result(self) -> Spec:
        require(math.prod(self.shape) == len(self.values), "a constant does not fill its shape")
        return Spec(self.shape)

    def placement(self) -> Placement:
        return Placement.ANY

    def is_replayable(self) -> bool:
        return True

    @cached_property
    def value(self) -> Value:
        return Value(np.array(self.values, np.float32).reshape(self.shape), None, False)

    def forward(self, run: Pass) -> Value:
        return self.value


def constant(tape: Tape, values: Any) -> Tensor:
    """A number or an array as a tensor, which is stored with the model. Operators call this."""
    if isinstance(values, Tensor):
        return values
    array = np.asarray(values)
    require(array.dtype.kind in "buif", f"a tensor or numbers are needed, not {values!r:.60}")
    require(array.size <= MOST_CONSTANTS, f"a constant can have {MOST_CONSTANTS:,} values")
    return tape.apply(Constant(array.shape, tuple(array.astype(float).ravel().tolist())))


@dataclass(frozen=True, eq=False)
class FreeParameter(Operation, stored_as="parameter"):
    name: str
    shape: tuple[int, ...]
    centre: float
    bound: float

    def result(self) -> Spec:
        require(min(self.shape, default=1) > 0, f"{self.name} cannot have the shape {self.shape}")
        return Spec(self.shape)

    def parameters(self) -> list[Declaration]:
        matrix = math.prod(self.shape[:-1]), math.prod(self.shape[-1:])
        role = Role.WEIGHTS if min(matrix) > 1 else Role.VECTOR
        return [Declaration(self.name, matrix, role, self.bound, self.centre)]

    def cost(self) -> Cost:
        return Cost()

    def is_replayable(self) -> bool:
        return True

    def forward(self, run: Pass) -> Value:
        own = run.parameters[self.name]
        result = Value(own.values.reshape(self.shape))
        return run.record(result, lambda dy: run.add_to_parameter(own, dy))


def parameter(
    tape: Tape,
    name: str,
    shape: int | Sequence[int] = (),
    centre: float = 0.0,
    bound: float | None = None,
) -> Tensor:
    """Learned values, which start uniform within `bound` of the centre.

    By default the bound is 0, but for a matrix that is centred on 0 it is 1 / sqrt(its rows).
    """
    sides = wholes(shape)
    if bound is None:
        bound = max(sides[-2], 1) ** -0.5 if len(sides) > 1 and not centre else 0.0
    return tape.apply(FreeParameter(name, sides, float(centre), float(bound)))
