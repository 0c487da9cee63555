"""Training the members of an ensemble at once, each on its own group of ranks."""

from collections import ChainMap
from collections.abc import Callable
from dataclasses import replace
from statistics import fmean
from typing import Any, NamedTuple

from hpcnn.config import TrainConfig
from hpcnn.data.corpus import Corpus
from hpcnn.errors import Stopped, UserError
from hpcnn.formats import model_file
from hpcnn.parallel.groups import in_groups
from hpcnn.parallel.watchdog import Watchdog
from hpcnn.parallel.world import World
from hpcnn.tasks.loading import open_saved
from hpcnn.tasks.task import task_of
from hpcnn.training.progress import Progress, describe
from hpcnn.training.run import Outcome
from hpcnn.training.run_folder import RunFolder, checkpoints_in
from hpcnn.training.runner import Runner

ADDED_UP = ("steps", "samples", "parameters")
MEANS_OVER_RANKS = ("comm_seconds", "bytes_sent")


def added_up(runs: list[dict[str, Any]], ranks: int, groups: int, seconds: float) -> dict[str, Any]:
    """From the summaries of runs that so many groups of ranks have taken in turn."""
    total = {name: sum(run[name] for run in runs) for name in ADDED_UP}
    return {
        **total,
        **{
            name: sum(run[name] * run["working_ranks"] for run in runs) / ranks
            for name in MEANS_OVER_RANKS
        },
        "ranks": ranks,
        "working_ranks": sum(run["working_ranks"] for run in runs[:groups]),
        "train_seconds": seconds,
        "samples_per_s": total["samples"] / seconds,
    }


def _summary(members: list[dict[str, Any]], ranks: int) -> dict[str, Any]:
    groups = min(len(members), ranks)
    seconds = max(sum(m["train_seconds"] for m in members[g::groups]) for g in range(groups))
    return {
        **members[0],
        **added_up(members, ranks, groups, seconds),
        "train_loss": fmean(member["train_loss"] for member in members),
        "members": [member["valid"] for member in members],
    }


def save_ensemble(
    saved: model_file.Saved,
    corpus: Corpus,
    folder: RunFolder,
    summary: dict[str, Any],
    history: list[dict[str, Any]],
) -> Outcome:
    """It is scored and calibrated on the corpus."""
    scores, calibration = task_of(corpus.encoding).assess(open_saved(saved), corpus, folder.world)
    folder.write(model_file.NAME, replace(saved, calibration=calibration).serialised())
    folder.write_history(history)
    folder.write_summary(summary := summary | {"valid": scores})
    return Outcome(folder.path, summary, history)


def train_in_groups(
    folder: RunFolder, own: int, watchdog: Watchdog, work: Callable[[World], None]
) -> None:
    """A stop names this folder, and not that of the run within it."""
    try:
        in_groups(folder.world, own, watchdog, work)
    except Stopped:
        raise Stopped(f"stopped: the same command with --out {folder.path} resumes") from None


class Member(NamedTuple):
    saved: model_file.Saved
    outcome: Outcome


def _train_all(
    count: int, folder: RunFolder, watchdog: Watchdog, train: Callable[[int, World], Outcome]
) -> list[Member]:
    world, groups = folder.world, min(count, folder.world.size)
    own, members = world.rank * groups // world.size, dict[int, Member]()

    def in_turn(group: World) -> None:
        for number in range(own, count, groups):
            outcome = train(number, group)
            if group.is_root:  # another node may not see its files yet
                members[number] = Member(model_file.read(outcome.folder), outcome)

    train_in_groups(folder, own, watchdog, in_turn)
    everyones = dict(ChainMap(*world.gather(members)))
    return world.on_root(lambda: [everyones[number] for number in range(count)])


def train_members(
    config: TrainConfig, corpus: Corpus, folder: RunFolder, runner: Runner
) -> Outcome:
    """Each has its own seed. They share the split of the data, or else each has a fold."""
    world = folder.world
    if corpus.folds and config.members > 1:
        raise UserError("give --folds or --members, not both")
    if world.on_root(lambda: checkpoints_in(folder.path)):
        raise UserError(f"{folder.path} holds another model: give another --out")

    def train_one(number: int, group: World) -> Outcome:
        seed, out = (config.seed + number) % 2**64, folder.path / f"member-{number + 1}"
        own = corpus.fold(number) if corpus.folds else corpus
        return runner.run(replace(config, seed=seed, out=out), own, group)

    members = _train_all(corpus.folds or config.members, folder, runner.watchdog, train_one)
    summaries = [member.outcome.summary for member in members]
    history = [
        {"member": number, **epoch}
        for number, member in enumerate(members, 1)
        for epoch in member.outcome.history
    ]
    summary = _summary(summaries, world.size)
    summary |= {"valid_rows": len(corpus.train), "folds": corpus.folds} if corpus.folds else {}
    saved = model_file.SavedGroup([member.saved for member in members])
    outcome = save_ensemble(saved, corpus, folder, summary, history)
    say = Progress(0, runner.speaks and world.is_root, has_bar=False).say
    for number, member in enumerate(summaries, 1):
        say(f"{'fold' if corpus.folds else 'member'} {number}  {describe(member['valid'])}")
    scored = "out of fold: " * bool(corpus.folds) + describe(outcome.summary["valid"])
    say(f"saved the ensemble to {outcome.model}  {scored}")
    return outcome
