"""From words to rows of the embedding table, and back through a softmax over the same rows."""

import math
from typing import NamedTuple

import numpy as np

from hpcnn.arithmetic import ceil_div
from hpcnn.kernels import Array, cpu
from hpcnn.ops.parameters import Parameter
from hpcnn.ops.tape import Tape
from hpcnn.ops.tensor import Tensor

LOGITS_AT_ONCE, LEAST_ROWS = 1 << 21, 256


def _rows(tape: Tape, table: Parameter, rows: Array) -> Array:
    tape.layout.fetch_rows(tape, table, rows)
    found = tape.buffer(len(rows), table.shape[1])
    tape.kernels.gather_rows(table.values, rows, found)
    return found


def look_up(tape: Tape, table: Parameter, words: Array) -> Tensor:
    """Rows start about 1 long, which suits the softmax. An input needs values of about 1."""
    found, gain = _rows(tape, table, words), math.sqrt(table.shape[1])
    found *= gain
    return tape.record(
        Tensor(found), lambda dy: tape.add_rows(words, np.multiply(dy, gain, out=dy))
    )


class Candidates(NamedTuple):
    """The words of a softmax, ascending, with the logarithm of how many each stands for."""

    words: Array
    log_weights: Array | None = None


def sampled(tape: Tape, vocabulary: int, sample: int, targets: Array) -> Candidates:
    """The commonest words, the batch's own, and a draw that stands for all the rest.

    Words are numbered from the commonest. A drawn word that is also a target counts once.
    """
    common, drawn = sample // 2, sample - sample // 2
    own = tape.layout.batch_union(targets[targets >= common])
    draw = common + cpu.shuffled(tape.next_key(), vocabulary - common, 0, drawn)
    rare = np.union1d(own, draw)
    weights = np.where(np.isin(rare, own), 0, math.log((vocabulary - common) / drawn))
    return Candidates(
        np.append(np.arange(common), rare), np.append(np.zeros(common), weights).astype(np.float32)
    )


def word_loss(
    tape: Tape, x: Tensor, table: Parameter, candidates: Candidates, targets: Array, divisor: int
) -> float:
    """The summed softmax loss. The logits of a few rows at a time go forward and straight back."""
    kernels, words, precision = tape.kernels, candidates.words, tape.precision
    vectors, labels = _rows(tape, table, words), np.searchsorted(words, targets).astype(np.int32)
    rows, total = len(labels), 0.0
    parts = ceil_div(rows, max(LOGITS_AT_ONCE // len(words), LEAST_ROWS))
    step = ceil_div(rows, parts) if rows else 1
    space, forward = tape.buffer(step, len(words)), kernels.Packed(vectors.T, precision)
    if tape.training:
        dx = tape.buffer(*x.data.shape)
        d_vectors = tape.zeros(*vectors.shape)
        back = kernels.Packed(vectors, precision)
        tape.add_gradient(x, dx)
        tape.add_rows(words, d_vectors)
    for part in (slice(start, start + step) for start in range(0, rows, step)):
        logits = kernels.gemm(
            x.data[part], forward, space[: len(labels[part])], False, candidates.log_weights
        )
        gradient = logits if tape.training else None
        total += kernels.softmax_loss(logits, labels[part], None, gradient, 1 / divisor)
        if tape.training:
            rounding = {"precision": precision, "a_dither": tape.dither}
            kernels.gemm(logits, back, dx[part], **rounding)
            kernels.gemm(logits.T, x.data[part], d_vectors, True, **rounding)
    return total
