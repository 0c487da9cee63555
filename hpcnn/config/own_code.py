"""Options that may name a user's own function."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hpcnn.config.catalogue import MODELS
from hpcnn.config.options import Kind, one_of
from hpcnn.errors import UserError

OWN = "own"  # stands for a function wherever its name would be stored
LOSSES = ("mse", "mae", "huber", "poisson")
Function = Callable[..., Any] | str  # or FILE.py:FUNCTION


def names_a_function(value: object) -> bool:
    return bool(re.fullmatch(r".+\.py:\w+", str(value)))


def file_and_name(function: str) -> tuple[Path, str]:
    file, _, name = function.rpartition(":")
    return Path(file).expanduser(), name


def is_own(value: object) -> bool:
    return callable(value) or value == OWN or names_a_function(value)


def _model(value: object) -> object:
    if callable(value):
        raise UserError("give your function as forward=, not model=")
    return value if names_a_function(value) else one_of(*MODELS).read(value)


def _loss(value: object) -> object:
    if is_own(value):
        return OWN if callable(value) else value
    name, _, level = str(value).lower().partition(":")
    if name == "quantile" and 0 < float(level) < 1:
        return f"quantile:{float(level)}"
    return one_of(*LOSSES).read(value)


MODEL = Kind("NAME|FILE.py:FUNCTION", f"one of {', '.join(MODELS)}, or FILE.py:FUNCTION", _model)
LOSS = Kind(
    "NAME|FILE.py:FUNCTION",
    f"one of {', '.join(LOSSES)}, quantile:Q with Q between 0 and 1, or FILE.py:FUNCTION",
    _loss,
)


@dataclass(frozen=True)
class OwnCode:
    """Only functions that this very command was given may run, and none that a file names."""

    forward: Function | None = None
    loss: Function | None = None
    stored: dict[str, Any] | None = None  # the network of the checkpoint, or of the model in --init

    def resuming(self, stored: dict[str, Any] | None, options: dict[str, Any]) -> "OwnCode":
        """A run that has recorded a function goes on when its file has gone."""

        def kept(function: Function | None, before: object) -> Function | None:
            is_gone = function == before and not file_and_name(str(function))[0].exists()
            return None if stored and is_gone else function

        return OwnCode(
            kept(self.forward, options["model"]), kept(self.loss, options.get("loss")), stored
        )

    @staticmethod
    def from_values(values: dict[str, Any]) -> "OwnCode":
        model, loss = values.get("model"), values.get("loss")
        if (forward := values.get("forward")) and not is_own(forward):
            raise UserError(f"forward must be a function, not {forward!r}")
        return OwnCode(
            forward or (model if names_a_function(model) else None),
            loss if callable(loss) or names_a_function(loss) else None,
        )
