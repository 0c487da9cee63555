"""model.safetensors: the weights, with all that is needed to use them. See docs/files.md."""

import json
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, TypeAlias

from hpcnn.config import ModelConfig
from hpcnn.data.encoding import AnyEncoding, from_json, to_json
from hpcnn.errors import UserError
from hpcnn.formats.calibration import Calibration
from hpcnn.formats.tensor_file import Format, Pieces, Tensors, text_of
from hpcnn.kernels import Array

NAME = "model.safetensors"
FORMAT = Format("hpcnn-model", 2)
RANGE, ERRORS, FLOORS = "hpcnn/range", "hpcnn/errors", "hpcnn/floors"  # tensors, but no weights


class _Checked(ABC):
    @abstractmethod
    def serialised(self) -> Pieces: ...

    def checksum(self) -> bytes:
        return bytes(deque(self.serialised(), maxlen=1)[0])


@dataclass(frozen=True)
class SavedModel(_Checked):
    architecture: ModelConfig  # names no model for a user's own forward function
    encoding: AnyEncoding
    tensors: dict[str, Array]
    network: dict[str, Any] | None = None  # its graphs, which version 1 lacks
    extent: Array | None = None  # the least and greatest encoded inputs in training
    calibration: Calibration | None = None

    def singles(self) -> "list[SavedModel]":
        return [self]

    def map(self, change: "Callable[[SavedModel], SavedModel]") -> "Saved":
        return change(self)

    def serialised(self) -> Pieces:
        return serialise(self, _whole(self.tensors))


@dataclass(frozen=True)
class SavedGroup(_Checked):
    """An ensemble or, with a rule, a cascade."""

    members: "list[Saved]"
    rule: dict[str, Any] | None = None
    calibration: Calibration | None = None  # a file keeps none of the members' own

    def singles(self) -> list[SavedModel]:
        return [single for member in self.members for single in member.singles()]

    def map(self, change: Callable[[SavedModel], SavedModel]) -> "Saved":
        return replace(self, members=[member.map(change) for member in self.members])

    def serialised(self) -> Pieces:
        singles = self.singles()
        tensors = {
            f"{n}/{name}": tensor
            for n, one in enumerate(singles)
            for name, tensor in (one.tensors | {RANGE: one.extent}).items()
        }
        text = json.dumps([to_json(single.encoding) for single in singles])
        return _file(self, _whole(tensors), text)


Saved: TypeAlias = SavedModel | SavedGroup


def _outline(saved: Saved) -> dict[str, Any]:
    if isinstance(saved, SavedModel):
        return asdict(saved.architecture) | {"network": saved.network}
    return {"parts": list(map(_outline, saved.members)), "rule": saved.rule}


def _whole(tensors: Mapping[str, Array | None]) -> Tensors:
    return ((name, t.shape, [t]) for name, t in tensors.items() if t is not None)


def _file(saved: Saved, tensors: Tensors, text: str) -> Pieces:
    about = {"model": json.dumps(_outline(saved))}
    if found := saved.calibration:
        about["error_ranks"] = json.dumps(found.ranks)
        tensors = chain(tensors, _whole({ERRORS: found.errors, FLOORS: found.floors}))
    return FORMAT.serialise(about, tensors, text)


def _calibration_in(file: Any) -> Calibration | None:
    if not (ranks := file.metadata().get("error_ranks")):
        return None
    floors = file.get_tensor(FLOORS) if FLOORS in file.offset_keys() else None
    return Calibration(json.loads(ranks), file.get_tensor(ERRORS), floors)


def serialise(model: SavedModel, tensors: Tensors) -> Pieces:
    """With these tensors, which may arrive in strips, in place of its own."""
    return _file(model, chain(tensors, _whole({RANGE: model.extent})), to_json(model.encoding))


def locate(path: Path) -> Path:
    """A model file, or the one in a run folder."""
    path = path / NAME if path.is_dir() else path
    if not path.is_file():
        raise UserError(f"there is no model at {path}")
    return path


def read(path: Path, with_tensors: bool = True) -> Saved:
    with FORMAT.open(locate(path)) as file:
        names = [n for n in file.offset_keys() if n not in ("json", "checksum", ERRORS, FLOORS)]
        outline, text = json.loads(file.metadata()["model"]), text_of(file)
        parts = enumerate(json.loads(text)) if "parts" in outline else [(None, text)]
        singles = iter(parts)

        def rebuilt(outline: dict[str, Any]) -> Saved:
            if "parts" in outline:
                return SavedGroup(list(map(rebuilt, outline["parts"])), outline["rule"])
            number, encoding = next(singles)
            prefix = "" if number is None else f"{number}/"
            own = (name for name in names if with_tensors and name.startswith(prefix))
            tensors = {name.removeprefix(prefix): file.get_tensor(name) for name in own}
            network, extent = outline.pop("network", None), tensors.pop(RANGE, None)
            return SavedModel(ModelConfig(**outline), from_json(encoding), tensors, network, extent)

        return replace(rebuilt(outline), calibration=_calibration_in(file))
