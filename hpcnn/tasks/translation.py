"""Translation of sentences."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np

from hpcnn.autodiff.passes import Pass
from hpcnn.config import EvaluateConfig, PredictConfig, SearchConfig
from hpcnn.data.corpus import Corpus
from hpcnn.data.rows import Dataset, Rows
from hpcnn.data.schedule import Schedule
from hpcnn.data.text.buckets import bucketed
from hpcnn.data.text.encoding import TextEncoding
from hpcnn.data.text.pairs import Pairs
from hpcnn.errors import UserError
from hpcnn.formats.model_file import Saved
from hpcnn.inference.metrics import Scores
from hpcnn.inference.translation.scoring import score_pairs
from hpcnn.inference.translation.translator import Translator
from hpcnn.models.network import Network
from hpcnn.models.recording import network_in
from hpcnn.models.rows import Forward
from hpcnn.models.sentences import SentenceProgram, target_words
from hpcnn.tasks.task import Task, Totals

if TYPE_CHECKING:
    from hpcnn.parallel.world import World


class Translation(Task):
    does, left_out = "translates text", "pairs have an empty or very long side"
    terms_name = "tokens"

    def __init__(self, network: Network, corpus: Corpus) -> None:
        super().__init__(network, corpus)
        self._program = SentenceProgram(network.graph)

    @staticmethod
    def schedule(corpus: Corpus, batch_size: int, seed: int) -> Schedule:
        return bucketed(cast(Pairs, corpus.train).by_length, batch_size, seed)

    def totals(self, run: Pass, rows: Rows, divisor: int) -> Totals:
        """The gradient is that of the mean over target words, whatever the number of sentences."""
        words = target_words(rows)
        union = run.layout.batch_union(words) if self._program.samples else None
        return Totals(run.layout.batch_total(len(words)), union)

    def loss(self, run: Pass, rows: Rows, totals: Totals) -> float:
        return self._program.loss(run, rows, *totals)

    def terms(self, rows: Rows) -> int:
        return len(target_words(rows))

    def validate(self, run: Pass, world: "World", batch_size: int) -> Scores:
        member = self.network, {p.name: p.values for p in run.parameters}
        translator = Translator(cast(TextEncoding, self.corpus.encoding), [member], "fp32")
        return self.assess(translator, self.corpus, world)[0]

    @staticmethod
    def parted(valid: Dataset, period: int) -> tuple[Dataset, Dataset]:
        pairs, places = cast(Pairs, valid), np.arange(len(valid))
        is_last = places % period == period - 1
        return pairs.select(places[~is_last]), pairs.select(places[is_last])

    @staticmethod
    def check_members(encodings: Sequence[TextEncoding], paths: Sequence[Path]) -> None:
        words = [(each.source.words, each.target.words) for each in encodings]
        for path, own in zip(paths, words, strict=True):
            if own != words[0]:
                raise UserError(f"{path} has other vocabularies than {paths[0]}")

    @staticmethod
    def open(
        saved: Saved, precision: str, combine: str, forward: Forward | None = None
    ) -> Translator:
        if combine != "mean":
            raise UserError("translators can be combined only by their mean")
        members = [(network_in(one), one.tensors) for one in saved.singles()]
        return Translator(cast(TextEncoding, saved.singles()[0].encoding), members, precision)

    @staticmethod
    def assess(model: Translator, corpus: Corpus, world: "World") -> tuple[Scores, None]:
        return score_pairs(model, cast(Pairs, corpus.valid).texts, SearchConfig(), world), None

    @staticmethod
    def predict_files(model: Translator, config: PredictConfig, world: "World") -> None:
        from hpcnn.inference.translation.files import translate_files

        translate_files(model, config, world)

    @staticmethod
    def score_files(
        models: list[Translator], config: EvaluateConfig, world: "World"
    ) -> tuple[list[Scores], dict[str, int]]:
        from hpcnn.inference.translation.files import score_files

        if config.importance or config.report:
            raise UserError("--importance and --report need a model of classes or numbers")
        return score_files(models, config, world)
