"""Multi-head attention, with memory that is linear in the length."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from hpcnn.autodiff.operation import ROWS, Cost, Operation, Spec, require
from hpcnn.autodiff.passes import Pass
from hpcnn.autodiff.tape import Tape, Tensor
from hpcnn.autodiff.values import Value
from hpcnn.kernels import Array
from hpcnn.ops.free import whole
from hpcnn.ops.reductions import softmax
from hpcnn.ops.sequences import Groups
from hpcnn.ops.shapes import concatenate, reshape, transpose

LONGEST_WAVE = 10_000  # of rotary positions, in tokens a radian
MASKED = -1e30
PAST = "past"  # in a pass's context: a Past for each attention, to go on from


@lru_cache(maxsize=64)
def _even_groups(count: int, length: int) -> Groups:
    return Groups(np.arange(count * length), np.arange(count + 1) * length)


@lru_cache(maxsize=16)
def _turns(places: int, width: int) -> Array:
    """[places, width]: the cosines and then the sines of a head's angles."""
    angles = np.outer(np.arange(places), LONGEST_WAVE ** -(np.arange(0, width, 2) / width))
    return np.hstack([np.cos(angles), np.sin(angles)], dtype=np.float32)


class Past:
    """The keys and values of one sequence so far, so that a pass need only have its new tokens."""

    def __init__(self, room: int, width: int) -> None:
        self._kept, self._length = np.empty((2, room, width), np.float32), 0

    def extended(self, keys: Array, values: Array) -> Array:
        self._kept[:, self._length : self._length + len(keys)] = keys, values
        self._length += len(keys)
        return self._kept[:, : self._length]


@dataclass(frozen=True, eq=False)
class Attention(Operation, stored_as="attention"):
    """It takes queries, keys and values, or one tensor that has all three side by side."""

    heads: int
    is_causal: bool
    is_rotary: bool

    def _three(self, inputs: tuple[Any, ...], width: int) -> list[Any]:
        """Of arrays or tensors."""
        if inputs[1:]:
            return list(inputs)
        return [inputs[0][..., part * width : (part + 1) * width] for part in range(3)]

    def result(self, *inputs: Spec) -> Spec:
        shapes = [x.shape for x in inputs]
        is_sound = len(inputs) in (1, 3) and all(x.rows and len(x.shape) == 3 for x in inputs)
        require(is_sound, f"attention needs shapes such as (-1, length, width), not {shapes}")
        queries, keys = inputs[0], inputs[-1]
        width, rest = divmod(queries.width, 1 if inputs[1:] else 3)
        fits = keys.width == queries.width and keys.rows == queries.rows and keys.size and not rest
        require(fits and set(inputs[1:]) <= {keys}, f"attention cannot take the shapes {shapes}")
        each = "an even width each" if self.is_rotary else "it evenly"
        require(
            self.heads > 0 and width % (self.heads << self.is_rotary) == 0,
            f"{self.heads} heads cannot share a width of {width}: they need {each}",
        )
        is_placed = self.is_causal or self.is_rotary
        require(
            not is_placed or queries.shape[1] <= keys.shape[1],
            "causal or rotary attention cannot have more queries than keys",
        )
        return queries.with_width(width)

    def cost(self, *inputs: Spec) -> Cost:
        (queries, width), keys = self.result(*inputs).each, inputs[-1].shape[1]
        rows = queries * inputs[0].rows_an_example * (1 if self.is_causal else 2)
        return Cost(values=queries * keys * self.heads + rows * keys * width / 64)

    def is_replayable(self, *inputs: Spec) -> bool:
        return True

    def spelled_out(self, *inputs: Tensor) -> Tensor:
        tape, result = inputs[0].tape, self.result(*(x.spec for x in inputs))
        width = result.width // self.heads
        queries, keys, values = (  # [rows, heads, length, width]
            transpose(tape, reshape(tape, x, (ROWS, -1, self.heads, width)), 1, 2)
            for x in self._three(inputs, result.width)
        )
        count, length = queries.shape[2], keys.shape[2]

        def rotated(x: Tensor) -> Tensor:
            cosines, sines = np.hsplit(_turns(length, width)[-x.shape[2] :], 2)
            a, b = x[..., : width // 2], x[..., width // 2 :]
            return concatenate(tape, [a * cosines - b * sines, a * sines + b * cosines])

        if self.is_rotary:
            queries, keys = rotated(queries), rotated(keys)
        scores = queries @ transpose(tape, keys) * width**-0.5
        if self.is_causal:
            scores = scores + np.triu(np.full((count, length), MASKED), length - count + 1)
        return reshape(tape, transpose(tape, softmax(tape, scores) @ values, 1, 2), result.shape)

    def _matrices(self, arrays: list[Array], width: int) -> list[Array]:
        return self._three(tuple(x.reshape(-1, x.shape[2]) for x in arrays), width)

    def forward(self, run: Pass, *inputs: Value) -> Value:
        (count, asking, width), asked = inputs[0].data.shape, inputs[-1].data.shape[1]
        width //= 1 if inputs[1:] else 3
        operands, out = (
            self._matrices([x.data for x in inputs], width),
            run.buffer(count, asking, width),
        )
        if past := run.context.get(PAST, {}).get(self):
            operands[1:] = past.extended(*operands[1:])
            asked = len(operands[1])
        turns = _turns(1 << asked.bit_length(), width // self.heads) if self.is_rotary else None
        groups = _even_groups(count, asking), _even_groups(count, asked)
        settings = operands, *groups, self.heads, self.is_causal, turns
        run.kernels.attend_heads(*settings, out.reshape(-1, width))

        def backward(dy: Array) -> None:
            gradients = [run.buffer(*x.data.shape) for x in inputs]
            run.kernels.attend_heads(
                *settings, dy.reshape(-1, width), self._matrices(gradients, width)
            )
            for x, gradient in zip(inputs, gradients, strict=True):
                if x.needs_grad:
                    run.add_gradient(x, gradient)
            run.recycle(dy)

        return run.record(Value(out, None, any(x.needs_grad for x in inputs)), backward)


def attention(
    tape: Tape,
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    heads: int = 1,
    causal: bool = False,
    rotary: bool = False,
) -> Tensor:
    """softmax(q k' / sqrt(d)) v for each head, on shapes such as (-1, length, width).

    There may be more keys than queries, which then have the last places. A causal query sees no
    later key. `rotary` turns queries and keys by their places, after Su and others (2021).
    """
    return tape.apply(Attention(whole(heads), bool(causal), bool(rotary)), queries, keys, values)
