"""The named losses, and one's own, as graphs from a network's outputs and their targets."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from hpcnn import ops
from hpcnn.autodiff.graph import Graph
from hpcnn.autodiff.layout import Layout
from hpcnn.autodiff.operation import ROWS, Spec, require
from hpcnn.autodiff.parameters import Parameters
from hpcnn.autodiff.passes import Pass
from hpcnn.autodiff.program import Program
from hpcnn.autodiff.values import Value
from hpcnn.data.target import Classes, Target, Values
from hpcnn.errors import UserError
from hpcnn.kernels import Array, cpu
from hpcnn.ops import Tape, Tensor
from hpcnn.ops.fusion import fused
from hpcnn.ops.losses import summed_losses, usual_loss

LossFunction: TypeAlias = Callable[[Tape, Tensor, Tensor], Tensor]
"""From a tape, the outputs and the targets, to a loss for each value or each row."""

LARGEST_LOG_RATE = 30
FURTHEST_MEAN = 1e6  # in deviations. Beyond it, float32 loses the differences between labels
LEAST_RATE = 1e-5  # of the mean. It outweighs the rounding of a standardised output


def _absolute(tape: Tape, outputs: Tensor, targets: Tensor) -> Tensor:
    return abs(outputs - targets)


def _huber(tape: Tape, outputs: Tensor, targets: Tensor) -> Tensor:
    error = abs(outputs - targets)
    near = ops.minimum(tape, error, 1)
    return near * (error - 0.5 * near)


def _quantile(level: float, tape: Tape, outputs: Tensor, targets: Tensor) -> Tensor:
    excess = targets - outputs
    return 0.5 * abs(excess) + (level - 0.5) * excess


def _poisson(target: Values, tape: Tape, outputs: Tensor, targets: Tensor) -> Tensor:
    """Half the deviance, with rates and counts over their mean."""
    rate, count = (x * np.divide(target.scale, target.mean) + 1 for x in (outputs, targets))
    return rate - count + count * ops.log(tape, ops.maximum(tape, count, LEAST_RATE) / rate)


def _values(target: Target, loss: str) -> Values:
    if isinstance(target, Classes):
        raise UserError(f"--loss {loss} is for numbers, not classes: give --task regression")
    return target


def link(graph: Graph, loss: str | None, target: Target) -> Graph:
    """Under Poisson's loss a network gives the logarithm of a rate, which stays positive."""
    if loss != "poisson":
        return graph
    values, tape = _values(target, loss), Tape.continuing(graph)
    is_sound = min(values.mean) > 0 and not values.floors
    require(is_sound, "--loss poisson needs counts or rates, on a linear scale")
    rate = ops.exp(tape, ops.minimum(tape, tape.output, LARGEST_LOG_RATE))
    return tape.finish((rate + (LEAST_RATE - 1)) * np.divide(values.mean, values.scale))


def held_constant(graph: Graph, target: Target) -> Graph:
    """An output that never varies has no scale to be small against, so it is made exact."""
    if not (isinstance(target, Values) and target.constants):
        return graph
    tape, varies = Tape.continuing(graph), ~np.isin(range(target.width), target.constants)
    return tape.finish(tape.output * varies)


def _record(function: LossFunction, target: Target) -> Graph:
    spec = Spec((ROWS, target.width), "examples")
    tape = Tape(outputs=spec, targets=spec)
    graph = tape.finish(losses := function(tape, *tape.inputs.values()))
    require(losses.spec.rows, "a loss must have a value for each row")
    require(not graph.parameters, "a loss cannot have parameters: put them in the network")
    return graph


def named_loss(loss: str | None, target: Target) -> Graph | None:
    """On standardised values. None is the usual loss, which has a kernel of its own."""
    if not loss:
        return None
    (name, _, level), values = loss.partition(":"), _values(target, loss)
    functions: dict[str, LossFunction] = {
        "mae": _absolute,
        "huber": _huber,
        "poisson": partial(_poisson, values),
        "quantile": partial(_quantile, float(level or 0)),
    }
    return None if name == "mse" else _record(functions[name], target)


def own_loss(function: LossFunction, target: Target) -> Graph:
    """It sees numbers in the label's own units, or logits and one-hot rows."""
    if isinstance(target, Classes):
        return _record(function, target)

    for name, mean, scale in zip(target.names, target.mean, target.scale, strict=True):
        require(
            abs(mean) <= FURTHEST_MEAN * scale,
            f"{name} varies too little about {mean:.6g} for your own loss, which has float32: "
            "subtract an offset from it, or use a named loss",
        )

    def decoded(tape: Tape, x: Tensor) -> Tensor:
        values, is_log = x * target.scale + target.mean, target.is_log
        if not target.floors:
            return values
        return ops.exp(tape, values * is_log) * is_log + values * ~is_log

    return _record(lambda tape, *both: function(tape, *(decoded(tape, x) for x in both)), target)


class Loss:
    """Gives the sum over some rows. In training it starts the backward pass."""

    def __init__(self, graph: Graph | None) -> None:
        self._program = graph and Program(graph, fused(graph))
        self.is_replayable = not self._program or self._program.is_replayable
        self.gain = 1.0  # of the gradient

    def __call__(
        self, run: Pass, outputs: Value, y: Array, weights: Array | None = None, divisor: int = 1
    ) -> float:
        if not self._program:
            return usual_loss(run, outputs, y, weights, divisor)
        if y.ndim == 1:
            labels, y = y, run.buffer(*outputs.data.shape)
            run.do(np.equal, labels[:, None], np.arange(y.shape[1]), y)
        losses = self._program(run, outputs=outputs, targets=Value(y, None, False))
        return summed_losses(run, losses, weights, self.gain / max(divisor, 1))

    @np.errstate(all="ignore")
    def score(self, outputs: Array, y: Array) -> float:
        return self(Pass(Parameters(cpu), Layout()), Value(outputs, None, False), y)

    @np.errstate(all="ignore")
    def calibrate(self, y: Array) -> None:
        """Bring the gradient near 1, whatever the units, so that default rates and decays hold."""
        run, outputs = Pass(Parameters(cpu), Layout()), Value(np.zeros_like(y))
        run.begin(range(len(y)), len(y), 0)
        self(run, outputs, y)
        run.backward()
        if outputs.grad is None:
            raise UserError("the loss does not depend on the outputs")
        size = float(np.abs(outputs.grad, dtype=np.float64).sum() / len(y))
        self.gain /= 2.0 ** round(np.log2(size)) if 0 < size < np.inf else 1
