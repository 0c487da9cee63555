"""The end of a forward pass."""

from typing import Any

import numpy as np

from hpcnn.kernels import Array, Kernels
from hpcnn.ops.tape import Tape
from hpcnn.ops.tensor import Tensor


def loss_kernel(kernels: Kernels, targets: Array) -> Any:
    return kernels.softmax_loss if targets.ndim == 1 else kernels.squared_loss


def loss(
    tape: Tape, outputs: Tensor, targets: Array, weights: Array | None = None, divisor: int = 1
) -> float:
    """The summed loss of this rank's rows: softmax for class numbers, L2 for a matrix of values.

    In training, the backward pass starts from the gradient of that sum over `divisor`.
    """
    outputs = tape.layout.whole_rows(tape, outputs)
    kernel = loss_kernel(tape.kernels, targets)
    gradient = tape.buffer(*outputs.data.shape) if tape.training else None
    total: float = kernel(outputs.data, targets, weights, gradient, 1 / max(divisor, 1))
    if gradient is not None:
        tape.add_gradient(outputs, gradient)
    return total


def soft_loss(tape: Tape, logits: Tensor, shares: Array, temperature: float, divisor: int) -> float:
    """The cross-entropy with a teacher's shares, with both sides softened by the temperature.

    It is multiplied by the temperature's square, which keeps the size of its gradient.
    """
    logs = (logits.data - logits.data.max(axis=1, keepdims=True)) / temperature
    logs -= np.log(np.exp(logs).sum(axis=1, keepdims=True))
    if tape.training:
        tape.add_gradient(logits, (np.exp(logs) - shares) * (temperature / max(divisor, 1)))
    return -(temperature**2) * float((logs * shares).sum())
