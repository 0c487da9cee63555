"""Batched beam search, over anything that gives the logits of the next word."""

from typing import NamedTuple, Protocol

import numpy as np

from hpcnn.data.text.encoding import END
from hpcnn.kernels import Array, cpu


class Stepper(Protocol):
    def step(self, sentences: Array, parents: Array, words: Array) -> tuple[Array, Array]:
        """Continue these rows of the last step by these words, equally many for each sentence.

        Returns the logits, and the place in the source that each row attended to most.
        """


class Hypothesis(NamedTuple):
    words: list[int]
    attended: list[int]


def _trace(history: list[tuple[Array, Array, Array]], row: int) -> Hypothesis:
    found = Hypothesis([], [])
    for parents, words, attended in reversed(history):
        if words[row] != END:
            found.words.append(int(words[row]))
            found.attended.append(int(attended[row]))
        row = parents[row]
    return Hypothesis(found.words[::-1], found.attended[::-1])


def search(
    model: Stepper, limits: Array, beam: int, columns: Array | None = None
) -> list[Hypothesis]:
    """Each sentence's best translation, by the mean log-probability of its words and its end.

    `columns` has the word of each logit, for each sentence. The first is always the end marker.
    """
    sentences = parents = np.arange(len(limits))
    words, ended = np.full(len(limits), END), np.zeros(len(limits), np.int64)
    scores, lengths = np.zeros(len(limits), np.float32), np.zeros(len(limits), np.int64)
    # The history keeps the rows of finished sentences, which the next step leaves out. `kept` is
    # where that step's rows are among all of them.
    history: list[tuple[Array, Array, Array]] = []
    best, kept, next_limit = [Hypothesis([], [])] * len(limits), None, limits.min(initial=0)
    while len(sentences):
        logits, attended = model.step(sentences, parents, words)
        parents, words, scores = cpu.advance_beam(logits, scores, ended, len(sentences), beam)
        if columns is not None:
            words = columns[sentences.repeat(beam), words]
        history.append((parents if kept is None else kept[parents], words, attended[parents]))
        lengths, ended, kept = (lengths + 1 - ended)[parents], (words == END).astype(np.int64), None
        done = ended.reshape(-1, beam).all(axis=1)
        if len(history) >= next_limit:
            done |= limits[sentences] <= len(history)
        if done.any():
            winners = (scores / lengths).reshape(-1, beam).argmax(axis=1)
            for place in np.flatnonzero(done):
                best[sentences[place]] = _trace(history, place * beam + winners[place])
            sentences, kept = sentences[~done], np.flatnonzero(~done.repeat(beam))
            parents, words, scores = parents[kept], words[kept], scores[kept]
            lengths, ended = lengths[kept], ended[kept]
    return best
