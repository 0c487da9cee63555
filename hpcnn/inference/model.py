"""A trained model, with its weights packed once. It needs no MPI."""

import os
import threading
from pathlib import Path
from typing import Any

import numpy as np

from hpcnn import model_file
from hpcnn.config import ComputeConfig, SpellingConfig
from hpcnn.data.encoding import ArrayFeatures, ImageFeatures
from hpcnn.data.formats import source_in_memory
from hpcnn.data.images import ImageSource
from hpcnn.data.rows import Rows
from hpcnn.data.source import Source
from hpcnn.data.target import Classes, Label
from hpcnn.errors import UserError
from hpcnn.kernels import Array, cpu
from hpcnn.models.catalogue import network_of
from hpcnn.models.network import Forward
from hpcnn.ops import Tape
from hpcnn.ops.layer import precision_of
from hpcnn.ops.layout import Layout


class Model:
    """Takes raw inputs, and answers in the label's own terms. Threads may share it."""

    def __init__(
        self, saved: model_file.SavedModel, forward: Forward | None = None, precision: str = "fp32"
    ) -> None:
        if not (saved.architecture.model or forward):
            raise UserError(
                "this model has its own forward function: use hpcnn.load(path, forward=...)"
            )
        self.encoding = saved.encoding
        self._precision = precision
        own = None if saved.architecture.model else forward
        self._network = network_of(saved.architecture, saved.encoding, own)
        self._parameters = self._network.declare(cpu, Layout())
        self._parameters.freeze()
        for parameter in self._parameters:
            values = saved.tensors.get(parameter.name)
            if values is None or values.shape != parameter.shape or values.dtype != np.float32:
                raise UserError(
                    f"the model file has no {parameter.name} of shape {parameter.shape}"
                )
            is_weight = parameter.name.endswith(".weight")
            parameter.values = (
                cpu.Packed(values, precision_of(values, precision)) if is_weight else values
            )
        self._per_thread = threading.local()

    @property
    def classes(self) -> list[Label]:
        """The order of the columns of `predict_proba`."""
        return self._classes().labels

    def _classes(self) -> Classes:
        if not isinstance(self.encoding.target, Classes):
            raise UserError("this model predicts numbers, so it has no classes")
        return self.encoding.target

    def outputs(self, rows: Rows) -> Array:
        """The logits or scaled values for encoded rows."""
        if not hasattr(self._per_thread, "tape"):
            self._per_thread.tape = Tape(self._parameters, Layout(), self._precision)
        tape, step = self._per_thread.tape, self._network.inference_rows
        outputs = np.empty((rows.size, self.encoding.target.width), np.float32)
        for start in range(0, rows.size, step):
            batch = rows.select(slice(start, start + step)) if rows.size > step else rows
            tape.begin(range(batch.size), batch.size)
            outputs[start : start + step] = self._network(tape, batch).data
        return outputs

    def _outputs_for(self, x: Any) -> Array:
        features = self.encoding.features
        if isinstance(features, ImageFeatures):
            source: Source = (
                ImageSource.of_folder(Path(x), "test")
                if isinstance(x, str | Path)
                else ImageSource(x)
            )
        elif isinstance(features, ArrayFeatures):
            return self.outputs(Rows(features.encode(np.asarray(x))))
        else:
            source = source_in_memory(x, SpellingConfig())
        chunks = source.unlabelled_chunks(self.encoding)
        none = np.empty((0, self.encoding.target.width), np.float32)
        return np.concatenate([none, *(self.outputs(rows) for rows, _ in chunks)])

    def predict(self, x: Any) -> Array:
        """A label or a number for each row, or a row of numbers if there are several targets."""
        answers = self.encoding.target.decode(self._outputs_for(x))
        return answers[:, 0] if answers.shape[1:] == (1,) else answers

    def predict_proba(self, x: Any) -> Array:
        return self._classes().probabilities(self._outputs_for(x))


def load(
    path: str | os.PathLike[str], precision: str = "fp32", *, forward: Forward | None = None
) -> Model:
    """Open a run folder, or a model file. One trained with its own `forward` needs that again."""
    return Model(model_file.read(Path(path)), forward, ComputeConfig(precision).precision)
