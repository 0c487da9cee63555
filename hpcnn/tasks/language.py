"""Predicting each next token of running text."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np

from hpcnn.autodiff.passes import Pass
from hpcnn.config import EvaluateConfig, PredictConfig
from hpcnn.data.corpus import Corpus
from hpcnn.data.folders import expand
from hpcnn.data.rows import Dataset, Rows
from hpcnn.data.schedule import Schedule
from hpcnn.data.text.running import text_of
from hpcnn.data.text.tokenizer import Tokenizer
from hpcnn.data.text.windows import Windows, window_schedule
from hpcnn.errors import UserError
from hpcnn.formats.model_file import Saved
from hpcnn.inference.language_model import LanguageModel
from hpcnn.inference.metrics import Scores
from hpcnn.models.gpt import TokenProgram
from hpcnn.models.network import Network
from hpcnn.models.recording import network_in
from hpcnn.models.rows import Forward
from hpcnn.ops.losses import usual_loss
from hpcnn.system import heartbeat
from hpcnn.system.arithmetic import as_slice
from hpcnn.tasks.task import Task, Totals

if TYPE_CHECKING:
    from hpcnn.parallel.world import World

SCORED_AT_ONCE = 1024  # tokens, by each rank
LARGEST_LOSS = 700  # whose perplexity is finite


LossOf = Callable[[Rows, range, int], float]
"""From this rank's windows of a batch, their places and its size, to their summed loss."""


def _loss_by(model: LanguageModel) -> LossOf:
    runs = model.passes()
    return lambda windows, places, size: model.loss(runs, windows)


def _scores(texts: Iterable[Windows], loss_of: LossOf, world: "World") -> tuple[Scores, int]:
    """With the number of tokens. Windows do not overlap, so their first tokens see little."""
    total, count = 0.0, 0
    for text in texts:
        starts = np.arange(0, len(text), text.context)
        step = max(SCORED_AT_ONCE // text.context, 1) * world.size
        for batch in (starts[first : first + step] for first in range(0, len(starts), step)):
            heartbeat.beat()
            places = world.share(len(batch))
            total += loss_of(text.take(batch[as_slice(places)]), places, len(batch))
        count += len(text)
    if not count:
        return {}, 0
    loss = world.sum(total) / count
    return {"loss": loss, "perplexity": float(np.exp(min(loss, LARGEST_LOSS)))}, count


def _in_parts(paths: list[Path], tokenizer: Tokenizer) -> Iterator[Windows]:
    """The same windows as of the whole text, of which little is ever in memory."""
    tokens, context = np.empty(0, np.int32), tokenizer.context
    for passage in text_of(paths):
        tokens = np.append(tokens, tokenizer.encode(passage))
        if whole := max(len(tokens) - 1, 0) // context * context:
            yield Windows(tokens[: whole + 1], context)
            tokens = tokens[whole:]
    yield Windows(tokens, context)


class Language(Task):
    does, left_out = "continues text", "tokens"
    terms_name = rows_name = "tokens"

    def __init__(self, network: Network, corpus: Corpus) -> None:
        super().__init__(network, corpus)
        self._tokenizer = cast(Tokenizer, corpus.encoding)
        self._logits = TokenProgram(network.graph, self._tokenizer)
        self.is_replayable = self._logits.is_replayable

    @staticmethod
    def schedule(corpus: Corpus, batch_size: int, seed: int) -> Schedule:
        return window_schedule(cast(Windows, corpus.train), batch_size, seed)

    def totals(self, run: Pass, rows: Rows, divisor: int) -> Totals:
        return Totals(divisor * self._tokenizer.context)

    def loss(self, run: Pass, rows: Rows, totals: Totals) -> float:
        labels, weights = np.ravel(np.asarray(rows.y)), np.ravel(np.asarray(rows.weights))
        return usual_loss(run, self._logits(run, rows.x), labels, weights, totals.divisor)

    def terms(self, rows: Rows) -> int:
        return rows.x.size

    def validate(self, run: Pass, world: "World", batch_size: int) -> Scores:
        def loss_of(rows: Rows, places: range, size: int) -> float:
            run.begin(places, size)
            return self.loss(run, rows, Totals(1))

        return _scores([cast(Windows, self.corpus.valid)], loss_of, world)[0]

    @staticmethod
    def parted(valid: Dataset, period: int) -> tuple[Dataset, Dataset]:
        """Text must stay in order, so those last ones are its end."""
        text = cast(Windows, valid)
        edge = len(text) - len(text) // period
        return Windows(text.tokens[: edge + 1], text.context), Windows(
            text.tokens[edge:], text.context
        )

    @staticmethod
    def check_members(encodings: Sequence[Tokenizer], paths: Sequence[Path]) -> None:
        for path, own in zip(paths, encodings, strict=True):
            if own != encodings[0]:
                raise UserError(f"{path} has other tokens, or another context, than {paths[0]}")

    @staticmethod
    def open(
        saved: Saved, precision: str, combine: str, forward: Forward | None = None
    ) -> LanguageModel:
        if combine != "mean":
            raise UserError("language models can be combined only by their mean")
        members = [(network_in(one), one.tensors) for one in saved.singles()]
        return LanguageModel(cast(Tokenizer, saved.singles()[0].encoding), members, precision)

    @staticmethod
    def assess(model: LanguageModel, corpus: Corpus, world: "World") -> tuple[Scores, None]:
        return _scores([cast(Windows, corpus.valid)], _loss_by(model), world)[0], None

    @staticmethod
    def predict_files(model: LanguageModel, config: PredictConfig, world: "World") -> None:
        raise UserError("this model continues text: use hpcnn generate")

    @staticmethod
    def score_files(
        models: list[LanguageModel], config: EvaluateConfig, world: "World"
    ) -> tuple[list[Scores], dict[str, int]]:
        if config.importance or config.report:
            raise UserError("--importance and --report need a model of classes or numbers")
        paths = world.on_root(lambda: expand(config.file))
        found = [
            _scores(_in_parts(paths, model.encoding), _loss_by(model), world) for model in models
        ]
        if not (count := found[0][1]):
            raise UserError("the data has no text")
        return [scores for scores, _ in found], {"tokens": count}
