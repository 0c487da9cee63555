"""Dot-product attention within each sentence."""

from typing import NamedTuple

from hpcnn.kernels import Array
from hpcnn.ops.sequences import Groups
from hpcnn.ops.tape import Tape
from hpcnn.ops.tensor import Tensor


class Memory(NamedTuple):
    keys: Tensor
    values: Tensor
    groups: Groups
    longest: int


def attend(
    tape: Tape, queries: Tensor, asking: Groups, memory: Memory, onto: Tensor
) -> tuple[Tensor, Array]:
    """`onto` plus what each query reads, in the place of `onto`; and the queries' weights."""
    keys, values, asked, longest = memory
    weights = tape.buffer(len(queries.data), longest)
    operands = queries.data, asking, keys.data, values.data, asked, weights
    tape.kernels.attend(*operands, onto.data)

    def backward(dy: Array) -> None:
        gradients = [tape.zeros(*x.data.shape) for x in (queries, keys, values)]
        tape.kernels.attend_back(*operands, dy, *gradients)
        for x, gradient in zip((queries, keys, values, onto), (*gradients, dy), strict=True):
            tape.add_gradient(x, gradient)

    return tape.record(Tensor(onto.data), backward), weights
