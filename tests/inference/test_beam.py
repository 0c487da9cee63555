from itertools import product

import numpy as np
import pytest
from scipy.special import log_softmax

from hpcnn.inference.translation.beam import search


class Table:
    """The logits are a random function of the sentence and of all its words so far."""

    def __init__(self, end=0.0, words=4):
        self.end, self.words, self.prefixes = end, words, None

    def logits(self, sentence, prefix):
        logits = 2 * np.random.default_rng([sentence, *prefix]).standard_normal(
            self.words, np.float32
        )
        logits[0] += self.end
        return logits

    def step(self, sentences, parents, words):
        before = self.prefixes or [()] * len(parents)
        self.prefixes = [(*before[p], int(w)) for p, w in zip(parents, words, strict=True)]
        rows = zip(sentences.repeat(len(words) // len(sentences)), self.prefixes, strict=True)
        return np.stack([self.logits(*row) for row in rows]), np.zeros(len(words), int)


def test_a_model_that_never_ends_stops_at_the_limit(path):
    assert [len(h.words) for h in search(Table(-1e9, 21), np.array([20, 3]), 4)] == [20, 3]


def test_a_beam_of_one_is_greedy(path):
    model = Table(words=19)
    for sentence, found in enumerate(search(model, np.full(20, 9), 1)):
        prefix = [0]
        while len(prefix) <= 9 and (word := model.logits(sentence, prefix).argmax()):
            prefix.append(word)
        assert found.words == prefix[1:]


def test_a_wide_beam_finds_the_best_mean_and_nothing_grows_past_the_end(path):
    model = Table()

    def mean(sentence, words):
        logs = (
            log_softmax(model.logits(sentence, [0, *words[:n]]))[w] for n, w in enumerate(words)
        )
        return sum(logs) / len(words)

    ways = [[*w, 0][:3] for length in range(4) for w in product([1, 2, 3], repeat=length)]
    for sentence, found in enumerate(search(model, np.full(12, 3), 64)):
        assert mean(sentence, [*found.words, 0][:3]) == pytest.approx(
            max(mean(sentence, w) for w in ways)
        )
