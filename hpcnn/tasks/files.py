"""What `predict`, `evaluate` and `generate` do, whatever the task."""

import sys
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

from hpcnn.config import EvaluateConfig, GenerateConfig, InferenceConfig, PredictConfig
from hpcnn.data.folders import expand
from hpcnn.data.text.lines import STANDARD_INPUT
from hpcnn.errors import UserError, tell
from hpcnn.formats.model_file import locate
from hpcnn.inference.language_model import LanguageModel
from hpcnn.kernels.precisions import slowness
from hpcnn.parallel.cores import set_threads
from hpcnn.parallel.watchdog import Watchdog
from hpcnn.parallel.world import World
from hpcnn.system.files import protect
from hpcnn.tasks.loading import open_saved, paths_of, read_all
from hpcnn.tasks.task import task_of


def _load(config: InferenceConfig, world: World, *precisions: str) -> list[Any]:
    """The model in each precision. One rank reads it, so that all have the same one."""
    set_threads(world, config.compute.threads)
    saved = world.on_root(lambda: read_all(config.run, config.missing))
    if world.is_root and (warning := slowness(config.compute.precision)):
        tell(f"{warning}\n")
    return world.on_each(lambda: [open_saved(saved, each, config.combine) for each in precisions])


def _watched(config: InferenceConfig, world: World) -> AbstractContextManager[object]:
    """To wait for standard input is no stall, and one rank waits for no other."""
    is_watched = world.size > 1 and config.file not in ((), (STANDARD_INPUT,))
    return Watchdog(world, config.stall_limit) if is_watched else nullcontext()


def _check_out(config: InferenceConfig, out: Path | None, option: str) -> None:
    if out:
        inputs = expand([name for name in config.file if name != STANDARD_INPUT])
        protect([*inputs, Path("/dev/stdin"), *map(locate, paths_of(config.run))], [out], option)


def predict_files(config: PredictConfig, world: World) -> None:
    with _watched(config, world):
        (model,) = _load(config, world, config.compute.precision)
        world.on_root(lambda: _check_out(config, config.out, "--out"))
        task_of(model.encoding).predict_files(model, config, world)


def evaluate_files(config: EvaluateConfig, world: World) -> dict[str, object]:
    """In a low precision, fp32 runs beside it to show what that costs."""
    with _watched(config, world):
        models = _load(config, world, *dict.fromkeys([config.compute.precision, "fp32"]))
        world.on_root(lambda: _check_out(config, config.report, "--report"))
        (scores, *fp32), others = task_of(models[0].encoding).score_files(models, config, world)
    if not fp32:
        return {**scores, **others}
    change = {name: scores[name] - fp32[0][name] for name in scores if name != "targets"}
    return {**scores, **others, "change_from_fp32": change}


def generate_text(config: GenerateConfig, world: World) -> None:
    set_threads(world, config.compute.threads)

    def write() -> None:
        model = open_saved(read_all(config.run), config.compute.precision)
        if not isinstance(model, LanguageModel):
            raise UserError(f"{config.run} {task_of(model.encoding).does}: use hpcnn predict")
        prompt = config.prompt or ""
        text = prompt + model.generate(prompt, **asdict(config.sampling))
        sys.stdout.buffer.write(f"{text}\n".encode(errors="replace"))

    world.on_root(write)
