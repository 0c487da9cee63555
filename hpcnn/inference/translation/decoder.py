"""One model's part in a search: a batch's encoded sources, and the states of its hypotheses."""

import numpy as np

from hpcnn.data.text.encoding import UNKNOWN
from hpcnn.kernels import Array, cpu
from hpcnn.models.seq2seq import Seq2Seq
from hpcnn.ops import Tape, Tensor, recurrent
from hpcnn.ops.sequences import Groups, Sequences

IMPOSSIBLE = -1e30


class Decoder:
    """A sentence's result never depends on the others in its batch."""

    def __init__(
        self,
        network: Seq2Seq,
        tapes: tuple[Tape, Tape],
        source: Sequences,
        shortlists: list[Array] | None,
    ) -> None:
        self._network, (encoding_tape, self._tape) = network, tapes
        encoding_tape.begin(range(0), 0)
        self._memory, summary = network.encode(encoding_tape, source)
        starts = (
            network.start(encoding_tape, summary, n + 1).data for n in range(len(network.widths))
        )
        self._states = [(h, np.zeros_like(h)) for h in starts]
        self._sentences, self._source = len(source.padded), source
        table = network.table(self._tape).values
        precision = self._tape.precision
        words = len(network.encoding.target)
        if shortlists is None:
            whole = self._tape.parameters.derived(
                "softmax", lambda: cpu.Packed(table[:words].T, precision)
            )
            self._outputs, self._width = [whole], words
        else:
            self._outputs = [cpu.Packed(table[own].T, precision) for own in shortlists]
            self._width = max(map(len, shortlists))
        self._is_shared, self._asking = shortlists is None, Groups(np.arange(0), np.arange(1))

    def _regroup(self, sentences: Array, rows: int) -> None:
        if (len(self._asking.rows), len(self._asking.starts)) == (rows, len(sentences) + 1):
            return
        self._asking = Groups(np.arange(rows), np.arange(0, rows + 1, rows // len(sentences)))
        if len(sentences) < self._sentences:
            lengths, going = self._source.lengths, np.isin(np.arange(self._sentences), sentences)
            asked = (
                self._source.groups.rows[going.repeat(lengths)],
                np.append(0, lengths[going].cumsum()),
            )
            self._memory = self._memory._replace(groups=Groups(*asked))

    def _logits(self, x: Array, sentences: Array) -> Array:
        logits, each = self._tape.buffer(len(x), self._width), len(x) // len(sentences)
        if self._is_shared:
            return cpu.gemm(x, self._outputs[0], logits)
        logits.fill(IMPOSSIBLE)
        for place, sentence in enumerate(sentences.tolist()):
            rows, weights = slice(place * each, (place + 1) * each), self._outputs[sentence]
            cpu.gemm(x[rows], weights, logits[rows, : weights.shape[1]])
        return logits

    def step(self, sentences: Array, parents: Array, words: Array) -> tuple[Array, Array]:
        network, tape = self._network, self._tape
        tape.begin(range(0), 0)
        self._regroup(sentences, len(words))
        self._states = [(h.take(parents, 0), c.take(parents, 0)) for h, c in self._states]
        x = None
        for layer, (h, c) in enumerate(self._states, 1):
            name, width = f"decoder{layer}", h.shape[1]
            gates = (
                network.gates(tape, x, name, width)
                if x
                else network.word_gates(tape, words, 0, name, width)
            )
            recurrent.step(tape, name, gates.data, h, c)
            x = Tensor(h)
        assert x
        vectors, weights = network.read_out(tape, x, self._asking, self._memory)
        logits = self._logits(vectors.data, sentences)
        if network.encoding.target.splitter:  # subwords can spell anything
            logits[:, UNKNOWN] = IMPOSSIBLE
        return logits, weights.argmax(axis=1)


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
        shares = (powers / powers.cumsum(axis=2)[..., -1:]).mean(axis=0)
        return np.log(shares, out=np.full_like(shares, IMPOSSIBLE), where=shares > 0), attended[0]
