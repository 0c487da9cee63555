"""Scoring running text, and going on with it. It needs no MPI."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from hpcnn.autodiff.layout import Layout
from hpcnn.autodiff.passes import Pass
from hpcnn.config import SamplingConfig
from hpcnn.config.options import build
from hpcnn.data.rows import Rows
from hpcnn.data.text.tokenizer import UNKNOWN, Tokenizer
from hpcnn.inference.frozen import frozen
from hpcnn.kernels import Array, cpu
from hpcnn.models.gpt import TokenProgram
from hpcnn.models.network import Network
from hpcnn.ops.attention import PAST, Attention, Past

TINY = 1e-30


class LanguageModel:
    """One model, or an ensemble with the same tokens. Threads may share it."""

    def __init__(
        self,
        encoding: Tokenizer,
        members: Sequence[tuple[Network, dict[str, Array]]],
        precision: str,
    ) -> None:
        self.encoding, self._members, self._precision = encoding, members, precision
        self._programs = [TokenProgram(network.graph, encoding) for network, _ in members]
        self._parameters = [frozen(*member, precision) for member in members]

    def __reduce__(self) -> tuple[object, ...]:
        return LanguageModel, (self.encoding, self._members, self._precision)

    def passes(self) -> list[Pass]:
        """One for each member, which a thread may use again and again."""
        return [Pass(p, Layout(), self._precision) for p in self._parameters]

    def logits(
        self, runs: list[Pass], tokens: Array, past: dict[Attention, Past] | None = None
    ) -> Array:
        """A row for each of [sequences, length] tokens. An ensemble's are of its mean chances."""
        found = []
        for run, program in zip(runs, self._programs, strict=True):
            run.begin(range(len(tokens)), len(tokens))
            run.context[PAST] = past or {}
            found.append(program(run, tokens).data)
        if not found[1:]:
            return found[0]
        for logits in found:
            cpu.softmax(logits, logits)
        return np.asarray(np.log(np.mean(found, axis=0) + np.float32(TINY)))

    def loss(self, runs: list[Pass], windows: Rows) -> float:
        """Summed over the tokens."""
        labels, weights = np.ravel(np.asarray(windows.y)), np.ravel(np.asarray(windows.weights))
        return cpu.softmax_loss(self.logits(runs, windows.x), labels, weights, None, 1)

    def _empty_past(self) -> dict[Attention, Past]:
        return {
            operation: Past(self.encoding.context, operation.result(*specs).width)
            for network, _ in self._members
            for operation, specs in network.graph
            if isinstance(operation, Attention)
        }

    def _continuation(self, tokens: list[int], settings: SamplingConfig) -> Iterator[int]:
        """Once the context is full, it starts again from the later half."""
        random, runs = np.random.default_rng(settings.seed), self.passes()
        context = self.encoding.context
        new = tokens = tokens[-context:]
        past = self._empty_past()
        while True:
            logits = self.logits(runs, np.array([new], np.int64), past)[-1].astype(np.float64)
            logits += settings.temperature * random.gumbel(size=len(logits))
            logits[UNKNOWN] = -np.inf
            yield (token := int(logits.argmax()))
            tokens, new = [*tokens, token], [token]
            if len(tokens) > context:
                new = tokens = tokens[-max(context // 2, 1) :]
                past = self._empty_past()

    def generate(self, prompt: str = "", **settings: float) -> str:
        """What follows the prompt. The settings are `max_length`, `temperature` and `seed`."""
        chosen = build(SamplingConfig, settings)
        tokens = self._continuation(self.encoding.encode(prompt or "\n").tolist(), chosen)
        return self.encoding.decode(list(islice(tokens, chosen.max_length)))
