"""From words to rows of the embedding table, and back through a softmax over the same rows."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hpcnn.autodiff.operation import (
    ROWS,
    Cost,
    Declaration,
    Operation,
    Product,
    Role,
    Spec,
    require,
)
from hpcnn.autodiff.parameters import Parameter
from hpcnn.autodiff.passes import Pass
from hpcnn.autodiff.values import Value
from hpcnn.kernels import Array, cpu
from hpcnn.ops.embeddings import rows_of
from hpcnn.ops.sequences import SIDES, TARGET
from hpcnn.system.arithmetic import ceil_div

LOGITS_AT_ONCE, LEAST_ROWS = 1 << 21, 256


@dataclass(frozen=True, eq=False)
class LookUp(Operation, stored_as="look_up"):
    """A row of a table for each token of the source, or for the one before each of the target's."""

    name: str
    count: int
    width: int
    side: str
    first_row: int
    is_reversed: bool = False

    beyond_cannon = "the recurrent layers of seq2seq"

    def result(self) -> Spec:
        is_sound = self.side in SIDES and self.width > 0 and 0 <= self.first_row < self.count
        require(is_sound, f"cannot look up the words of the {self.side} in {self.name}")
        return Spec((ROWS, self.width), self.side)

    def parameters(self) -> list[Declaration]:
        shape = self.count, self.width
        return [Declaration(self.name, shape, Role.TABLE, math.sqrt(3 / self.width))]

    def cost(self) -> Cost:
        return Cost(ids=1)

    def words(self, run: Pass) -> Array:
        sequences = run.context[self.side]
        words: Array = sequences.previous_words if self.side == TARGET else sequences.words
        return words[sequences.mirrored] if self.is_reversed else words

    def vectors(self, run: Pass, words: Array) -> Value:
        """Rows start about 1 long, which suits the softmax. An input needs values of about 1."""
        table, rows, gain = run.parameters[self.name], self.first_row + words, math.sqrt(self.width)
        found = rows_of(run, table, rows)
        found *= gain
        return run.record(
            Value(found), lambda dy: run.add_rows(table, rows, np.multiply(dy, gain, out=dy))
        )

    def forward(self, run: Pass) -> Value:
        return self.vectors(run, self.words(run))


@dataclass(frozen=True, eq=False)
class TiedSoftmax(Operation, stored_as="tied_softmax"):
    """Says that its input is compared with the first rows of a table, one for each word.

    The logits would be too many to hold, so the loss and the search take them in parts.
    """

    name: str
    words: int
    sample: int  # the words in a training softmax, or 0 for all

    def result(self, x: Spec) -> Spec:
        require(x.rows == TARGET and self.words > 0 <= self.sample, "a softmax needs a target")
        return x

    def cost(self, x: Spec) -> Cost:
        words = min(self.sample or self.words, self.words)
        return Cost((Product(words, x.width, x.rows_an_example),), shared_ids=words)

    def forward(self, run: Pass, x: Value) -> Value:
        return x


class Candidates(NamedTuple):
    """The words of a softmax, ascending, with the logarithm of how many each stands for."""

    words: Array
    log_weights: Array | None = None


def sampled(run: Pass, vocabulary: int, sample: int, targets: Array) -> Candidates:
    """The commonest words, the batch's own, and a draw that stands for all the rest.

    Words are numbered from the commonest. `targets` are those of the whole batch, and a drawn word
    that is also one of them counts once.
    """
    common, drawn = sample // 2, sample - sample // 2
    own = targets[targets >= common]
    draw = common + cpu.shuffled(run.next_key(), vocabulary - common, 0, drawn)
    rare = np.union1d(own, draw)
    weights = np.where(np.isin(rare, own), 0, math.log((vocabulary - common) / drawn))
    return Candidates(
        np.append(np.arange(common), rare), np.append(np.zeros(common), weights).astype(np.float32)
    )


def word_loss(
    run: Pass, x: Value, table: Parameter, candidates: Candidates, targets: Array, divisor: int
) -> float:
    """The summed softmax loss. The logits of a few rows at a time go forward and straight back."""
    kernels, words, precision = run.kernels, candidates.words, run.precision
    vectors, labels = rows_of(run, table, words), np.searchsorted(words, targets).astype(np.int32)
    rows, total = len(labels), 0.0
    parts = ceil_div(rows, max(LOGITS_AT_ONCE // len(words), LEAST_ROWS))
    step = ceil_div(rows, parts) if rows else 1
    space, forward = run.buffer(step, len(words)), kernels.pack(vectors.T, precision)
    if run.training:
        dx = run.buffer(*x.data.shape)
        d_vectors = run.zeros(*vectors.shape)
        back = kernels.pack(vectors, precision)
    for part in (slice(start, start + step) for start in range(0, rows, step)):
        logits = kernels.gemm(
            x.data[part], forward, space[: len(labels[part])], False, candidates.log_weights
        )
        gradient = logits if run.training else None
        total += kernels.softmax_loss(logits, labels[part], None, gradient, 1 / divisor)
        if run.training:
            kernels.gemm(logits, back, dx[part], precision=precision, a_dither=run.dither)
            kernels.gemm(
                logits.T, x.data[part], d_vectors, True, precision=precision, a_dither=run.dither
            )
    if run.training:
        run.add_gradient(x, dx)
        run.add_rows(table, words, d_vectors)
    return total
