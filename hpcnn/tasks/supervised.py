"""Classification and regression."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from hpcnn.autodiff.passes import Pass
from hpcnn.config import EvaluateConfig, PredictConfig, TrainConfig
from hpcnn.data.corpus import Corpus
from hpcnn.data.encoding import Encoding
from hpcnn.data.future import with_future
from hpcnn.data.joint import check_alike
from hpcnn.data.rows import Dataset, Rows, Selection
from hpcnn.data.scaling import Z_LIMIT
from hpcnn.data.schedule import Schedule
from hpcnn.data.target import Classes, Target, Values
from hpcnn.errors import UserError
from hpcnn.formats.calibration import Calibration
from hpcnn.formats.model_file import Saved
from hpcnn.inference.group import Group
from hpcnn.inference.intervals import ErrorSample
from hpcnn.inference.loading import model_of
from hpcnn.inference.metrics import Scores, Tally
from hpcnn.inference.model import Model
from hpcnn.inference.temperature import TEMPERATURES, best_temperature, losses_by_temperature
from hpcnn.kernels import Array
from hpcnn.models.losses import Loss
from hpcnn.models.network import Network
from hpcnn.models.rows import Forward, RowProgram
from hpcnn.ops.losses import soft_loss
from hpcnn.system import heartbeat
from hpcnn.tasks.task import Task, Totals

if TYPE_CHECKING:
    from hpcnn.parallel.world import World

SCORED_AT_ONCE, SAMPLE_ROWS = 2048, 1024


Answer = Callable[[Rows, range, int], tuple[Array, Array | None]]
"""From this rank's rows of a batch, their places and its size, to outputs and any spreads."""


def _score(
    world: "World", parts: list[tuple[Dataset, Answer]], target: Target, loss: Loss, batch: int
) -> tuple[Scores, ErrorSample]:
    tally, sample = Tally(), ErrorSample(sum(len(valid) for valid, _ in parts), target.width)
    for valid, answer in parts:
        for start in range(0, len(valid), batch):
            heartbeat.beat()
            size = min(batch, len(valid) - start)
            places = world.share(size)
            rows = valid.take(np.arange(start + places.start, start + places.stop))
            (outputs, spreads), y = answer(rows, places, size), np.asarray(rows.y)
            tally.observe(outputs, y, target, loss)
            if not isinstance(target, Classes):
                sample.observe(start + places.start, outputs, y, spreads)
    tallies = world.gather(tally)
    return world.on_root(lambda: Tally.merged(tallies).scores(target)), sample


def _calibration(world: "World", sample: ErrorSample) -> Calibration | None:
    """Only the root, which writes the model, gets it."""
    samples = world.gather(sample)
    return ErrorSample.calibration(samples) if world.is_root else None


def _sample_of(rows: Dataset) -> Rows:
    return rows.take(np.linspace(0, len(rows) - 1, SAMPLE_ROWS).astype(np.int64))


def _check_within_reach(rows: Rows, target: Values, multiplies_inputs: bool) -> None:
    """A model that is fine-tuned keeps the scales of its first data."""
    remedy = "in the data of the model in --init: train without --init"
    for place in target.constants:
        if np.asarray(rows.y)[:, place].any():
            raise UserError(f"{target.names[place]} had only one value {remedy}")
    if multiplies_inputs and (np.quantile(np.abs(rows.x), 0.75, axis=0) >= Z_LIMIT).any():
        raise UserError(f"an input goes far beyond the values that it had {remedy}")


class Supervised(Task):
    does, left_out = "predicts classes or numbers", "rows have no label"

    def __init__(self, network: Network, corpus: Corpus) -> None:
        encoding = cast(Encoding, corpus.encoding)
        super().__init__(network, replace(corpus, train=with_future(corpus.train, encoding)))
        self._outputs, self._loss = RowProgram(network.graph, encoding), Loss(network.loss)
        self._target, self._has_classes = encoding.target, isinstance(encoding.target, Classes)
        self._errors, self._fitted_temperature = ErrorSample(0, 1), 1.0  # of the last validation
        self.is_replayable = self._outputs.is_replayable and self._loss.is_replayable
        # Weights shift the chances on purpose, and the loss on the validation rows would undo that.
        self._is_tempered = network.fits_temperature and _sample_of(corpus.train).weights is None
        if network.loss and not self._has_classes:
            self._loss.calibrate(np.asarray(_sample_of(corpus.train).y))

    @staticmethod
    def schedule(corpus: Corpus, batch_size: int, seed: int) -> Schedule:
        return Schedule(len(corpus.train), min(batch_size, len(corpus.train)), 0, seed)

    @staticmethod
    def check(config: TrainConfig, corpus: Corpus) -> None:
        target, train = cast(Encoding, corpus.encoding).target, corpus.train
        if config.init and isinstance(target, Values):
            _check_within_reach(_sample_of(train), target, config.network.model == "surrogate")
        if isinstance(target, Classes):
            is_guess = config.code.loss and not (config.source.task or config.code.stored)
            if is_guess and target.width > 2 and target.label_array.dtype.kind in "uif":
                raise UserError(f"{target.names[0]} may be classes or numbers: give --task")
        elif config.network.loss == "poisson":
            for start in range(0, len(train), SCORED_AT_ONCE):
                heartbeat.beat()
                rows = train.take(np.arange(start, min(start + SCORED_AT_ONCE, len(train))))
                if (target.decode(np.asarray(rows.y)) < -1e-5 * np.array(target.mean)).any():
                    raise UserError("--loss poisson needs counts or rates, and some are negative")

    def loss(self, run: Pass, rows: Rows, totals: Totals) -> float:
        assert rows.y is not None
        run.divisor = totals.divisor
        outputs = self._outputs(run, rows)
        if self._has_classes and rows.y.ndim == 2 and not self.network.loss:  # from a teacher
            return soft_loss(run, outputs, rows.y, self.corpus.temperature, totals.divisor)
        return self._loss(run, outputs, rows.y, rows.weights, totals.divisor)

    def validate(self, run: Pass, world: "World", batch_size: int) -> Scores:
        losses = np.zeros(len(TEMPERATURES))

        def outputs(rows: Rows, places: range, size: int) -> tuple[Array, None]:
            run.begin(places, size)
            found = self._outputs(run, rows).data
            if self._is_tempered:
                losses[:] += losses_by_temperature(found, np.asarray(rows.y))
            return found, None

        batch, valid = max(batch_size, self.network.inference_rows), self.corpus.valid
        scores, self._errors = _score(world, [(valid, outputs)], self._target, self._loss, batch)
        if self._is_tempered and scores:
            self._fitted_temperature, loss = best_temperature(np.array(world.sums(*losses)))
            scores["loss"] = loss / len(valid)
        return scores

    def merit(self, scores: Scores) -> tuple[float, float]:
        """At its best temperature, the loss says what the AUC does, with less noise."""
        return (0, -scores["loss"]) if self._is_tempered else super().merit(scores)

    def validated_network(self) -> Network:
        return self.network.at_temperature(self._fitted_temperature)

    def calibration(self, world: "World") -> Calibration | None:
        return None if self._has_classes else _calibration(world, self._errors)

    @staticmethod
    def parted(valid: Dataset, period: int) -> tuple[Dataset, Dataset]:
        count = len(valid) // period
        others = Selection(valid, len(valid) - count, lambda n: n + n // (period - 1))
        return others, Selection(valid, count, lambda n: n * period + period - 1)

    @staticmethod
    def check_members(encodings: Sequence[Encoding], paths: Sequence[Path]) -> None:
        check_alike(encodings, paths)

    @staticmethod
    def open(saved: Saved, precision: str, combine: str, forward: Forward | None = None) -> Model:
        return model_of(saved, precision, combine, forward)

    @staticmethod
    def assess(model: Model, corpus: Corpus, world: "World") -> tuple[Scores, Calibration | None]:
        def answer_of(model: Model) -> Answer:
            return lambda rows, places, size: model.outputs_and_spreads(rows)

        parts = [(corpus.valid, answer_of(model))]
        if corpus.folds:  # each row is answered by the member that never trained on it
            members = enumerate(cast(Group, model).members)
            parts = [(corpus.fold(number).valid, answer_of(one)) for number, one in members]
        batch, target = SCORED_AT_ONCE * world.size, model.encoding.target
        scores, errors = _score(world, parts, target, model.loss, batch)
        return scores, _calibration(world, errors)

    @staticmethod
    def predict_files(model: Model, config: PredictConfig, world: "World") -> None:
        from hpcnn.inference.files import predict_rows

        predict_rows(model, config, world)

    @staticmethod
    def score_files(
        models: list[Model], config: EvaluateConfig, world: "World"
    ) -> tuple[list[dict[str, Any]], dict[str, Any]]:
        from hpcnn.inference.files import score_rows
        from hpcnn.inference.inspection import check_inspection, inspect

        world.on_root(lambda: check_inspection(models[0], config))
        scores, counts = score_rows(models, config, world)
        return scores, counts | inspect(models[0], scores[0], counts["rows"], config, world)
