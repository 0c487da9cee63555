"""A run's whole state, in a folder that one rename commits. See docs/files.md."""

import json
import math
import os
import re
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from hpcnn.autodiff.parameters import Parameter, Parameters
from hpcnn.errors import UserError
from hpcnn.formats import model_file
from hpcnn.formats.migrations import from_version_1
from hpcnn.formats.tensor_file import Damaged, Format, Tensors, read_block, text_of
from hpcnn.kernels import Array
from hpcnn.optim.optimizer import AVERAGE
from hpcnn.parallel.strategy import Strategy
from hpcnn.parallel.visibility import await_file
from hpcnn.system.files import draft_of, remove, replacing, sync_folder
from hpcnn.training.record import Record
from hpcnn.training.run_folder import STATE, RunFolder, checkpoints_in
from hpcnn.training.trainer import diverged

FORMAT = Format("hpcnn-checkpoint", 2)
KEPT = 2
OWN_FILES = re.compile(r"(state|model|rank-\d+)\.safetensors")


def read_into(file: Any, parameters: Parameters, flat: Array, prefix: str = "") -> None:
    """An average that the file lacks starts from the values."""
    names = set(file.keys())
    for p, view in parameters.views(flat):
        is_new = prefix == f"{AVERAGE}/" and prefix + p.name not in names
        view[...] = read_block(file, p.name if is_new else prefix + p.name, p.rows, p.columns)


def _share(source: Path, link: Path) -> None:
    """Files here are replaced and never changed, so a hard link is as good as a copy."""
    draft = draft_of(link)
    try:
        os.link(source, draft)
    except OSError:  # a file system without them
        shutil.copyfile(source, draft)
    draft.replace(link)
    draft.unlink(missing_ok=True)  # renaming a file onto its own link does nothing


def _verify(kind: Format, path: Path) -> None:
    with kind.open(path):
        pass


def _state_of(checkpoint: Path) -> dict[str, Any]:
    with FORMAT.open(checkpoint / STATE) as file:
        state: dict[str, Any] = json.loads(text_of(file))
        if file.metadata()["version"] == "1":
            state["run"] = from_version_1(state["run"], state["step"], checkpoint)
        settings = state["arrangement"][1]
        state["arrangement"][1] = {name: v for name, v in settings.items() if v is not None}
        return state | {"run": Record.of(state["run"])}


def last_record(run: Path | None) -> Record | None:
    """That of a run's newest checkpoint, for what must be decided before it is restored."""
    for path in checkpoints_in(run) if run else []:
        with suppress(Damaged):
            record: Record = _state_of(path)["run"]
            return record
    return None


class Checkpoints:
    def __init__(self, folder: RunFolder, strategy: Strategy) -> None:
        self._folder, self._strategy, self._world = folder, strategy, strategy.world
        self._arrangement = strategy.arrangement()

    def _tensors(self) -> Tensors:
        strategy, parameters = self._strategy, self._strategy.parameters
        if not strategy.step:  # the seed, or --init, gives them again
            return
        current: dict[str, dict[Parameter, Array]] = {}

        def strips(moment: str, parameter: Parameter) -> Iterator[Array]:
            if moment not in current:  # one at a time, since each is as large as the model
                current.clear()
                current[moment] = dict(parameters.views(strategy.whole_moment(moment)))
            yield from strategy.strips(parameter, current[moment][parameter])

        yield from strategy.tensors()
        for moment in strategy.optimizer.moments:
            kept = parameters.listed(dense_only=moment == AVERAGE)
            yield from ((f"{moment}/{p.name}", p.shape, strips(moment, p)) for p in kept)
        for name, shape in strategy.optimizer.factor_shapes().items():
            yield name, shape, map(strategy.whole_factor, [name])

    def save(self, record: Record) -> None:
        strategy, world, draft = self._strategy, self._world, self._folder.draft("checkpoint")
        numbers = (strategy.parameters.values, *strategy.optimizer.state)
        if not math.isfinite(world.sum(sum(map(strategy.kernels.sum_of_squares, numbers)))):
            raise diverged(strategy.step, strategy.job.network)
        own = strategy.own_state() if strategy.step else []
        state = {
            "step": strategy.step,
            "updates": [round(world.max(strategy.optimizer.updates))],
            "arrangement": self._arrangement,
            "own_files": world.size if own else 0,
            "run": asdict(record),
        }
        world.on_root(draft.mkdir)
        try:
            world.on_each(lambda: self._write_own(draft, own))
            with strategy.agreed_model():
                self._folder.write(
                    Path(draft.name, STATE),
                    FORMAT.serialise({}, self._tensors(), json.dumps(state)),
                )
            world.on_root(lambda: self._commit(draft))
        finally:
            if world.is_root:
                remove(draft)

    def _write_own(self, draft: Path, own: list[Array]) -> None:
        if own:
            tensors = ((str(number), array.shape, [array]) for number, array in enumerate(own))
            with replacing(self._own_file(draft)) as file:
                file.writelines(FORMAT.serialise({}, tensors, ""))

    def _commit(self, draft: Path) -> None:
        run = self._folder.path
        if (run / model_file.NAME).exists():
            _share(run / model_file.NAME, draft / model_file.NAME)
        sync_folder(draft)
        final = run / f"checkpoint-{self._strategy.step}"
        if final.exists():  # such as that of step 0, from a job that never saved again
            for file in sorted(draft.iterdir(), key=lambda file: file.name == STATE):
                file.replace(final / file.name)
        else:
            draft.rename(final)
        sync_folder(run)
        for old in checkpoints_in(self._folder.path)[KEPT:]:
            self._discard(old)

    def _discard(self, path: Path) -> None:
        """Its state goes first, and without that it is no checkpoint. A user's files stay."""
        with suppress(OSError):
            for file in sorted(path.iterdir(), key=lambda file: file.name != STATE):
                if OWN_FILES.fullmatch(file.name):
                    file.unlink()
            path.rmdir()

    def _verified(self, path: Path) -> dict[str, Any]:
        def state_and_model() -> dict[str, Any]:
            if (state := _state_of(path))["run"].best_epoch:
                _verify(model_file.FORMAT, path / model_file.NAME)
            return state

        state = self._world.on_root(state_and_model)
        if state["step"]:
            await_file(self._world, path / STATE, path, "--out")
        if self._has_own_state(state):
            self._world.on_each(partial(_verify, FORMAT, self._own_file(path)))
        return state

    def _has_own_state(self, state: dict[str, Any]) -> bool:
        return bool(state["own_files"] and state["arrangement"] == self._arrangement)

    def _own_file(self, checkpoint: Path) -> Path:
        return checkpoint / f"rank-{self._world.rank}.safetensors"

    def _newest_whole(self, say: Callable[[str], None]) -> tuple[Path, dict[str, Any]] | None:
        world, run, damaged = self._world, self._folder.path, dict[Path, Damaged]()
        for path in world.on_root(lambda: checkpoints_in(run)):
            try:
                state = self._verified(path)
            except Damaged as error:
                damaged[path] = error
                continue
            for later, why in damaged.items():
                say(f"{why}; going back to {path.name}")
                aside = later.with_name(f"damaged-{later.name}-{secrets.token_hex(2)}")
                world.on_root(partial(later.rename, aside))
            return path, state
        if damaged:
            raise UserError(f"no checkpoint is whole: {next(iter(damaged.values()))}")
        if world.on_root((run / model_file.NAME).exists):
            raise UserError(f"{run} has a model but no checkpoint: give another --out")
        return None

    def _read_state(self, path: Path) -> None:
        strategy, parameters, team = self._strategy, self._strategy.parameters, self._strategy.team

        def read(flat: Array, prefix: str = "", old_prefix: str = "") -> None:
            with FORMAT.open(path / STATE, verify=False) as file:
                is_old = file.metadata()["version"] == "1" and prefix != f"{AVERAGE}/"
                read_into(file, parameters, flat, old_prefix if is_old else prefix)

        strategy.write_shared(partial(read, parameters.values))
        flat = team.zeros(parameters.size)
        for number, moment in enumerate(strategy.optimizer.moments):
            strategy.write_shared(partial(read, flat, f"{moment}/", f"moment{number}/"))
            for own, place in strategy.optimizer.places_of(moment, flat, team.is_leader):
                own[...] = place
        if factors := strategy.optimizer.factors:
            with FORMAT.open(path / STATE, verify=False) as file:
                for name, factor in factors.items():
                    factor[...] = file.get_tensor(name)

    def restore(self, say: Callable[[str], None], accept: Callable[[Record], None]) -> bool:
        """Load the newest whole one after step 0. `accept` gets the record, and may refuse."""
        if not (found := self._newest_whole(say)):
            return False
        (path, state), strategy = found, self._strategy
        accept(state["run"])
        if not state["step"]:
            return False
        self._read_state(path)
        updates = state["updates"]  # one for all ranks, or in version 1 one for each
        strategy.optimizer.updates = max(updates)
        strategy.start_at(state["step"])
        if self._has_own_state(state):
            strategy.optimizer.updates = updates[self._world.rank % len(updates)]
            with FORMAT.open(self._own_file(path), verify=False) as file:
                for number, array in enumerate(strategy.own_state()):
                    array[...] = file.get_tensor(str(number))
        elif state["own_files"]:
            say("the workers have changed, so all of them start from the mean of the earlier ones")
        return True

    def restore_best_model(self) -> None:
        """The run may have saved a later one, of which the checkpoint's history knows nothing."""
        run = self._folder.path
        saved = run / f"checkpoint-{self._strategy.step}" / model_file.NAME
        self._world.on_root(
            lambda: _share(saved, run / model_file.NAME) if saved.exists() else None
        )
