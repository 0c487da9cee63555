"""One model's part in a search: a batch's encoded sources, and the states of its hypotheses."""

from typing import Any

import numpy as np

from hpcnn.autodiff.passes import Pass
from hpcnn.data.text.encoding import UNKNOWN
from hpcnn.inference.translation.stages import Stages
from hpcnn.kernels import Array, cpu
from hpcnn.ops.luong import ATTENTION
from hpcnn.ops.sequences import SOURCE, TARGET, Groups, Sequences

IMPOSSIBLE = -1e30


class Hypotheses:
    """Stands in for the target's Sequences: one step of each, equally many for each sentence."""

    def __init__(self, source: Sequences) -> None:
        self._source, self._asked = source, source.groups
        self.groups = Groups(np.arange(0), np.arange(1))
        self._states: dict[str, tuple[Array, Array]] = {}

    def advance(self, sentences: Array, parents: Array, words: Array) -> None:
        self.count, self.previous_words, self.steps = len(words), words, [slice(0, len(words))]
        for layer, (h, c) in self._states.items():
            self._states[layer] = h.take(parents, 0), c.take(parents, 0)
        if (len(self.groups.rows), len(self.groups.starts)) != (self.count, len(sentences) + 1):
            self._regroup(sentences)

    def _regroup(self, sentences: Array) -> None:
        rows, source = self.count, self._source
        self.groups = Groups(np.arange(rows), np.arange(0, rows + 1, rows // len(sentences)))
        if len(sentences) < source.count:
            lengths, going = source.lengths, np.isin(np.arange(source.count), sentences)
            starts = np.append(0, lengths[going].cumsum())
            self._asked = Groups(source.groups.rows[going.repeat(lengths)], starts)

    def groups_in(self, source: Sequences) -> Groups:
        return self._asked

    def first_state(self, layer: str, start: Array | None) -> tuple[Array | int, Array | int]:
        return self._states.get(layer) or (0 if start is None else start, 0)

    def keep_state(self, layer: str, h: Array, c: Array) -> None:
        self._states[layer] = h, c


class Decoder:
    """A sentence's result never depends on the others in its batch."""

    def __init__(
        self,
        stages: Stages,
        passes: tuple[Pass, Pass],
        source: Sequences,
        shortlists: list[Array] | None,
        spells_all: bool,
    ) -> None:
        self._stages, (encoding, self._run), self._spells_all = stages, passes, spells_all
        self._context: dict[str, Any] = {SOURCE: source, TARGET: Hypotheses(source)}
        self._values = stages.encoder.start()
        encoding.begin(range(0), 0)
        encoding.context = self._context
        stages.encoder.advance(encoding, self._values)
        softmax, parameters, precision = (
            stages.whole.softmax,
            encoding.parameters,
            encoding.precision,
        )
        table = parameters[softmax.name].values
        if shortlists is None:
            whole = parameters.derived(
                "softmax", lambda: cpu.pack(table[: softmax.words].T, precision)
            )
            self._outputs, self._width = [whole], softmax.words
        else:
            self._outputs = [cpu.pack(table[own].T, precision) for own in shortlists]
            self._width = max(map(len, shortlists))
        self._is_shared = shortlists is None

    def _logits(self, x: Array, sentences: Array) -> Array:
        logits, each = self._run.buffer(len(x), self._width), len(x) // len(sentences)
        if self._is_shared:
            return cpu.gemm(x, self._outputs[0], logits)
        logits.fill(IMPOSSIBLE)
        for place, sentence in enumerate(sentences.tolist()):
            rows, weights = slice(place * each, (place + 1) * each), self._outputs[sentence]
            cpu.gemm(x[rows], weights, logits[rows, : weights.shape[1]])
        return logits

    def step(self, sentences: Array, parents: Array, words: Array) -> tuple[Array, Array]:
        run, decoder = self._run, self._stages.decoder
        run.begin(range(0), 0)
        run.context = self._context
        run.context[TARGET].advance(sentences, parents, words)
        decoder.advance(run, self._values)
        logits = self._logits(self._values[decoder.graph.output].data, sentences)
        if self._spells_all:
            logits[:, UNKNOWN] = IMPOSSIBLE
        return logits, run.context[ATTENTION].argmax(axis=1)


class Committee:
    """The mean of several models' probabilities."""

    def __init__(self, members: list[Decoder]) -> None:
        self._members = members

    def step(self, sentences: Array, parents: Array, words: Array) -> tuple[Array, Array]:
        logits, attended = zip(
            *(m.step(sentences, parents, words) for m in self._members), strict=True
        )
        # A running sum gives the same result however much padding follows a shortlist.
        powers = np.exp(np.stack(logits) - np.max(logits, axis=2, keepdims=True))
        mean = (powers / powers.cumsum(axis=2)[..., -1:]).mean(axis=0)
        return np.log(mean, out=np.full_like(mean, IMPOSSIBLE), where=mean > 0), attended[0]
