"""The loss of a network that gives a vector for each word of a translation."""

import numpy as np

from hpcnn.autodiff.graph import Graph
from hpcnn.autodiff.passes import Pass
from hpcnn.autodiff.program import Program
from hpcnn.data.rows import Rows
from hpcnn.errors import UserError
from hpcnn.kernels import Array
from hpcnn.ops.sequences import SOURCE, TARGET, Sequences
from hpcnn.ops.words import Candidates, TiedSoftmax, sampled, word_loss


def target_words(pairs: Rows) -> Array:
    padded = np.asarray(pairs.y)
    return np.asarray(padded[padded >= 0], np.int64)


class SentenceProgram:
    def __init__(self, graph: Graph) -> None:
        if not isinstance(softmax := graph.nodes[-1].operation, TiedSoftmax):
            raise UserError("the model's graph does not end in a softmax over words")
        self._program, self.softmax = Program(graph), softmax

    @property
    def samples(self) -> bool:
        return 0 < self.softmax.sample < self.softmax.words

    def loss(self, run: Pass, pairs: Rows, divisor: int = 1, words: Array | None = None) -> float:
        """Summed over the target words. Given those of the whole batch, the softmax is sampled."""
        softmax, target = self.softmax, Sequences(np.asarray(pairs.y))
        run.context |= {SOURCE: Sequences(pairs.x), TARGET: target}
        x, candidates = self._program(run), Candidates(np.arange(softmax.words))
        if words is not None:
            candidates = sampled(run, softmax.words, softmax.sample, words)
        return word_loss(run, x, run.parameters[softmax.name], candidates, target.words, divisor)
