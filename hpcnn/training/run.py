"""A whole run: from options to a folder with the best model."""

from collections import deque
from contextlib import closing
from dataclasses import asdict
from itertools import count

from hpcnn import kernels, model_file
from hpcnn.config import ModelConfig, TrainConfig
from hpcnn.data import synthetic
from hpcnn.data.corpus import Corpus, cache_files, open_corpus, synthetic_corpus
from hpcnn.data.schedule import Schedule
from hpcnn.kernels.precisions import slowness
from hpcnn.metrics import Scores, merit
from hpcnn.models.catalogue import NPT_HIDDEN, forward_of
from hpcnn.models.network import Forward, Network
from hpcnn.parallel.cores import claim_threads
from hpcnn.parallel.strategies import STRATEGIES
from hpcnn.parallel.strategy import Job
from hpcnn.parallel.world import World
from hpcnn.training import curves, defaults
from hpcnn.training.progress import Progress, describe
from hpcnn.training.run_folder import RunFolder
from hpcnn.training.trainer import Effort, Trainer


def load_corpus(config: TrainConfig, world: World) -> Corpus:
    if rows := synthetic.requested_rows(config.source.data):
        width = NPT_HIDDEN.get(defaults.model_name(config, True), (256,))[0]
        return synthetic_corpus(config.source, rows, width, config.seed)
    return open_corpus(world.on_root(lambda: cache_files(config.source, config.seed)))


def prepare(
    config: TrainConfig, corpus: Corpus, world: World, forward: Forward | None = None
) -> tuple[TrainConfig, Trainer]:
    """The options with their defaults filled in, and a trainer at step 0."""
    config = defaults.resolve(config, corpus, world.size)
    rows, batch, stop = len(corpus.train), config.update.batch_size or 1, config.stop
    steps = stop.steps or (stop.epochs or 1) * -(-rows // batch)
    schedule = Schedule(rows, min(batch, rows), steps, config.seed)
    network = Network(forward or forward_of(config.network), corpus.encoding)
    job = Job(
        network, schedule, config.update, config.parallel, kernels.cpu, config.compute.precision
    )
    return config, Trainer(STRATEGIES[str(config.parallel.strategy)](world, job), corpus)


class Run:
    def __init__(
        self,
        config: TrainConfig,
        architecture: ModelConfig | None,
        trainer: Trainer,
        progress: Progress,
    ) -> None:
        self.architecture = architecture
        self.history: list[dict[str, object]] = []
        self.config, self.trainer, self.progress = config, trainer, progress
        self.world, self.strategy = trainer.world, trainer.strategy
        self.folder = self.world.on_root(lambda: RunFolder.create(config.out))
        self.total, self.last = Effort(), Effort()
        self.best: Scores = {}
        self.best_epoch = 0
        self.figures: dict[str, object] = {}

    def to_the_end(self) -> None:
        self._introduce()
        for epoch in count(1):
            self._epoch(epoch)
            out_of_patience = epoch - self.best_epoch == self.config.stop.patience
            if out_of_patience or self.strategy.step == self.trainer.schedule.total_steps:
                break
        self.world.on_root(lambda: self.folder.write_summary(self.summary()))
        self.progress.close()
        self.progress.say(
            f"{self.strategy.step:,} steps in {self.total.seconds:.3g} s, "
            f"{self.total.samples / self.total.seconds:,.0f} samples/s\n"
            f"saved epoch {self.best_epoch} to {self.folder.path / model_file.NAME}  "
            f"{describe(self.best)}".rstrip()
        )

    def _introduce(self) -> None:
        config, corpus = self.config, self.trainer.corpus
        self.progress.say("\n".join(corpus.encoding.describe()))
        if corpus.unlabelled:
            self.progress.say(f"{corpus.unlabelled:,} rows have no label, and are left out")
        self.progress.say(
            f"{config.network.model}: {self.strategy.parameters.count:,} parameters; "
            f"{len(corpus.train):,} training and {len(corpus.valid):,} validation rows; "
            f"{config.update.optimizer} at {config.update.lr:g}, batch {config.update.batch_size}\n"
            f"{config.parallel.strategy} on {self.world.size} x {kernels.cpu.threads()} "
            f"(ranks x threads), {config.compute.precision} on {kernels.cpu.path()} kernels"
        )
        if self.world.is_root and (warning := slowness(config.compute.precision)):
            self.progress.say(warning)

    def _epoch(self, epoch: int) -> None:
        self.last = self.trainer.epoch(
            lambda step, sofar: self.progress.advance(step, sofar.mean_loss)
        )
        self.total.add(self.last)
        with self.strategy.agreed_model():
            scores = self.trainer.validate()
            if not self.best or merit(scores) > merit(self.best):
                self.best, self.best_epoch = scores, epoch
                self._save_model()
        self.figures = self.strategy.report()
        record = {
            "epoch": epoch,
            "step": self.strategy.step,
            "train_loss": self.last.mean_loss,
            "valid": scores,
            "seconds": self.last.seconds,
            "bytes_sent": round(self.last.bytes_sent),
            **self.figures,
        }
        self.history.append(record)
        self.world.on_root(lambda: self.folder.add_history(record))
        self.progress.say(
            f"epoch {epoch:<3} train loss {self.last.mean_loss:<9.5g} {self.last.seconds:6.2f} s"
            + (f"  valid {describe(scores)}" if scores else "")
            + "".join(
                f"  {describe({k: v})}" for k, v in self.figures.items() if isinstance(v, float)
            )
        )

    def _save_model(self) -> None:
        strategy, encoding = self.strategy, self.trainer.corpus.encoding
        tensors = ((p.name, p.shape, strategy.strips(p)) for p in strategy.parameters)
        pieces = model_file.serialise(self.architecture, encoding, tensors)

        def write() -> None:
            try:
                self.folder.write(model_file.NAME, pieces)
            finally:
                deque(pieces, maxlen=0)  # the other ranks are sending their strips regardless

        if not self.world.is_root:
            deque(pieces, maxlen=0)
        self.world.on_root(write)

    def summary(self) -> dict[str, object]:
        config, total, corpus = self.config, self.total, self.trainer.corpus
        return {
            "ranks": self.world.size,
            "threads": kernels.cpu.threads(),
            "strategy": config.parallel.strategy,
            "precision": config.compute.precision,
            "kernel": kernels.cpu.path(),
            "processor": kernels.processor_name(),
            "mpi": self.world.library,
            "model": asdict(config.network),
            "optimizer": asdict(config.update),
            "parallel": {k: v for k, v in asdict(config.parallel).items() if v is not None},
            "seed": config.seed,
            "parameters": self.strategy.parameters.count,
            "train_rows": len(corpus.train),
            "valid_rows": len(corpus.valid),
            "unlabelled_rows": corpus.unlabelled,
            "epochs": len(self.history),
            "steps": self.strategy.step,
            "samples": total.samples,
            "train_seconds": total.seconds,
            "samples_per_s": total.samples / total.seconds,
            "comm_seconds": total.comm_seconds,
            "bytes_sent": round(total.bytes_sent),
            "train_loss": self.last.mean_loss,
            "best_epoch": self.best_epoch,
            "valid": self.best,
            **self.figures,
        }


def run_to_the_end(
    config: TrainConfig, corpus: Corpus, world: World, speaks: bool, forward: Forward | None = None
) -> Run:
    claim_threads(world, config.compute.threads)
    config, trainer = prepare(config, corpus, world, forward)
    with closing(Progress(trainer.schedule.total_steps, speaks and world.is_root)) as progress:
        run = Run(config, None if forward else config.network, trainer, progress)
        run.to_the_end()
    trainer.strategy.cleanup.close()
    return run


def train(config: TrainConfig, world: World) -> None:
    world.on_root(lambda: RunFolder.check_free(config.out))
    run = run_to_the_end(config, load_corpus(config, world), world, speaks=True)
    world.on_root(lambda: run.folder.write(curves.NAME, [curves.draw(run.history, run.best_epoch)]))
