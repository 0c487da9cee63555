"""What training and inference ask of a model, and the kind that is one forward function."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import ClassVar, TypeAlias

import numpy as np

from hpcnn import ops
from hpcnn.data.encoding import Encoding
from hpcnn.data.rows import Rows
from hpcnn.data.target import Classes
from hpcnn.errors import UserError
from hpcnn.kernels import Kernels
from hpcnn.ops import Tape, Tensor
from hpcnn.ops.inputs import embed, expand
from hpcnn.ops.layout import Layout
from hpcnn.ops.losses import soft_loss
from hpcnn.ops.parameters import Parameters

Forward: TypeAlias = Callable[[Tape, Tensor, int], Tensor]
"""From a tape, the encoded inputs and the number of outputs, to logits or values."""

EMBEDDING_WIDTH, EMBEDDING_BOUND = 16, 0.05


class Network(ABC):
    @property
    @abstractmethod
    def beyond_cannon(self) -> str | None:
        """What it has that Cannon's product cannot train."""

    @property
    @abstractmethod
    def ids_an_example(self) -> int:
        """The rows of the embedding table that an example looks up."""

    @abstractmethod
    def loss(self, tape: Tape, rows: Rows, divisor: int) -> float:
        """Summed over this rank's rows. Its gradient is taken over `divisor`."""

    def terms(self, rows: Rows) -> int:
        """What that loss is a sum over."""
        return rows.size

    @abstractmethod
    def pass_over_nothing(self, tape: Tape) -> None: ...

    def declare(self, kernels: Kernels, layout: Layout) -> Parameters:
        """Find the parameters that this rank keeps."""
        parameters = Parameters(kernels)
        self.pass_over_nothing(Tape(parameters, layout))
        return parameters


@dataclass(frozen=True)
class RowNetwork(Network):
    """Gives a row of outputs for each example."""

    encoding: Encoding
    temperature: float = field(default=1.0, kw_only=True)  # at which a teacher gave its shares

    inference_rows: ClassVar[int] = 504  # keeps activations in cache, in whole tiles
    normalises: ClassVar[bool] = False  # has statistics to measure before it is scored

    @property
    def ids_an_example(self) -> int:
        return len(self.encoding.features.vocabularies)

    @abstractmethod
    def __call__(self, tape: Tape, rows: Rows) -> Tensor:
        """The outputs for this rank's rows, each of them whole."""

    def loss(self, tape: Tape, rows: Rows, divisor: int) -> float:
        assert rows.y is not None
        tape.divisor = divisor
        if rows.y.ndim == 2 and isinstance(self.encoding.target, Classes):
            return soft_loss(tape, self(tape, rows), rows.y, self.temperature, divisor)
        return ops.loss(tape, self(tape, rows), rows.y, rows.weights, divisor)

    def pass_over_nothing(self, tape: Tape) -> None:
        x, fields = tape.buffer(0, self.encoding.features.expansion.columns), self.ids_an_example
        width = self(tape, Rows(x, ids=np.empty((0, fields), np.int32) if fields else None)).width
        if width != (wanted := self.encoding.target.width):
            raise UserError(f"forward gives {width} outputs, but the target needs {wanted}")


@dataclass(frozen=True)
class Stack(RowNetwork):
    """A forward function over the inputs, and the embeddings beside them."""

    forward: Forward
    embedding: int = EMBEDDING_WIDTH

    @property
    def beyond_cannon(self) -> str | None:
        return (
            "the embeddings that this table needs" if self.encoding.features.vocabularies else None
        )

    def __call__(self, tape: Tape, rows: Rows) -> Tensor:
        features = self.encoding.features
        x = expand(tape, rows.x, features.expansion)
        if rows.ids is not None:
            shape = sum(features.vocabularies), self.embedding
            x, _ = embed(tape, x, rows.ids, shape, self.embedding, EMBEDDING_BOUND)
        return tape.layout.whole_rows(tape, self.forward(tape, x, self.encoding.target.width))
