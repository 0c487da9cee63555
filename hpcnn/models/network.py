"""What training and inference ask of a model, and the kind that is one forward function."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, TypeAlias

import numpy as np

from hpcnn import ops
from hpcnn.data.encoding import Encoding
from hpcnn.data.rows import Rows
from hpcnn.errors import UserError
from hpcnn.kernels import Kernels
from hpcnn.ops import Tape, Tensor
from hpcnn.ops.inputs import embed, expand
from hpcnn.ops.layout import Layout
from hpcnn.ops.parameters import Parameters

Forward: TypeAlias = Callable[[Tape, Tensor, int], Tensor]
"""From a tape, the encoded inputs and the number of outputs, to logits or values."""

EMBEDDING_WIDTH, EMBEDDING_BOUND = 16, 0.05


@dataclass(frozen=True)
class Network(ABC):
    encoding: Encoding

    inference_rows: ClassVar[int] = 504  # keeps activations in cache, in whole tiles
    normalises: ClassVar[bool] = False  # has statistics to measure before it is scored

    @property
    @abstractmethod
    def beyond_cannon(self) -> str | None:
        """What it has that Cannon's product cannot train."""

    @abstractmethod
    def __call__(self, tape: Tape, rows: Rows) -> Tensor:
        """The outputs for this rank's rows, each of them whole."""

    def loss(self, tape: Tape, rows: Rows, divisor: int) -> float:
        """Summed over this rank's rows. Its gradient is taken over `divisor`."""
        assert rows.y is not None
        return ops.loss(tape, self(tape, rows), rows.y, rows.weights, divisor)

    def declare(self, kernels: Kernels, layout: Layout) -> Parameters:
        """Find the parameters that this rank keeps, by a pass over no rows."""
        parameters, features = Parameters(kernels), self.encoding.features
        x = kernels.empty(0).reshape(0, features.expansion.plain + len(features.expansion.sizes))
        ids = np.empty((0, len(features.vocabularies)), np.int32) if features.vocabularies else None
        width = self(Tape(parameters, layout), Rows(x, ids=ids)).width
        if width != (wanted := self.encoding.target.width):
            raise UserError(f"forward gives {width} outputs, but the target needs {wanted}")
        return parameters


@dataclass(frozen=True)
class Stack(Network):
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
