"""Groups of ranks take trial after trial, and then all of them choose the ensemble."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, takewhile
from pathlib import Path

from hpcnn.config import TuneConfig
from hpcnn.config.options import typed
from hpcnn.data.corpus import Corpus
from hpcnn.errors import Diverged, Stopped, UserError
from hpcnn.parallel.supervisor import failing_together
from hpcnn.parallel.world import World
from hpcnn.system.files import remove
from hpcnn.training import defaults
from hpcnn.training.members import added_up, save_ensemble, train_in_groups
from hpcnn.training.progress import Progress, describe
from hpcnn.training.run import POOR_SCORES, Outcome
from hpcnn.training.run_folder import SUMMARY, RunFolder
from hpcnn.training.runner import Runner
from hpcnn.training.summary import about_the_data
from hpcnn.training.tuning import trials
from hpcnn.training.tuning.selection import choose, steering_and_scoring
from hpcnn.training.tuning.space import Space
from hpcnn.training.tuning.terms import Terms
from hpcnn.training.tuning.trials import Trial

STOP = "stop"  # among the claims, once any group has been told to


def _line(trial: Trial) -> str:
    settings = "  ".join(f"{name} {typed(value)}" for name, value in trial.settings.items())
    result = trial.failure or describe(trial.scores)
    return f"trial {trial.number:<3} {trial.state}: {result}  ({settings})"


class Search:
    def __init__(
        self, config: TuneConfig, corpus: Corpus, folder: RunFolder, runner: Runner
    ) -> None:
        self._config, self._corpus, self._folder, self._runner = config, corpus, folder, runner
        world = self._world = folder.world
        if config.members > 1 or corpus.folds:
            raise UserError(
                "a search makes its own ensemble, and takes neither --members nor --folds"
            )
        self._steering, self._scoring = steering_and_scoring(corpus)
        self._groups = max(world.size // config.tuning.trial_ranks, 1)
        resolve = partial(defaults.resolve, corpus=corpus, ranks=config.tuning.trial_ranks)
        self._space = Space(defaults.with_model(config, corpus), resolve)
        self._say = Progress(0, runner.speaks and world.is_root, has_bar=False).say
        self._own: list[Trial] = []  # those whose files this rank is sure to see
        self._earlier = world.on_root(self._finished_before)  # which may refuse
        world.on_root(lambda: Terms.of(config, resolve(config), corpus).keep_in(folder.path))

    def _try(self, number: int, group: World) -> Trial:
        out, settings = trials.folder_of(self._folder.path, number), self._space.settings(number)
        config, quiet = (
            replace(self._space.config_of(number), out=out),
            replace(self._runner, speaks=False),
        )
        try:
            with failing_together(group):
                outcome = quiet.run(config, self._steering, group, partial(trials.is_poor, out))
        except (Diverged, UserError) as error:
            state = trials.FAILED if isinstance(error, Diverged) else trials.REFUSED
            return Trial(number, settings, state, str(error))
        is_poor = outcome.summary.get("cut_short_by") == POOR_SCORES
        state = trials.STOPPED_EARLY if is_poor else trials.FINISHED
        return Trial(number, settings, state, "", outcome.summary, outcome.history)

    def _take_trials(self, waiting: list[int], claims: Path, group: World) -> None:
        """Only one can make a folder, even on NFS. A rank that dealt trials out could run none."""
        say = Progress(0, self._runner.speaks and group.is_root, has_bar=False).say
        stopper = self._runner.stopper

        def claimed() -> Iterator[int]:
            for number in takewhile(lambda _: not (claims / STOP).exists(), waiting):
                with suppress(FileExistsError):
                    (claims / str(number)).mkdir(parents=True)
                    yield number

        def keep(trial: Trial) -> None:
            if trial.state != trials.REFUSED:  # another job may have the ranks or memory for it
                trial.save(self._folder.path)
            self._own.append(trial)
            say(_line(trial))

        numbers = claimed()
        try:
            while number := group.on_root(lambda: next(numbers, 0)):
                if reason := stopper.reason(group, 0):
                    if stopper.resumable:
                        raise Stopped(reason)
                    if number > 1:
                        return
                group.on_root(partial(keep, self._try(number, group)))
        except Stopped:
            (claims / STOP).mkdir(parents=True, exist_ok=True)
            raise

    def _run(self, waiting: list[int]) -> None:
        world, claims = self._world, self._folder.draft("claims")
        own = world.place_by_node * self._groups // world.size
        work = partial(self._take_trials, waiting, claims)
        try:
            train_in_groups(self._folder, own, self._runner.watchdog, work)
        finally:
            if world.is_root:
                remove(claims)

    def _read_ended(self) -> list[int]:
        found = (Trial.read(self._folder.path, n + 1) for n in range(self._config.tuning.trials))
        self._own += filter(None, found)
        return [trial.number for trial in self._own]

    def _finished_before(self) -> Outcome | None:
        if not ((path := self._folder.path / SUMMARY).exists() and Terms.read(path.parent)):
            return None
        summary, count = json.loads(path.read_text()), self._config.tuning.trials
        if summary["trials"] > count:
            raise UserError(f"this search has finished {summary['trials']} trials: give as many")
        return Outcome(self._folder.path, summary, []) if summary["trials"] == count else None

    def _introduction(self, ended: int) -> Iterator[str]:
        yield from about_the_data(self._config.source, self._corpus)
        steering, scoring = len(self._steering.valid), len(self._scoring.valid)
        rows = f"{len(self._corpus.train):,} training rows, {steering:,} to steer the search"
        yield f"{rows}, and {scoring:,} to score it"
        so_far = f"; {ended} have ended" * bool(ended)
        count = self._config.tuning.trials
        yield f"trials: {count}, {min(self._groups, count)} at a time{so_far}"

    def to_the_end(self) -> Outcome:
        world, folder, count = self._world, self._folder, self._config.tuning.trials
        ended = set(world.on_root(self._read_ended))
        if self._earlier and len(ended) == count:
            self._say(f"{folder.path} has finished: more --trials would extend it")
            return self._earlier._replace(history=folder.read_history())
        self._say("\n".join(self._introduction(len(ended))))
        self._run([number for number in range(1, count + 1) if number not in ended])
        everyones = chain(*world.broadcast(world.gather(self._own)))
        return self._conclude(sorted(everyones, key=lambda trial: trial.number))

    def _conclude(self, ended: list[Trial]) -> Outcome:
        world, folder, own = self._world, self._folder, {trial.number for trial in self._own}
        if not (summaries := [trial.summary for trial in ended if trial.summary]):
            raise UserError(f"every trial failed, the first because {ended[0].failure}")
        chosen, saved = choose(ended, own, folder.path, self._steering, world)
        seconds = sum(one["train_seconds"] for one in summaries) / min(self._groups, len(summaries))
        summary = chosen[0].summary | added_up(summaries, world.size, self._groups, seconds)
        summary.pop("cut_short_by", None)
        summary |= {
            "parameters": sum(trial.summary["parameters"] for trial in chosen),
            "trials": len(ended),
            "chosen": [trial.number for trial in chosen],
            "best_settings": chosen[0].settings,
            "valid_rows": len(self._scoring.valid),
        }
        if len(ended) < self._config.tuning.trials:
            summary["cut_short_by"] = "a time limit"
        history = [{"trial": trial.number, **epoch} for trial in chosen for epoch in trial.history]
        folder.write(trials.TABLE, iter([trials.table_of(ended, chosen).encode()]))
        outcome = save_ensemble(saved, self._scoring, folder, summary, history)
        self._say(
            f"saved trials {', '.join(map(str, summary['chosen']))} to {outcome.model}  "
            f"on rows that the search never saw: {describe(outcome.summary['valid'])}"
        )
        return outcome
