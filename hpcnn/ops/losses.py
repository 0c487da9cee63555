"""The usual ends of a pass. Each returns the summed loss, and starts the backward pass."""

import math
from functools import partial

import numpy as np

from hpcnn.autodiff.passes import Pass
from hpcnn.autodiff.values import Value
from hpcnn.kernels import Array


def usual_loss(
    run: Pass, outputs: Value, targets: Array, weights: Array | None, divisor: int
) -> float:
    """Softmax cross-entropy for class numbers, and mean squared error for a matrix of values.

    In training, the backward pass starts from the gradient of that sum over `divisor`.
    """
    kernel = run.kernels.softmax_loss if targets.ndim == 1 else run.kernels.squared_loss
    gradient = run.buffer(*outputs.data.shape) if run.training else None
    total = kernel(outputs.data, targets, weights, gradient, 1 / max(divisor, 1))
    if gradient is not None:
        run.add_gradient(outputs, gradient)
    return total


def soft_loss(
    run: Pass, logits: Value, probabilities: Array, temperature: float, divisor: int
) -> float:
    """The cross-entropy with a teacher's probabilities, both softened by the temperature.

    It is multiplied by the temperature's square, which keeps the size of its gradient.
    """
    gradient = run.buffer(*logits.data.shape)

    def total() -> float:
        logs = (logits.data - logits.data.max(axis=1, keepdims=True)) / temperature
        logs -= np.log(np.exp(logs).sum(axis=1, keepdims=True))
        gradient[...] = (np.exp(logs) - probabilities) * (temperature / max(divisor, 1))
        return -(temperature**2) * float((logs * probabilities).sum())

    found: float = run.do(total)
    if run.training:
        run.add_gradient(logits, gradient)
    return found


def summed_losses(run: Pass, losses: Value, weights: Array | None, scale: float) -> float:
    """For any other loss. A row's is the mean of its values, and `scale` is for the gradient."""
    rows = losses.data.reshape(len(losses.data), math.prod(losses.data.shape[1:]))
    multiply = partial(run.kernels.combine, "multiply")
    share = run.buffer(1, 1) if weights is None else run.buffer(len(rows), 1)  # of each value
    one, mean, gain = (run.constant(x) for x in (1, 1 / max(rows.shape[1], 1), scale))
    multiply(one if weights is None else weights.reshape(-1, 1), mean, share)
    if run.training:
        multiply(share, gain, gradient := run.buffer(*rows.shape))
        run.add_gradient(losses, gradient.reshape(losses.data.shape))
    multiply(rows, share, weighted := run.buffer(*rows.shape))
    return run.kernels.total(weighted)
