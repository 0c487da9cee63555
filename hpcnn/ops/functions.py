"""Functions of each value alone, which work wherever a tensor lies."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hpcnn.autodiff.operation import Operation, Placement, Spec, require
from hpcnn.autodiff.passes import Pass
from hpcnn.autodiff.tape import OPERATORS, Tape, Tensor
from hpcnn.autodiff.values import Value
from hpcnn.config import ACTIVATIONS
from hpcnn.errors import suggestion
from hpcnn.kernels import Array
from hpcnn.ops.arithmetic import pass_back
from hpcnn.ops.free import constant

RECTIFIER_SLOPES: dict[str | None, float] = {"relu": 0.0, "leaky-relu": 0.01}
FUNCTIONS = (*ACTIVATIONS, "cos", "exp", "log", "sqrt", "abs")


def check_function(name: str) -> None:
    require(name in FUNCTIONS, f"there is no activation {name!r}{suggestion(name, FUNCTIONS)}")


def kernel_of(name: str) -> tuple[str, float]:
    """The kernels' name for a function, and its slope."""
    return ("rectifier", RECTIFIER_SLOPES[name]) if name in RECTIFIER_SLOPES else (name, 0)


def apply_function(run: Pass, x: Value, name: str) -> Value:
    y = Value(run.buffer(*x.data.shape), x.block, x.needs_grad)
    derivative = run.buffer(*x.data.shape) if run.training and x.needs_grad else None
    run.kernels.activate(*kernel_of(name), x.data, y.data, None, derivative)
    if derivative is None:
        return y
    return run.record(y, lambda dy: pass_back(run, x, dy, derivative, True))


@dataclass(frozen=True, eq=False)
class Function(Operation, stored_as="function"):
    name: str

    def result(self, x: Spec) -> Spec:
        check_function(self.name)
        return x

    def placement(self, x: Spec) -> Placement:
        return Placement.ANY

    def is_replayable(self, x: Spec) -> bool:
        return True

    def forward(self, run: Pass, x: Value) -> Value:
        return apply_function(run, x, self.name)


def activate(tape: Tape, x: Tensor, name: str) -> Tensor:
    """Apply the function of this name."""
    return tape.apply(Function(name), x)


def _function(name: str) -> Callable[[Tape, Tensor], Tensor]:
    def function(tape: Tape, x: Tensor) -> Tensor:
        return activate(tape, x, name)

    function.__name__ = function.__qualname__ = name
    return function


relu, gelu, silu, softplus = map(_function, ("relu", "gelu", "silu", "softplus"))
sigmoid, tanh, sin, cos = map(_function, ("sigmoid", "tanh", "sin", "cos"))
exp, log, sqrt, abs = map(_function, ("exp", "log", "sqrt", "abs"))


@dataclass(frozen=True, eq=False)
class Power(Operation, stored_as="power"):
    exponent: float

    def result(self, x: Spec) -> Spec:
        return x

    def placement(self, x: Spec) -> Placement:
        return Placement.ANY

    def forward(self, run: Pass, x: Value) -> Value:
        def to_the(exponent: float) -> Array:
            return np.power(x.data, exponent, out=run.buffer(*x.data.shape))

        def backward(dy: Array) -> None:
            dy *= self.exponent
            pass_back(run, x, dy, to_the(self.exponent - 1 if self.exponent else 0), True)

        return run.record(Value(to_the(self.exponent), x.block, x.needs_grad), backward)


def power(tape: Tape, base: Any, exponent: Any) -> Tensor:
    """base ** exponent. Unless the exponent is one number, the base must be positive."""
    x = constant(tape, base)
    if isinstance(exponent, Tensor) or np.ndim(exponent):
        return exp(tape, log(tape, x) * constant(tape, exponent))
    is_number = np.asarray(exponent).dtype.kind in "buif"
    require(is_number, f"an exponent must be a tensor or numbers, not {exponent!r:.60}")
    if exponent in (2, 3):
        return x * x if exponent == 2 else x * x * x
    return sqrt(tape, x) if exponent == 0.5 else tape.apply(Power(float(exponent)), x)


OPERATORS.update({"**": power, "abs": abs})
