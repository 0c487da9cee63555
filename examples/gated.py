"""Your own network and loss:  hpcnn train --model gated.py:gated --loss gated.py:absolute ..."""

from functools import partial

from hpcnn import ops
from hpcnn.ops import Tape, Tensor


def gated(tape: Tape, x: Tensor, outputs: int, width: int = 64) -> Tensor:
    h = ops.layer_norm(tape, ops.dense(tape, x, "stem", width, "gelu"), "norm")
    h = h * ops.dense(tape, x, "gate", width, "silu") + 0.5 * h
    return ops.dense(tape, h, "head", outputs)


def absolute(tape: Tape, outputs: Tensor, targets: Tensor) -> Tensor:
    return ops.abs(tape, outputs - targets)


wide = partial(gated, width=512)
