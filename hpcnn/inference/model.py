"""A trained model of classes or numbers. It needs no MPI."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np

from hpcnn.autodiff.layout import Layout
from hpcnn.autodiff.passes import Pass
from hpcnn.config import PredictConfig, SpellingConfig
from hpcnn.data.array_features import ArrayFeatures
from hpcnn.data.arrays import ArraySource
from hpcnn.data.encoding import Encoding
from hpcnn.data.formats import table_in_memory
from hpcnn.data.image_features import ImageFeatures
from hpcnn.data.images import ImageSource
from hpcnn.data.rows import Rows
from hpcnn.data.source import CHUNK_VALUES, Source
from hpcnn.data.target import Classes, Label, Values, by_name
from hpcnn.errors import UserError
from hpcnn.formats.calibration import Calibration
from hpcnn.inference import intervals
from hpcnn.inference.frozen import frozen
from hpcnn.inference.jacobian import Jacobian
from hpcnn.inference.ranges import Range
from hpcnn.inference.variables import variables_of
from hpcnn.kernels import Array
from hpcnn.models.losses import Loss
from hpcnn.models.network import Network
from hpcnn.models.rows import RowProgram


class Model(ABC):
    """Takes raw inputs, and answers in the label's own terms. Threads may share it."""

    encoding: Encoding
    spelling = SpellingConfig()  # how it reads a data frame
    precision = "fp32"
    calibration: Calibration | None = None
    knows_range = False  # of its training inputs

    @property
    @abstractmethod
    def loss(self) -> Loss:
        """The one that it was trained with."""

    @cached_property
    def input_names(self) -> list[str]:
        """Those of a table's numeric columns that it uses, or all the places in an array's row."""
        return [variable.name for variable in variables_of(self.encoding.features)]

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

    def outputs_and_spreads(self, rows: Rows) -> tuple[Array, Array | None]:
        """With the standard deviation of any members' outputs."""
        return self.outputs(rows), None

    @abstractmethod
    def derivatives(self, rows: Rows) -> Array:
        """`jacobian` for encoded rows."""

    @abstractmethod
    def outside(self, rows: Rows) -> Array:
        """`outside_range` for encoded rows."""

    def interval_errors(self, coverage: float) -> Array:
        """What each target's interval is made from, if this model can give one."""
        if not isinstance(self.encoding.target, Values):
            raise UserError("intervals are for numbers, and this model predicts classes")
        if not self.calibration:
            raise UserError(
                "this model has no calibration, so it gives no intervals: train it with "
                "validation rows, and an ensemble with --members"
            )
        if self.precision != "fp32":
            raise UserError(f"intervals are calibrated in fp32, and not in {self.precision}")
        return intervals.error_at(self.calibration, coverage)

    def outputs_and_half_widths(self, errors: Array, rows: Rows) -> Array:
        """[2, rows, targets], from `interval_errors`."""
        outputs, spreads = self.outputs_and_spreads(rows)
        if self.calibration and self.calibration.floors is not None and spreads is not None:
            errors = errors * (spreads + self.calibration.floors)
        return np.stack(np.broadcast_arrays(outputs, errors))

    def _chunks_of(self, x: Any) -> Iterable[Rows]:
        features = self.encoding.features
        if isinstance(features, ImageFeatures):
            source: Source = (
                ImageSource.of_folder(Path(x), "test")
                if isinstance(x, str | Path)
                else ImageSource(x)
            )
        elif isinstance(features, ArrayFeatures):
            if type(x) is np.ndarray and x.dtype.kind in "buif" and x.size <= CHUNK_VALUES:
                return [Rows(features.encode(x))]
            source = ArraySource("x", features.gathered(x), None)
        else:
            source = table_in_memory(x, self.spelling)
        return (rows for rows, _ in source.unlabelled_chunks(self.encoding))

    def _over(self, x: Any, answer: Callable[[Rows], Array], dtype: type, *each: int) -> Array:
        """The answers for raw inputs. A row's have this type and shape."""
        parts = list(map(answer, self._chunks_of(x)))
        if len(parts) == 1:
            return parts[0]
        return np.concatenate([np.empty((0, *each), dtype), *parts])

    def _outputs_for(self, x: Any) -> Array:
        return self._over(x, self.outputs, np.float32, self.encoding.target.width)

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

    def predict_interval(self, x: Any, coverage: float = 0.9) -> tuple[Array, Array]:
        """Lower and upper ends, shaped as by `predict`, that hold this share of the true values."""
        errors = self.interval_errors(PredictConfig(interval=coverage).interval or 0.9)

        def answer(rows: Rows) -> Array:
            return self.outputs_and_half_widths(errors, rows).swapaxes(0, 1)

        found = self._over(x, answer, np.float32, 2, len(errors)).swapaxes(0, 1)
        lower, upper = intervals.ends_of(target := cast(Values, self.encoding.target), *found)
        return target.shaped(lower), target.shaped(upper)

    def jacobian(self, x: Any) -> Array:
        """[rows, outputs, inputs]: derivatives of the values or probabilities by `input_names`."""
        target = self.encoding.target
        found = self._over(x, self.derivatives, np.float64, target.width, len(self.input_names))
        return found if isinstance(target, Classes) else target.with_blanks(found)

    def outside_range(self, x: Any) -> Array:
        """[rows, inputs]: which values are below or above all those of the training data."""
        if not self.knows_range:
            raise UserError("this model was saved without the range of any numeric inputs")
        return self._over(x, self.outside, bool, len(self.input_names))


class SingleModel(Model):
    """One network, with its weights packed once."""

    def __init__(
        self,
        network: Network,
        encoding: Encoding,
        tensors: dict[str, Array],
        precision: str = "fp32",
        extent: Array | None = None,
    ) -> None:
        self.encoding, self._network, self.precision = encoding, network, precision
        self._extent, self.knows_range = extent, extent is not None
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
            (self._network, self.encoding, self._tensors, self.precision, self._extent),
            {"spelling": self.spelling, "calibration": self.calibration},
        )

    @cached_property
    def _jacobian(self) -> Jacobian:
        return Jacobian(self._network, self.encoding, self._tensors)

    def derivatives(self, rows: Rows) -> Array:
        return self._jacobian(rows, self.outputs(rows))

    @cached_property
    def _range(self) -> Range:
        assert self._extent is not None
        return Range(variables_of(self.encoding.features), self._extent)

    def outside(self, rows: Rows) -> Array:
        return self._range.outside(rows.x)

    def outputs(self, rows: Rows) -> Array:
        if not hasattr(self._per_thread, "run"):
            self._per_thread.run = Pass(self._parameters, Layout(), self.precision)
        run, size, step = self._per_thread.run, rows.size, self._network.inference_rows
        if 0 < size <= step:
            run.begin(range(size), size)
            return self._program(run, rows).data.copy()
        outputs = np.empty((size, self.encoding.target.width), np.float32)
        for start in range(0, size, step):
            outputs[start : start + step] = self.outputs(rows.select(slice(start, start + step)))
        return outputs
