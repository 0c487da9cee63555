"""Training the members of an ensemble at once, each on its own group of ranks."""

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hpcnn import model_file
from hpcnn.config import SearchConfig, TrainConfig
from hpcnn.data.corpus import Corpus
from hpcnn.data.text.pairs import Pairs
from hpcnn.errors import Failure, Stopped, UserError
from hpcnn.inference.loading import open_saved
from hpcnn.inference.translation.scoring import score_pairs
from hpcnn.inference.translation.translator import Translator
from hpcnn.metrics import Scores, Tally
from hpcnn.models.network import Forward
from hpcnn.parallel.world import World
from hpcnn.training.checkpoints import last_options
from hpcnn.training.progress import describe
from hpcnn.training.run import Outcome
from hpcnn.training.run_folder import SUMMARY, RunFolder

SCORED_AT_ONCE = 2048
ADDED_UP = ("steps", "samples", "parameters")


def _score(
    saved: model_file.Saved, corpus: Corpus, world: World, forward: Forward | None
) -> Scores:
    model, valid = open_saved(saved, forward=forward), corpus.valid
    if isinstance(model, Translator):
        return score_pairs(
            model, valid.texts if isinstance(valid, Pairs) else [], SearchConfig(), world
        )
    tally, mine = Tally(), world.share(len(valid))
    for start in mine[::SCORED_AT_ONCE]:
        rows = valid.take(np.arange(start, min(start + SCORED_AT_ONCE, mine.stop)))
        tally.observe(model.outputs(rows), np.asarray(rows.y))
    return Tally.merged(world.allgather(tally)).scores(model.encoding.target)


def _holds_other_work(out: Path | None) -> bool:
    has_model = out and (out / model_file.NAME).exists() and not (out / "member-1").exists()
    return bool(has_model or last_options(out))


def _train_all(paths: list[Path], world: World, train: Callable[[int, World], object]) -> None:
    """Groups that have finished, or failed, wait for the others to finish or to save."""
    groups, failure = min(len(paths), world.size), None
    own = world.rank * groups // world.size
    with world.split(own) as group:
        try:
            for number in range(own, len(paths), groups):
                train(number, group)
        except Failure as error:
            failure = error
    world.await_root()
    for found in sorted(filter(None, world.allgather(failure)), key=lambda error: error.status):
        if isinstance(found, Stopped):
            raise Stopped(f"stopped: the same command with --out {paths[0].parent} resumes")
        raise found


def train_members(
    config: TrainConfig,
    corpus: Corpus,
    world: World,
    speaks: bool,
    forward: Forward | None,
    train: Callable[[TrainConfig, World], object],
) -> Outcome:
    """They share the split of the data, and each has its own seed for all else."""
    if world.on_root(lambda: _holds_other_work(config.out)):
        raise UserError(f"{config.out} holds another model: give another --out")
    with RunFolder(world, config.out) as folder:
        paths = [folder.path / f"member-{number + 1}" for number in range(config.members)]

        def train_one(number: int, group: World) -> None:
            train(
                replace(config, members=1, seed=(config.seed + number) % 2**64, out=paths[number]),
                group,
            )

        _train_all(paths, world, train_one)
        saved = model_file.SavedGroup(list(map(model_file.read, paths)))
        folder.write(model_file.NAME, saved.serialised())
        members: list[dict[str, Any]] = [json.loads((path / SUMMARY).read_text()) for path in paths]
        summary: dict[str, Any] = members[0] | {
            name: sum(m[name] for m in members) for name in ADDED_UP
        }
        groups = min(len(members), world.size)
        seconds = max(sum(m["train_seconds"] for m in members[g::groups]) for g in range(groups))
        summary |= {
            "ranks": world.size,
            "train_seconds": seconds,
            "samples_per_s": summary["samples"] / seconds,
        }
        summary |= {
            "valid": _score(saved, corpus, world, forward),
            "members": [m["valid"] for m in members],
        }
        folder.write_summary(summary)
    if speaks and world.is_root:
        for number, member in enumerate(members, 1):
            print(f"member {number}  {describe(member['valid'])}")
        print(
            f"saved the ensemble to {folder.path / model_file.NAME}  {describe(summary['valid'])}"
        )
    return Outcome(folder.path, summary, [])
