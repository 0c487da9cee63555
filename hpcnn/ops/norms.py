"""Layer norm and RMS norm, along the last axis."""

import math
from dataclasses import dataclass

from hpcnn.autodiff.operation import Declaration, Operation, Role, Spec, require
from hpcnn.autodiff.passes import Pass
from hpcnn.autodiff.tape import Tape, Tensor
from hpcnn.autodiff.values import Value
from hpcnn.kernels import Array
from hpcnn.system.arithmetic import ceil_div

BAND_ROWS, MOST_BANDS = 32, 256  # a band has its own sums, so that threads do not change them


@dataclass(frozen=True, eq=False)
class Norm(Operation, stored_as="norm"):
    name: str
    is_centred: bool
    epsilon: float

    def result(self, x: Spec) -> Spec:
        require(x.width and self.epsilon >= 0, f"{self.name} needs values, and an epsilon from 0")
        return x

    def parameters(self, x: Spec) -> list[Declaration]:
        gain = Declaration(f"{self.name}.gain", (1, x.width), Role.VECTOR, centre=1.0)
        return [
            gain,
            *[Declaration(f"{self.name}.shift", gain.shape, Role.VECTOR)] * self.is_centred,
        ]

    def is_replayable(self, x: Spec) -> bool:
        return True

    def forward(self, run: Pass, x: Value) -> Value:
        gain = run.parameters[f"{self.name}.gain"]
        shift = run.parameters[f"{self.name}.shift"] if self.is_centred else None
        rows = x.data.reshape(math.prod(x.data.shape[:-1]), x.data.shape[-1])
        operands = rows, gain.values, shift.values if shift else None
        out, statistics = run.buffer(*x.data.shape), run.buffer(len(rows), 2)
        run.kernels.normalise(*operands, self.epsilon, statistics, out)

        def backward(dy: Array) -> None:
            bands = min(max(ceil_div(len(rows), BAND_ROWS), 1), MOST_BANDS)
            sums, totals = run.buffer(bands, 2 * gain.size), run.buffer(2, gain.size)
            run.kernels.normalise_back(*operands, statistics, dy, sums)
            run.kernels.column_sums(sums, totals)
            for own, total in zip(filter(None, (gain, shift)), totals, strict=False):
                run.kernels.add_up(total, own.gradient, run.must_accumulate(own))
            if x.needs_grad:
                run.add_gradient(x, dy)

        return run.record(Value(out), backward)


def layer_norm(tape: Tape, x: Tensor, name: str, epsilon: float = 1e-5) -> Tensor:
    """Give the last axis a mean of 0 and a variance of 1, and then a learned gain and shift."""
    return tape.apply(Norm(name, True, float(epsilon)), x)


def rms_norm(tape: Tape, x: Tensor, name: str, epsilon: float = 1e-5) -> Tensor:
    """Give the last axis a mean square of 1, and then a learned gain."""
    return tape.apply(Norm(name, False, float(epsilon)), x)
