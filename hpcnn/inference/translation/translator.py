"""From raw sentences to their translations. It needs no MPI."""

import threading
import warnings
from collections.abc import Iterable, Sequence
from string import ascii_letters

import numpy as np

from hpcnn.autodiff.layout import Layout
from hpcnn.autodiff.passes import Pass
from hpcnn.config import SearchConfig
from hpcnn.data.text.encoding import RESERVED, UNKNOWN, TextEncoding
from hpcnn.data.text.files import MOST_WORDS
from hpcnn.data.text.pairs import Pairs, Side
from hpcnn.data.text.spelling import tidy
from hpcnn.errors import UserError
from hpcnn.inference.frozen import frozen
from hpcnn.inference.translation.beam import Hypothesis, search
from hpcnn.inference.translation.decoder import Committee, Decoder
from hpcnn.inference.translation.stages import Stages
from hpcnn.kernels import Array
from hpcnn.models.network import Network
from hpcnn.models.sentences import target_words
from hpcnn.ops.sequences import Sequences
from hpcnn.system import heartbeat

BATCH_HYPOTHESES, LOSS_SENTENCES = 240, 128
COMMON_WORDS = 200  # in every shortlist


def _word_around(piece: str, text: str) -> str:
    """Its first occurrence, with the Latin letters on both sides."""
    before, found, after = text.partition(piece)
    start, beyond = len(before.rstrip(ascii_letters)), len(after.lstrip(ascii_letters))
    return text[start : len(text) - beyond].strip() if found else ""


def _untranslated(unseen: Iterable[str], source: str, translation: str) -> list[str]:
    """What the model has never seen is passed on and not lost: an emoji, or all of "café"."""
    words = dict.fromkeys(_word_around(piece, source) for piece in dict.fromkeys(unseen))
    return [word for word in words if word not in translation]


class Translator:
    """One model, or an ensemble with the same vocabularies. Threads may share it."""

    def __init__(
        self,
        encoding: TextEncoding,
        members: Sequence[tuple[Network, dict[str, Array]]],
        precision: str,
    ) -> None:
        self.encoding, self._members, self._precision = encoding, members, precision
        self._stages = [Stages(network.graph) for network, _ in members]
        self._parameters = [frozen(*member, precision) for member in members]
        self._per_thread = threading.local()

    def __reduce__(self) -> tuple[object, ...]:
        return Translator, (self.encoding, self._members, self._precision)

    def _running(self) -> Iterable[tuple[Stages, tuple[Pass, Pass]]]:
        """Each member, with this thread's passes for its encoder and its decoder."""
        if not hasattr(self._per_thread, "passes"):
            self._per_thread.passes = [
                [Pass(p, Layout(), self._precision) for _ in range(2)] for p in self._parameters
            ]
        return zip(self._stages, self._per_thread.passes, strict=True)

    def _shortlists(self, padded: Array) -> tuple[list[Array], Array]:
        """Each sentence's candidate words, and the same as a matrix."""
        common = np.arange(min(COMMON_WORDS, len(self.encoding.target)))
        lists = [
            np.union1d(common, self.encoding.shortlists[words[words >= 0]]) for words in padded
        ]
        columns = np.zeros((len(lists), max(map(len, lists))), np.int64)
        for row, words in zip(columns, lists, strict=True):
            row[: len(words)] = words
        return lists, columns

    def search(self, source: Side, settings: SearchConfig) -> list[Hypothesis]:
        order = np.argsort(source.lengths, kind="stable")
        found: dict[int, Hypothesis] = {}
        step = max(BATCH_HYPOTHESES // settings.beam, 1)
        for batch in (order[start : start + step] for start in range(0, len(order), step)):
            heartbeat.beat()
            sequences = Sequences(source.padded(batch))
            lists, columns = (
                (None, None) if settings.full_vocabulary else self._shortlists(sequences.padded)
            )
            spells_all = bool(self.encoding.target.splitter)  # as subwords do
            decoders = [Decoder(*each, sequences, lists, spells_all) for each in self._running()]
            limits = (
                np.full(len(batch), settings.max_length)
                if settings.max_length
                else 2 * sequences.lengths + 10
            )
            model = Committee(decoders) if len(decoders) > 1 else decoders[0]
            found |= dict(
                zip(batch.tolist(), search(model, limits, settings.beam, columns), strict=True)
            )
        return [found[place] for place in range(len(order))]

    def text_of(self, hypothesis: Hypothesis, source: Sequence[str] = ()) -> str:
        """An unknown word becomes the source word that it attended to."""
        target = self.encoding.target
        words = [
            target.words[word - RESERVED] if word != UNKNOWN else "".join(source[place : place + 1])
            for word, place in zip(*hypothesis, strict=True)
        ]
        return target.join(words)

    def translate_each(
        self, lines: Sequence[str], settings: SearchConfig
    ) -> list[tuple[str, bool]]:
        """Each line's translation, and whether the line had to be cut."""
        vocabulary = self.encoding.source
        split = [vocabulary.split(tidy(line)) for line in lines]
        numbers = [vocabulary.numbers(words[: MOST_WORDS - 1]) for words in split if words]
        found = zip(self.search(Side.of(numbers), settings), numbers, strict=True)

        def translation(words: list[str]) -> str:
            hypothesis, numbers = next(found)
            text = self.text_of(hypothesis, words)
            unseen = (w for w, number in zip(words, numbers, strict=False) if number == UNKNOWN)
            return " ".join([text, *_untranslated(unseen, vocabulary.join(words), text)]).strip()

        return [(translation(words) if words else "", len(words) >= MOST_WORDS) for words in split]

    def translate(self, lines: Sequence[str], **settings: int) -> list[str]:
        """The settings are `beam`, `max_length` and `full_vocabulary`, as `hpcnn predict` has."""
        if isinstance(lines, str):
            raise UserError("translate takes a list of sentences, not one string")
        results = self.translate_each(lines, SearchConfig(**settings))  # type: ignore[arg-type]
        for number in (number for number, (_, cut) in enumerate(results, 1) if cut):
            warnings.warn(cut_warning(number), stacklevel=2)
        return [text for text, _ in results]

    predict = translate

    def loss(self, texts: Sequence[Sequence[str]]) -> tuple[float, int]:
        """With the full softmax, as a mean over the members: the sum, and the target words."""
        source, target = (
            Side.of([v.numbers(v.split(pair[side])[: MOST_WORDS - 1]) for pair in texts])
            for side, v in enumerate((self.encoding.source, self.encoding.target))
        )
        total, terms = 0.0, 0
        for start in range(0, len(texts), LOSS_SENTENCES):
            batch = Pairs(source, target).take(
                np.arange(start, min(start + LOSS_SENTENCES, len(texts)))
            )
            for stages, (run, _) in self._running():
                run.begin(range(0), 0)
                total += stages.whole.loss(run, batch) / len(self._members)
            terms += len(target_words(batch))
        return total, terms


def cut_warning(line: int) -> str:
    return f"line {line:,} is cut after {MOST_WORDS - 1} tokens: give one sentence a line"
