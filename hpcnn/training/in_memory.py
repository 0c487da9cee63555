"""A run on the examples that a program holds, as an estimator's `fit` makes one."""

import gc
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, NamedTuple, cast

from hpcnn.config import TrainConfig, TuneConfig, TuningConfig
from hpcnn.config.options import all_options, build, flat
from hpcnn.data.encoding import Encoding
from hpcnn.data.examples import Examples
from hpcnn.errors import UserError
from hpcnn.formats import model_file
from hpcnn.formats.model_file import Saved, SavedModel
from hpcnn.kernels import cpu
from hpcnn.parallel.startup import MPI
from hpcnn.parallel.supervisor import failing_together
from hpcnn.parallel.watchdog import Watchdog
from hpcnn.parallel.world import World
from hpcnn.tasks.supervised import Supervised
from hpcnn.tasks.task import task_of
from hpcnn.training.defaults import data_options
from hpcnn.training.launch import run_to_the_end
from hpcnn.training.preparation import inherit, shared_corpus
from hpcnn.training.run import Outcome
from hpcnn.training.stopping import Stopper

COLLECTED_PARAMETERS = 1 << 18


class Fitted(NamedTuple):
    saved: Saved
    outcome: Outcome
    columns: int
    column_names: list[str] | None


Reader = Callable[[], tuple[Examples, Examples | None]]
"""Gives the training examples, and any for validation. Only the root calls it."""


def _fit(parameters: dict[str, Any], read: Reader, world: World, cleanup: ExitStack) -> Fitted:
    tuning = {n: v for n in all_options(TuningConfig) if (v := parameters.pop(n, None)) is not None}
    config = world.on_each(
        lambda: build(TuneConfig if tuning else TrainConfig, parameters | tuning)
    )
    forward, speaks = parameters.get("forward"), bool(parameters.get("verbose"))
    name = forward and getattr(forward, "__qualname__", type(forward).__name__)
    world.check_same(flat(config) | {"forward": name})
    watchdog = cleanup.enter_context(Watchdog(world, config.safety.stall_limit))
    config, given = inherit(config, world)
    if given and (task := task_of(given)) is not Supervised:
        raise UserError(f"init {task.does}, which only `hpcnn train` can train")
    stopper = Stopper(world, config.stop.time_limit, resumable=bool(config.out))
    examples: list[Examples] = []

    def cache() -> Any:
        training, valid = read()
        examples.append(training)
        return training.cache(
            data_options(config), config.seed, valid, cast(Encoding, given), cleanup
        )

    entry = world.on_root(cache)
    if config.compute.threads or parameters.get("comm") is not None:
        cleanup.callback(cpu.use_threads, cpu.threads())
    config = replace(config, out=config.out or entry / "run")  # which all nodes can see
    corpus = shared_corpus(world, entry, config.out)
    outcome = run_to_the_end(config, corpus, world, stopper, watchdog, speaks)

    def with_own_labels(one: SavedModel) -> SavedModel:
        return replace(one, encoding=examples[0].with_own_labels(cast(Encoding, one.encoding)))

    def result() -> Fitted:
        saved = model_file.read(outcome.folder).map(with_own_labels)
        return Fitted(saved, outcome, examples[0].columns, examples[0].column_names)

    return world.on_root(result)


def fit(parameters: dict[str, Any], read: Reader) -> Fitted:
    """All ranks of the job, or of the parameter `comm`, call it, and all get the result."""
    comm = parameters.get("comm")  # a pickle has COMM_SELF by its name
    with ExitStack() as cleanup:
        world = cleanup.enter_context(World.of(MPI.COMM_SELF if comm == "COMM_SELF" else comm))
        with failing_together(world):
            fitted = _fit(parameters, read, world, cleanup)
    # A trainer has cycles, and the collector cannot see how much memory they hold.
    if world.size > 1 or fitted.outcome.summary["parameters"] > COLLECTED_PARAMETERS:
        gc.collect()
    return fitted
