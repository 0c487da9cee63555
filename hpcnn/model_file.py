"""model.safetensors: the weights, with all that is needed to use them. See docs/files.md."""

import json
import math
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open

from hpcnn.config import ModelConfig
from hpcnn.data.encoding import Encoding
from hpcnn.errors import UserError
from hpcnn.kernels import Array

NAME = "model.safetensors"
FORMAT, VERSION = "hpcnn-model", 1


Tensors = Iterable[tuple[str, tuple[int, ...], Iterable[Array]]]
"""Each tensor's name, shape, and rows in strips."""


@dataclass(frozen=True)
class SavedModel:
    architecture: ModelConfig | None  # None for a user's own forward function
    encoding: Encoding
    tensors: dict[str, Array]

    def serialised(self) -> Iterator[bytes | memoryview]:
        tensors = ((name, tensor.shape, [tensor]) for name, tensor in self.tensors.items())
        return serialise(self.architecture, self.encoding, tensors)


def serialise(
    architecture: ModelConfig | None, encoding: Encoding, tensors: Tensors
) -> Iterator[bytes | memoryview]:
    """The file, piece by piece. The library's writer would need the whole model on one rank."""
    text, tensors = encoding.to_json().encode(), list(tensors)
    model = json.dumps(architecture and asdict(architecture))
    header: dict[str, object] = {
        "__metadata__": {"format": FORMAT, "version": str(VERSION), "model": model}
    }
    entries = [(name, "F32", 4, shape) for name, shape, _ in tensors]
    start = 0
    for name, dtype, item_size, shape in [*entries, ("encoding", "U8", 1, (len(text),))]:
        stop = start + item_size * math.prod(shape)
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [start, stop]}
        start = stop
    head = json.dumps(header).encode()
    head += b" " * (-len(head) % 8)
    yield len(head).to_bytes(8, "little") + head
    for _, _, strips in tensors:
        for strip in strips:
            yield np.ascontiguousarray(strip, "<f4").data
    yield text


def read(path: Path) -> SavedModel:
    """From a model file, or from the run folder that holds one."""
    path = path / NAME if path.is_dir() else path
    if not path.is_file():
        raise UserError(f"there is no model at {path}")
    try:
        with safe_open(path, "np") as file:
            about = file.metadata() or {}
            if about.get("format") != FORMAT:
                raise UserError(f"{path} is not an hpcnn model")
            if int(about["version"]) > VERSION:
                raise UserError(f"{path} has format {about['version']}, which needs a newer hpcnn")
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        encoding = Encoding.from_json(tensors.pop("encoding").tobytes())
        model = json.loads(about["model"])
        return SavedModel(model and ModelConfig(**model), encoding, tensors)
    except UserError:
        raise
    except (SafetensorError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path} is damaged or is not an hpcnn model: {error}") from error
