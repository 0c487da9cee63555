"""Seeing one model's run through, on all of a job's ranks or on a group of them."""

from contextlib import closing
from dataclasses import dataclass
from typing import cast

from hpcnn.config import TrainConfig
from hpcnn.data.corpus import Corpus
from hpcnn.errors import Diverged
from hpcnn.kernels import cpu
from hpcnn.parallel.cores import Resources
from hpcnn.parallel.groups import in_groups
from hpcnn.parallel.watchdog import Watchdog
from hpcnn.parallel.world import World
from hpcnn.training.progress import Progress
from hpcnn.training.run import Judge, Outcome, Run
from hpcnn.training.run_folder import RunFolder
from hpcnn.training.setup import settle, trainer_of
from hpcnn.training.stopping import Stopper


@dataclass(frozen=True)
class Runner:
    """What all the runs of a job share."""

    world: World
    stopper: Stopper
    watchdog: Watchdog
    resources: Resources
    ranks_on_node: int
    speaks: bool

    def run(
        self, config: TrainConfig, corpus: Corpus, ranks: World, judge: Judge | None = None
    ) -> Outcome:
        share = self.resources.cpus * ranks.node.size // self.ranks_on_node
        setup = settle(config, corpus, ranks, cpus := max(share, 1))

        def run_on(working: World) -> Outcome:
            trainer, says = trainer_of(setup, working), self.speaks and self.world.is_root
            with (
                RunFolder(working, config.out) as folder,
                self.watchdog.training(folder.roll),
                closing(Progress(trainer.schedule.total_steps, says)) as progress,
            ):
                run = Run(setup, trainer, folder, progress, self.resources, self.stopper)
                try:
                    run.to_the_end(judge)
                except Diverged:  # which a search outlives
                    trainer.strategy.cleanup.close()
                    raise
            trainer.strategy.cleanup.close()
            return Outcome(folder.path, run.result, run.record.history)

        if setup.choice.ranks == ranks.size:
            return run_on(ranks)
        cpu.set_crowded(setup.case.on_a_node * cpu.threads() > cpus)
        group = 0 if ranks.place_by_node < setup.choice.ranks else None
        with self.stopper.among(ranks, rests=group is None):
            return cast(Outcome, ranks.broadcast(in_groups(ranks, group, self.watchdog, run_on)))
