"""Training the members of an ensemble at once, each on its own group of ranks."""

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

from hpcnn import model_file
from hpcnn.config import SearchConfig, TrainConfig
from hpcnn.data.corpus import Corpus
from hpcnn.data.text.pairs import Pairs
from hpcnn.errors import Failure, Stopped, UserError
from hpcnn.inference.loading import open_saved
from hpcnn.inference.translation.scoring import score_pairs
from hpcnn.inference.translation.translator import Translator
from hpcnn.metrics import Scores
from hpcnn.models.network import Forward
from hpcnn.parallel.world import World
from hpcnn.training.checkpoints import last_record
from hpcnn.training.progress import describe
from hpcnn.training.run import Outcome
from hpcnn.training.run_folder import HISTORY, SUMMARY, RunFolder
from hpcnn.training.validation import score_rows

SCORED_AT_ONCE = 2048
ADDED_UP = ("steps", "samples", "parameters")
MEANS_OVER_RANKS = ("comm_seconds", "bytes_sent")


def _score(
    saved: model_file.Saved, corpus: Corpus, world: World, forward: Forward | None
) -> Scores:
    model, valid = open_saved(saved, forward=forward), corpus.valid
    if isinstance(model, Translator):
        return score_pairs(
            model, valid.texts if isinstance(valid, Pairs) else [], SearchConfig(), world
        )
    batch, target = SCORED_AT_ONCE * world.size, model.encoding.target
    return score_rows(world, valid, target, batch, lambda rows, *_: model.outputs(rows))


def _summary(members: list[dict[str, Any]], ranks: int) -> dict[str, Any]:
    """Each group of ranks takes its members in turn."""
    groups = min(len(members), ranks)
    total = {name: sum(member[name] for member in members) for name in ADDED_UP}
    seconds = max(sum(m["train_seconds"] for m in members[g::groups]) for g in range(groups))
    return {
        **members[0],
        **total,
        **{name: sum(m[name] * m["ranks"] for m in members) / ranks for name in MEANS_OVER_RANKS},
        "ranks": ranks,
        "train_seconds": seconds,
        "samples_per_s": total["samples"] / seconds,
        "train_loss": fmean(member["train_loss"] for member in members),
        "members": [member["valid"] for member in members],
    }


def _holds_other_work(out: Path | None) -> bool:
    has_model = out and (out / model_file.NAME).exists() and not (out / "member-1").exists()
    return bool(has_model or last_record(out))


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
    if found := min(filter(None, world.allgather(failure)), key=lambda e: e.status, default=None):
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
            train(replace(config, seed=(config.seed + number) % 2**64, out=paths[number]), group)

        _train_all(paths, world, train_one)
        saved = model_file.SavedGroup(list(map(model_file.read, paths)))
        folder.write(model_file.NAME, saved.serialised())
        members: list[dict[str, Any]] = [json.loads((path / SUMMARY).read_text()) for path in paths]
        history = [
            {"member": number, **json.loads(line)}
            for number, path in enumerate(paths, 1)
            for line in (path / HISTORY).read_text().splitlines()
        ]
        summary = _summary(members, world.size) | {"valid": _score(saved, corpus, world, forward)}
        folder.write_history(history)
        folder.write_summary(summary)
    if speaks and world.is_root:
        for number, member in enumerate(members, 1):
            print(f"member {number}  {describe(member['valid'])}")
        print(
            f"saved the ensemble to {folder.path / model_file.NAME}  {describe(summary['valid'])}"
        )
    return Outcome(folder.path, summary, history)
