"""model.safetensors: the weights, with all that is needed to use them. See docs/files.md."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from hpcnn.config import ModelConfig
from hpcnn.data.encoding import AnyEncoding, from_json, to_json
from hpcnn.errors import UserError
from hpcnn.kernels import Array
from hpcnn.tensor_file import Format, Pieces, Tensors, text_of

NAME = "model.safetensors"
FORMAT = Format("hpcnn-model", 1)


@dataclass(frozen=True)
class SavedModel:
    architecture: ModelConfig  # names no model for a user's own forward function
    encoding: AnyEncoding
    tensors: dict[str, Array]

    def serialised(self) -> Pieces:
        tensors = ((name, tensor.shape, [tensor]) for name, tensor in self.tensors.items())
        return serialise(self.architecture, self.encoding, tensors)


def serialise(architecture: ModelConfig, encoding: AnyEncoding, tensors: Tensors) -> Pieces:
    about = {"model": json.dumps(asdict(architecture))}
    return FORMAT.serialise(about, tensors, to_json(encoding))


def locate(path: Path) -> Path:
    """A model file, or the one in a run folder."""
    path = path / NAME if path.is_dir() else path
    if not path.is_file():
        raise UserError(f"there is no model at {path}")
    return path


def read(path: Path, with_tensors: bool = True) -> SavedModel:
    with FORMAT.open(locate(path)) as file:
        names = [name for name in file.offset_keys() if name not in ("json", "checksum")]
        tensors = {name: file.get_tensor(name) for name in names if with_tensors}
        model = json.loads(file.metadata()["model"])
        return SavedModel(ModelConfig(**model), from_json(text_of(file)), tensors)
