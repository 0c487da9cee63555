"""A stack of dense layers."""

from dataclasses import dataclass

from hpcnn import ops
from hpcnn.ops import Tape, Tensor


@dataclass(frozen=True)
class Mlp:
    hidden: tuple[int, ...]
    activation: str
    dropout: float
    prefix: str = ""  # of its layers' names

    def __call__(self, tape: Tape, x: Tensor, outputs: int) -> Tensor:
        for number, width in enumerate(self.hidden, 1):
            x = ops.dense(tape, x, f"{self.prefix}hidden{number}", width, self.activation)
            x = ops.dropout(tape, x, self.dropout)
        return ops.dense(tape, x, f"{self.prefix}output", outputs)
