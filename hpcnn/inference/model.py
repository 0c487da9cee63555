"""A trained model of classes or numbers. It needs no MPI."""

import threading
from abc import ABC, abstractmethod
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from hpcnn.autodiff.layout import Layout
from hpcnn.autodiff.passes import Pass
from hpcnn.config import SpellingConfig
from hpcnn.data.array_features import ArrayFeatures
from hpcnn.data.arrays import ArraySource
from hpcnn.data.encoding import Encoding
from hpcnn.data.formats import table_in_memory
from hpcnn.data.image_features import ImageFeatures
from hpcnn.data.images import ImageSource
from hpcnn.data.rows import Rows
from hpcnn.data.source import CHUNK_VALUES, Source
from hpcnn.data.target import Classes, Label, by_name
from hpcnn.errors import UserError
from hpcnn.inference.frozen import frozen
from hpcnn.kernels import Array
from hpcnn.models.losses import Loss
from hpcnn.models.network import Network
from hpcnn.models.rows import RowProgram


class Model(ABC):
    """Takes raw inputs, and answers in the label's own terms. Threads may share it."""

    encoding: Encoding
    spelling = SpellingConfig()  # how it reads a data frame

    @property
    @abstractmethod
    def loss(self) -> Loss:
        """The one that it was trained with."""

    @property
    def classes(self) -> list[Label]:
        """The order of the columns of `predict_proba`."""
        return self._classes().labels

    def _classes(self) -> Classes:
        if not isinstance(self.encoding.target, Classes):
            raise UserError("this model predicts numbers, so it has no classes")
        return self.encoding.target

    @abstractmethod
    def outputs(self, rows: Rows) -> Array:
        """The logits or scaled values for encoded rows."""

    def _outputs_for(self, x: Any) -> Array:
        features = self.encoding.features
        if isinstance(features, ImageFeatures):
            source: Source = (
                ImageSource.of_folder(Path(x), "test")
                if isinstance(x, str | Path)
                else ImageSource(x)
            )
        elif isinstance(features, ArrayFeatures):
            if type(x) is np.ndarray and x.dtype.kind in "buif" and x.size <= CHUNK_VALUES:
                return self.outputs(Rows(features.encode(x)))
            source = ArraySource("x", features.gathered(x), None)
        else:
            source = table_in_memory(x, self.spelling)
        chunks = source.unlabelled_chunks(self.encoding)
        none = np.empty((0, self.encoding.target.width), np.float32)
        return np.concatenate([none, *(self.outputs(rows) for rows, _ in chunks)])

    def predict(self, x: Any) -> Array:
        """A label or a number for each row, or numbers in the target's shape."""
        target = self.encoding.target
        answers = target.decode(self._outputs_for(x))
        return answers if isinstance(target, Classes) else target.shaped(answers)

    def predict_arrays(self, x: Any) -> dict[str, Array]:
        """Each target by its name, in its own shape."""
        return by_name(self.encoding.target, self.encoding.target.decode(self._outputs_for(x)))

    def predict_proba(self, x: Any) -> Array:
        return self._classes().probabilities(self._outputs_for(x), in_place=True)


class SingleModel(Model):
    """One network, with its weights packed once."""

    def __init__(
        self,
        network: Network,
        encoding: Encoding,
        tensors: dict[str, Array],
        precision: str = "fp32",
    ) -> None:
        self.encoding, self._network, self._precision = encoding, network, precision
        self._program = RowProgram(network.graph, encoding)
        self._tensors, self._parameters = tensors, frozen(network, tensors, precision)
        self._per_thread = threading.local()

    @cached_property
    def loss(self) -> Loss:
        return Loss(self._network.loss)

    def __reduce__(self) -> tuple[Any, ...]:
        """The weights are packed again, for the processor that the copy finds itself on."""
        return (
            SingleModel,
            (self._network, self.encoding, self._tensors, self._precision),
            {"spelling": self.spelling},
        )

    def outputs(self, rows: Rows) -> Array:
        if not hasattr(self._per_thread, "run"):
            self._per_thread.run = Pass(self._parameters, Layout(), self._precision)
        run, size, step = self._per_thread.run, rows.size, self._network.inference_rows
        if 0 < size <= step:
            run.begin(range(size), size)
            return self._program(run, rows).data.copy()
        outputs = np.empty((size, self.encoding.target.width), np.float32)
        for start in range(0, size, step):
            outputs[start : start + step] = self.outputs(rows.select(slice(start, start + step)))
        return outputs
