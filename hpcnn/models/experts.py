"""A mixture of experts: a shared layer, several networks, and a gate that weighs them."""

from dataclasses import dataclass

from hpcnn import ops
from hpcnn.errors import UserError
from hpcnn.models.mlp import Mlp
from hpcnn.models.network import Stack
from hpcnn.ops import Tape, Tensor
from hpcnn.ops.mixture import mixture


@dataclass(frozen=True)
class Experts:
    layers: Mlp  # the first is shared, so that all rows train it, unless it is the only one
    count: int
    chosen: int

    def __post_init__(self) -> None:
        if self.chosen > self.count:
            raise UserError(f"--active-experts can be at most the {self.count} --experts")

    @property
    def shared(self) -> int:
        """The shared layer's width, or 0."""
        return self.layers.hidden[0] if len(self.layers.hidden) > 1 else 0

    def member(self, number: int) -> Mlp:
        own = self.layers.hidden[bool(self.shared) :]
        return Mlp(own, self.layers.activation, self.layers.dropout, f"expert{number + 1}.")

    def __call__(self, tape: Tape, x: Tensor, outputs: int) -> Tensor:
        if self.shared:
            x = ops.dense(tape, x, "shared", self.shared, self.layers.activation)
            x = ops.dropout(tape, x, self.layers.dropout)
        gate = ops.dense(tape, x, "gate", self.count)
        return mixture(
            tape, x, gate, self.chosen, lambda n, rows: self.member(n)(tape, rows, outputs)
        )


@dataclass(frozen=True)
class Mixture(Stack):
    forward: Experts

    inference_rows = 2016  # so that each expert's product is still tall

    @property
    def beyond_cannon(self) -> str:
        return "the routing of moe"

    def pass_over_nothing(self, tape: Tape) -> None:
        super().pass_over_nothing(tape)
        for parameter in tape.parameters:
            if parameter.name.startswith("expert"):
                parameter.uses *= self.forward.chosen / self.forward.count
