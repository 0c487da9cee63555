"""A stack of dense layers."""

from dataclasses import dataclass
from functools import cached_property

from hpcnn import ops
from hpcnn.ops import Tape, Tensor


@dataclass(frozen=True)
class Mlp:
    hidden: tuple[int, ...]
    activation: str
    dropout: float
    prefix: str = ""  # of its layers' names

    @cached_property
    def hidden_layers(self) -> list[tuple[str, int]]:
        """Each one's name and width."""
        return [(f"{self.prefix}hidden{n}", width) for n, width in enumerate(self.hidden, 1)]

    def __call__(self, tape: Tape, x: Tensor, outputs: int) -> Tensor:
        for name, width in self.hidden_layers:
            x = ops.dropout(tape, ops.dense(tape, x, name, width, self.activation), self.dropout)
        return ops.dense(tape, x, self.prefix + "output", outputs)
