"""Calibrating the chances of classes by one number, after Guo and others (2017)."""

import numpy as np

from hpcnn.kernels import Array, cpu

TEMPERATURES = 2 ** (np.arange(-8, 25) / 8)  # that divide the logits
EVIDENCE = 1.0  # in nats over all the rows, that any but 1 must gain


def losses_by_temperature(logits: Array, labels: Array) -> Array:
    """Summed over the rows, so that those of batches and ranks add up."""
    scaled = (logits * np.float32(1 / temperature) for temperature in TEMPERATURES)
    return np.array([cpu.softmax_loss(each, labels, None, None, 1) for each in scaled])


def best_temperature(losses: Array) -> tuple[float, float]:
    """With its loss. A few rows that all happen to be right must not make a model overconfident."""
    best = np.argmin(losses + EVIDENCE * (TEMPERATURES != 1))
    return float(TEMPERATURES[best]), float(losses[best])
