"""Periodic embeddings of numbers, after Gorishniy, Rubachev and Babenko (2022)."""

import math
from dataclasses import dataclass

from hpcnn.autodiff.operation import ROWS, Cost, Declaration, Operation, Role, Spec, require
from hpcnn.autodiff.passes import Pass
from hpcnn.autodiff.tape import Tensor
from hpcnn.autodiff.values import Value
from hpcnn.kernels import Array
from hpcnn.ops import functions, reductions
from hpcnn.ops.free import parameter
from hpcnn.ops.shapes import concatenate, reshape

WAVES, MIXES = 16, 3  # as the kernel has them


@dataclass(frozen=True, eq=False)
class PeriodicEmbedding(Operation, stored_as="periodic_embedding"):
    """Each of the first `count` inputs becomes a few mixes of its own sine waves, and then itself.

    So a network can bend sharply along one column, as a tree does. It passes no gradient back.
    """

    name: str
    count: int
    frequency: float  # the highest at first, in turns

    def result(self, x: Spec) -> Spec:
        is_sound = x.rows and len(x.shape) == 2 and 0 < self.count <= x.width
        require(is_sound, f"{self.name} cannot embed {self.count} columns of {x.shape}")
        return x.with_width(self.count * (MIXES + 1))

    def parameters(self, x: Spec) -> list[Declaration]:
        waves = self.count * WAVES
        return [
            Declaration(f"{self.name}.frequencies", (1, waves), Role.VECTOR, self.frequency),
            Declaration(f"{self.name}.phases", (1, waves), Role.VECTOR, 0.5),
            Declaration(f"{self.name}.mixes", (1, MIXES * waves), Role.VECTOR, WAVES**-0.5),
        ]

    def cost(self, x: Spec) -> Cost:
        return Cost(values=self.count * WAVES * x.rows_an_example)

    def is_replayable(self, x: Spec) -> bool:
        return True

    def spelled_out(self, x: Tensor) -> Tensor:
        tape, count = x.tape, self.count
        frequencies, phases, mixes = (
            reshape(tape, parameter(tape, own.name, own.shape[1]), (count, -1, WAVES))
            for own in self.parameters(x.spec)
        )
        numbers = x[:, :count, None]
        waves = functions.sin(tape, (numbers[..., None] * frequencies + phases) * math.tau)
        mixed = reductions.sum(tape, waves * mixes, -1)
        return reshape(tape, concatenate(tape, [mixed, numbers]), (ROWS, -1))

    def forward(self, run: Pass, x: Value) -> Value:
        own = [run.parameters[f"{self.name}.{part}"] for part in ("frequencies", "phases", "mixes")]
        weights, out = [p.values for p in own], run.buffer(len(x.data), self.count * (MIXES + 1))
        run.kernels.embed_periodic(x.data, weights, out)

        def backward(dy: Array) -> None:
            terms = [run.buffer(*p.shape) for p in own]
            run.kernels.embed_periodic_back(x.data, weights, dy, terms)
            for p, term in zip(own, terms, strict=True):
                run.kernels.add_up(term, p.gradient, run.must_accumulate(p))

        return run.record(Value(out), backward)
