"""The loop: rounds of steps, validation after each epoch, checkpoints, and the end."""

import json
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple

from hpcnn.config.own_code import OWN, is_own
from hpcnn.errors import Stopped, UserError
from hpcnn.formats import model_file
from hpcnn.formats.tensor_file import checksum_of
from hpcnn.inference.metrics import Scores
from hpcnn.parallel.cores import Resources
from hpcnn.parallel.visibility import await_file
from hpcnn.system import heartbeat
from hpcnn.training.checkpoints import Checkpoints, read_into
from hpcnn.training.progress import Progress
from hpcnn.training.record import Record
from hpcnn.training.run_folder import SUMMARY, RunFolder
from hpcnn.training.setup import Setup
from hpcnn.training.stopping import Stopper
from hpcnn.training.summary import conclusion, epoch_line, introduction, summary_of
from hpcnn.training.trainer import Effort, Trainer

CHECKPOINT_SECONDS = 300
CLOSE_FIT = 1e-3  # a loss, on standardised targets
TRAINING_A_SAVE = 100  # by default, checkpoints take at most one part in this many of the time


POOR_SCORES = "its poor scores"
Judge = Callable[[float, Scores], bool]
"""From the share of the steps that are done, and the best scores, to whether to give up."""


class Outcome(NamedTuple):
    folder: Path
    summary: dict[str, Any]
    history: list[dict[str, Any]]

    @property
    def model(self) -> Path:
        return self.folder / model_file.NAME


class Run:
    def __init__(
        self,
        setup: Setup,
        trainer: Trainer,
        folder: RunFolder,
        progress: Progress,
        resources: Resources,
        stopper: Stopper,
    ) -> None:
        self.config, self.choice, self.trainer = setup.config, setup.choice, trainer
        self.world, self.strategy, self.schedule = trainer.world, trainer.strategy, trainer.schedule
        self.folder, self.progress, self.resources = folder, progress, resources
        self.stopper = stopper
        self.record = Record.start(self.config, trainer.corpus, trainer.network)
        self.record.chosen = self.choice.as_json()
        self.checkpoints = Checkpoints(folder, self.strategy)
        self.figures: dict[str, object] = {}
        self.result: dict[str, Any] = {}  # the summary, once the run has finished
        self._saved_step, self._saved_at, self._save_seconds = 0, monotonic(), 0.0

    def to_the_end(self, judge: Judge | None = None) -> None:
        self.progress.say("\n".join(introduction(self.config, self.trainer, self.choice)))
        if self._resume():
            wanted = "--patience" if self._is_out_of_patience() else "--epochs or --steps"
            self.progress.say(f"{self.folder.path} has finished: more {wanted} would extend it")
            return
        cut_short_by = None
        while not self._is_finished():
            start = monotonic()
            self._round()
            heartbeat.beat()
            reason = self.stopper.reason(self.world, monotonic() - start + 2 * self._save_seconds)
            if reason and not self._is_finished():
                if not self.stopper.resumable:
                    cut_short_by = reason
                    break
                self._checkpoint()
                raise Stopped(
                    f"stopped at step {self.strategy.step:,} for {reason}: "
                    f"the same command with --out {self.folder.path} resumes"
                )
            if judge and self._is_given_up(judge):
                cut_short_by = POOR_SCORES
                break
            if self._is_checkpoint_due():
                self._checkpoint()
        self._checkpoint()
        if self.record.epoch.samples:
            # --steps has cut an epoch short. A longer run must not inherit this validation.
            self._end_epoch()
        self._conclude(cut_short_by)

    def _is_given_up(self, judge: Judge) -> bool:
        best, done = self.record.best, self.strategy.step / self.schedule.total_steps
        return bool(best) and self.world.on_root(lambda: judge(done, best))

    def _is_out_of_patience(self) -> bool:
        history, best = self.record.history, self.record.best
        if len(history) - self.record.best_epoch < (self.config.stop.patience or math.inf):
            return False
        # The rate, and not noise, limits a close fit, or an average that far beats its steps.
        close = max(CLOSE_FIT, min(epoch["train_loss"] for epoch in history) / 2)
        update, is_asked = self.config.update, "patience" in self.config.given
        may_wait = update.ema and update.schedule != "constant" and not is_asked
        return not (may_wait and best["loss"] < close)

    def _is_finished(self) -> bool:
        return self.strategy.step >= self.schedule.total_steps or self._is_out_of_patience()

    def _begin(self) -> None:
        if init := self.config.init:
            path = self.world.on_root(lambda: model_file.locate(init))
            await_file(self.world, path, path, "--init")

            def read() -> None:
                with model_file.FORMAT.open(path, verify=False) as file:
                    read_into(file, self.strategy.parameters, self.strategy.parameters.values)

            self.strategy.write_shared(read)
            self.strategy.start_at(0)
        if self.stopper.resumable:  # so a rerun knows the folder, and can check its options
            self.checkpoints.save(self.record)
        self.folder.write_history([])

    def _first_model(self) -> dict[str, int]:
        """The checksum of the model in --init. A run that has begun no longer needs that."""
        with suppress(UserError):
            if self.config.init:
                return {"init": checksum_of(model_file.locate(self.config.init))}
        return {}

    def _resume(self) -> bool:
        """Take up the last checkpoint, if there is one, and say whether the run had finished."""
        changes: list[str] = []
        self.record.data |= self.world.on_root(self._first_model)
        if not self.checkpoints.restore(
            self.progress.say, lambda saved: changes.extend(self.record.continue_from(saved))
        ):
            self.record.data.setdefault("init", None)
            self._begin()
            return False
        self._saved_step, summary = self.strategy.step, self.folder.path / SUMMARY
        if self._is_finished() and self.world.on_root(summary.exists):
            if changes:
                raise UserError(
                    f"this run has finished, yet {changes[0]}: extend it, or give another --out"
                )
            self.result = self.world.on_root(lambda: json.loads(summary.read_text()))
            self.record.history = self.folder.read_history()
            return True
        self.progress.say("\n".join([f"resuming at step {self.strategy.step:,}", *changes]))
        self.world.on_root(lambda: summary.unlink(missing_ok=True))
        self.checkpoints.restore_best_model()
        self.folder.write_history(self.record.history)
        return False

    def _round(self) -> None:
        effort = self.trainer.round(self.schedule.epoch_end(self.strategy.step))
        self.record.total.add(effort)
        self.record.epoch.add(effort)
        self.progress.advance(self.strategy.step, self.record.epoch.mean_loss)
        if self.strategy.step % self.schedule.steps_per_epoch == 0:
            self._end_epoch()

    def _is_checkpoint_due(self) -> bool:
        interval = self.config.safety.checkpoint_every or max(
            CHECKPOINT_SECONDS, TRAINING_A_SAVE * self._save_seconds
        )
        return self.world.max(monotonic() - self._saved_at - interval) > 0

    def _checkpoint(self) -> None:
        if self.stopper.resumable and self.strategy.step > self._saved_step:
            start = monotonic()
            self.checkpoints.save(self.record)
            self._saved_step, self._saved_at = self.strategy.step, monotonic()
            self._save_seconds = self._saved_at - start

    def _described_model(self) -> model_file.SavedModel:
        """All but its weights. It names no file of the user's."""
        architecture, network = self.config.network, self.trainer.task.validated_network()
        architecture = replace(
            architecture,
            model=None if network.is_own else architecture.model,
            loss=OWN if is_own(architecture.loss) else architecture.loss,
        )
        corpus, calibration = self.trainer.corpus, self.trainer.task.calibration(self.world)
        return model_file.SavedModel(
            architecture, corpus.encoding, {}, network.as_json(), corpus.extent, calibration
        )

    def _end_epoch(self) -> None:
        record, strategy, merit = self.record, self.strategy, self.trainer.task.merit
        epoch, effort, record.epoch = len(record.history) + 1, record.epoch, Effort()
        with strategy.scored_model():
            scores = self.trainer.validate()
            if not record.best or merit(scores) > merit(record.best):
                record.best, record.best_epoch = scores, epoch
                pieces = model_file.serialise(self._described_model(), strategy.tensors())
                self.folder.write(model_file.NAME, pieces)
        self.figures = strategy.report()
        record.history.append(
            {
                "epoch": epoch,
                "step": strategy.step,
                "train_loss": effort.mean_loss,
                "valid": scores,
                "seconds": effort.seconds,
                "bytes_sent": round(effort.bytes_sent),
                **self.figures,
                **self.trainer.shares,
            }
        )
        self.folder.add_history(record.history[-1])
        self.progress.say(epoch_line(epoch, effort, scores, self.figures))

    def _conclude(self, cut_short_by: str | None) -> None:
        record = self.record
        self.result = summary_of(self.config, self.trainer, record, self.resources, self.choice)
        self.result |= self.figures
        self.result |= {"cut_short_by": cut_short_by} if cut_short_by else {}
        if self.stopper.resumable:  # or else the folder is about to go
            self.folder.write_curves(record.history, record.best_epoch)
        self.folder.write_summary(self.result)
        self.progress.close()
        saved = self.folder.path / model_file.NAME
        self.progress.say("\n".join(conclusion(self.config, record, self.trainer, saved)))
