"""A gate's weighted sum of experts, in which an expert sees only the rows that chose it."""

import math
from collections.abc import Callable

import numpy as np

from hpcnn.kernels import Array
from hpcnn.ops.selection import take_rows
from hpcnn.ops.tape import Tape
from hpcnn.ops.tensor import Block, Tensor

BALANCE = 0.05


def gate_gain(inputs: int) -> float:
    """Adam moves all of a gate's weights at once, which would saturate it and idle experts."""
    return 1 / math.sqrt(max(inputs, 1))


def _rows_for(tape: Tape, x: Tensor, rows: Array) -> Tensor:
    if len(rows) == len(x.data):
        return x
    part = take_rows(tape, x, rows)
    part.block = Block(rows + tape.rows.start, range(x.width), x.width)  # for dropout's masks
    return part


def mixture(
    tape: Tape, x: Tensor, gate: Tensor, chosen: int, expert: Callable[[int, Tensor], Tensor]
) -> Tensor:
    """Each row takes its `chosen` likeliest experts, weighted by their softmax over all of them.

    Unless it takes all, the backward pass adds the balancing loss of Fedus, Zoph and Shazeer's
    "Switch Transformers": the sum over experts of their share of the rows times their mean weight.
    """
    count, experts = gate.data.shape
    gain = gate_gain(x.width)
    weights = tape.buffer(count, experts)
    tape.kernels.softmax(gate.data * gain, weights)
    picks = np.zeros(weights.shape, bool)
    picks[np.arange(count)[:, None], (-weights).argsort(kind="stable")[:, :chosen]] = True
    # Dropout's keys are dealt out in turn, and parameters are declared on no rows.
    asked = (
        range(experts) if tape.training or not count else np.flatnonzero(picks.any(axis=0)).tolist()
    )
    groups = {number: picks[:, number].nonzero()[0] for number in asked}
    results = {number: expert(number, _rows_for(tape, x, rows)) for number, rows in groups.items()}
    y = Tensor(tape.zeros(count, results[asked[0]].width))
    for number, rows in groups.items():
        y.data[rows] += weights[rows, number, None] * results[number].data
    loads = picks.sum(axis=0) / chosen if chosen < experts else weights.sum(axis=0)
    tape.counted["expert_shares"] = tape.counted.get("expert_shares", 0) + loads

    def backward(dy: Array) -> None:
        slopes = tape.zeros(count, experts)
        if chosen < experts:
            slopes += (
                BALANCE * experts / max(tape.divisor, 1) * tape.layout.batch_means(loads, count)
            )
        for number, rows in groups.items():
            part, result = dy[rows], results[number]
            slopes[rows, number] += np.einsum("ij,ij->i", part, result.data)
            tape.add_gradient(result, part * weights[rows, number, None])
        slopes -= np.einsum("ij,ij->i", slopes, weights)[:, None]
        tape.add_gradient(gate, gain * weights * slopes)

    return tape.record(y, backward)
