"""From the path of something that was trained to the object that uses it."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from hpcnn.config import EvaluateConfig, SpellingConfig
from hpcnn.config.options import build
from hpcnn.errors import UserError
from hpcnn.formats import model_file
from hpcnn.formats.model_file import Saved, SavedGroup
from hpcnn.inference.language_model import LanguageModel
from hpcnn.inference.model import Model
from hpcnn.inference.translation.translator import Translator
from hpcnn.models.rows import Forward
from hpcnn.tasks.task import task_of

Location = str | os.PathLike[str]


def _check_members(members: list[Saved], paths: list[Path]) -> None:
    encodings = [member.singles()[0].encoding for member in members]
    task = task_of(encodings[0])
    for path, encoding in zip(paths, encodings, strict=True):
        if (other := task_of(encoding)) is not task:
            raise UserError(f"{path} {other.does}, but {paths[0]} {task.does}")
    task.check_members(encodings, paths)


def paths_of(given: Location | Sequence[Location]) -> list[Path]:
    if isinstance(given, str | os.PathLike):
        given = [given] if Path(given).exists() else list(filter(None, str(given).split(",")))
    return [Path(path).expanduser() for path in given]


def read_all(given: Location | Sequence[Location], missing: Sequence[str] = ()) -> Saved:
    """Several, in a list or parted by commas, are an ensemble. `missing` names more gaps."""
    paths = paths_of(given)
    members = [
        model_file.read(path).map(
            lambda one: replace(one, encoding=one.encoding.with_missing(missing))
        )
        for path in paths
    ]
    if len(members) == 1:
        return members[0]
    _check_members(members, paths)
    return SavedGroup(members)


def open_saved(
    saved: Saved, precision: str = "fp32", combine: str = "mean", forward: Forward | None = None
) -> Any:
    return task_of(saved.singles()[0].encoding).open(saved, precision, combine, forward)


def load(
    path: Location | Sequence[Location],
    precision: str = "fp32",
    *,
    combine: str = "mean",
    forward: Forward | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    allow_unseen: Sequence[str] = (),
    missing: Sequence[object] = (),
) -> Model | Translator | LanguageModel:
    """Open a run folder or a model file, or several as an ensemble.

    `forward` is for a model of format version 1, which does not store its own network. The last
    four are the options of `predict`.
    """
    checked = build(
        EvaluateConfig, {"precision": precision, "combine": combine, "missing": missing}
    )
    saved = read_all(path, checked.missing)
    model: Model | Translator | LanguageModel = open_saved(
        saved, checked.compute.precision, checked.combine, forward
    )
    if isinstance(model, Model):
        model.spelling = SpellingConfig(decimal, dates, allow_unseen)  # type: ignore[arg-type]
    return model
