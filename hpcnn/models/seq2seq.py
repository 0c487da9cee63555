"""A bidirectional encoder and a decoder of LSTM or GRU cells, with Luong's attention.

Attention reads the decoder's output and does not feed its input, so each layer is one operation
over whole sentences. One table has the target's words, which the softmax shares, and the source's.
"""

import math
from dataclasses import dataclass

import numpy as np

from hpcnn import ops
from hpcnn.data.rows import Rows
from hpcnn.data.text.encoding import END, TextEncoding
from hpcnn.errors import UserError
from hpcnn.kernels import Array
from hpcnn.models.network import Network
from hpcnn.ops import Tape, Tensor
from hpcnn.ops.attention import Memory, attend
from hpcnn.ops.parameters import Parameter
from hpcnn.ops.recurrent import GATES, recurrent
from hpcnn.ops.selection import side_by_side, take_rows
from hpcnn.ops.sequences import Groups, Sequences
from hpcnn.ops.words import Candidates, look_up, sampled, word_loss

PRECOMPUTED_WORDS = 8192


@dataclass(frozen=True)
class Seq2Seq(Network):
    encoding: TextEncoding
    widths: tuple[int, ...]
    embedding: int
    cell: str
    dropout: float
    sample: int  # the words in a training softmax, or 0 for all
    precomputes: bool = False  # keeps the first layer's products for the commonest words

    def __post_init__(self) -> None:
        if not self.widths or any(width % 2 for width in self.widths):
            raise UserError("for seq2seq, --hidden is each layer's width, which must be even")

    @property
    def beyond_cannon(self) -> str:
        return "the recurrent layers of seq2seq"

    @property
    def ids_an_example(self) -> int:
        return 2

    def table(self, tape: Tape) -> Parameter:
        targets = len(self.encoding.target)
        rows, bound = targets + len(self.encoding.source), math.sqrt(3 / self.embedding)
        uses = min(self.sample or targets, targets) / rows
        return tape.parameters.whole(
            "embedding", rows, self.embedding, bound, sparse=True, uses=uses
        )

    def gates(self, tape: Tape, x: Tensor, name: str, width: int) -> Tensor:
        return ops.dense(tape, x, name, GATES[self.cell] * width)

    def word_gates(self, tape: Tape, words: Array, first_row: int, name: str, width: int) -> Tensor:
        """In inference: the gates of a first layer, which depend on the word alone."""
        table = self.table(tape)

        def of(tape: Tape, words: Array) -> Tensor:
            return self.gates(tape, look_up(tape, table, first_row + words), name, width)

        def precompute() -> Array:
            vocabulary = self.encoding.source if first_row else self.encoding.target
            common = np.arange(min(PRECOMPUTED_WORDS, len(vocabulary)))
            return of(Tape(tape.parameters, tape.layout), common).data

        if self.precomputes and len(words) and words.max() < PRECOMPUTED_WORDS:
            return take_rows(tape, Tensor(tape.parameters.derived(name, precompute)), words)
        return of(tape, words)

    def encode(self, tape: Tape, source: Sequences) -> tuple[Memory, Tensor]:
        """What attention reads, and each sentence's state at its first word."""
        first_row, mirrored = len(self.encoding.target), source.mirrored
        x = look_up(tape, self.table(tape), first_row + source.words)
        for layer, width in enumerate(self.widths, 1):
            x, halves = source.dropout(tape, x, self.dropout), []
            for name, rows in (
                (f"encoder{layer}.forward", None),
                (f"encoder{layer}.backward", mirrored),
            ):
                if layer == 1 and not tape.training:
                    words = source.words if rows is None else source.words[rows]
                    gates = self.word_gates(tape, words, first_row, name, width // 2)
                else:
                    gates = self.gates(
                        tape, x if rows is None else take_rows(tape, x, rows), name, width // 2
                    )
                halves.append(recurrent(tape, gates, name, self.cell, source))
            x = side_by_side(tape, halves[0], take_rows(tape, halves[1], mirrored))
        x = source.dropout(tape, x, self.dropout)
        keys = ops.dense(tape, x, "keys", x.width)
        values = ops.dense(tape, x, "values", self.embedding)
        return Memory(keys, values, source.groups, len(source.steps)), take_rows(
            tape, x, source.firsts
        )

    def start(self, tape: Tape, summary: Tensor, layer: int) -> Tensor:
        return ops.dense(tape, summary, f"bridge{layer}", self.widths[layer - 1], "tanh")

    def read_out(
        self, tape: Tape, h: Tensor, groups: Groups, memory: Memory
    ) -> tuple[Tensor, Array]:
        """The vector to compare with each word's, and the weights of attention."""
        mixed, weights = attend(
            tape, h, groups, memory, ops.dense(tape, h, "output", self.embedding)
        )
        return ops.activate(tape, mixed, "tanh"), weights

    def _decode(self, tape: Tape, source: Sequences, target: Sequences) -> Tensor:
        memory, summary = self.encode(tape, source)
        summary = take_rows(tape, summary, target.order)
        previous = np.append(np.full(len(target.padded), END), target.words)[target.before]
        x = look_up(tape, self.table(tape), previous)
        for layer, width in enumerate(self.widths, 1):
            name = f"decoder{layer}"
            gates = self.gates(tape, target.dropout(tape, x, self.dropout), name, width)
            x = recurrent(tape, gates, name, self.cell, target, self.start(tape, summary, layer))
        return target.dropout(tape, self.read_out(tape, x, target.groups, memory)[0], self.dropout)

    def terms(self, rows: Rows) -> int:
        return int((np.asarray(rows.y) >= 0).sum())

    def loss(self, tape: Tape, rows: Rows, divisor: int) -> float:
        """Its gradient is that of the mean over target words, whatever the number of sentences."""
        target, words = Sequences(np.asarray(rows.y)), len(self.encoding.target)
        x = self._decode(tape, Sequences(rows.x), target)
        candidates = Candidates(np.arange(words))
        if tape.training and 0 < self.sample < words:
            candidates = sampled(tape, words, self.sample, target.words)
        divisor = tape.layout.batch_total(len(target.words)) if tape.training else 1
        return word_loss(tape, x, self.table(tape), candidates, target.words, divisor)

    def pass_over_nothing(self, tape: Tape) -> None:
        nothing = Sequences(np.empty((0, 1), np.int32))
        self._decode(tape, nothing, nothing)
