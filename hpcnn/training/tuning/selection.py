"""Choosing the trials to keep by some validation rows, so that the rest give a fair score."""

import math
from collections import ChainMap
from dataclasses import replace
from pathlib import Path

from hpcnn.data.corpus import Corpus
from hpcnn.errors import UserError
from hpcnn.formats import model_file
from hpcnn.formats.model_file import Saved, SavedGroup
from hpcnn.parallel.world import World
from hpcnn.tasks.loading import open_saved
from hpcnn.tasks.task import task_of
from hpcnn.training.tuning.trials import Trial, folder_of

CANDIDATES = 16
KEPT_BACK = 3  # one validation row in so many


def steering_and_scoring(corpus: Corpus) -> tuple[Corpus, Corpus]:
    """The validation rows of the first steer the search. It never sees those of the second."""
    if len(corpus.valid) < KEPT_BACK:
        raise UserError(f"a search needs {KEPT_BACK} validation rows: raise --valid-fraction")
    others, every = task_of(corpus.encoding).parted(corpus.valid, KEPT_BACK)
    return replace(corpus, valid=others), replace(corpus, valid=every)


def together(models: list[Saved]) -> Saved:
    return SavedGroup(models) if models[1:] else models[0]


def choose(
    trials: list[Trial], own: set[int], search: Path, corpus: Corpus, world: World
) -> tuple[list[Trial], Saved]:
    """From the best trial down, each joins the ensemble if that lowers its loss.

    A rank reads the models of its `own` trials, since another node may not see their files yet.
    """
    best = sorted((t for t in trials if t.scores), key=lambda t: t.scores["loss"])[:CANDIDATES]

    def read() -> dict[int, Saved]:
        numbers = own.intersection(trial.number for trial in best)
        return {number: model_file.read(folder_of(search, number)) for number in numbers}

    models = ChainMap(*world.broadcast(world.gather(world.on_each(read))))
    chosen, least = list[Trial](), math.inf
    for trial in best:
        model = open_saved(together([models[one.number] for one in (*chosen, trial)]))
        if (loss := task_of(corpus.encoding).assess(model, corpus, world)[0]["loss"]) < least:
            chosen, least = [*chosen, trial], loss
    return chosen, together([models[trial.number] for trial in chosen])
