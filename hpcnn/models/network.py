"""A forward function, with the shape of what goes in and what comes out."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from hpcnn.data.encoding import Encoding
from hpcnn.data.rows import Rows
from hpcnn.errors import UserError
from hpcnn.kernels import Kernels
from hpcnn.ops import Tape, Tensor
from hpcnn.ops.inputs import append_embeddings, expand
from hpcnn.ops.layout import Layout
from hpcnn.ops.parameters import Parameters

Forward: TypeAlias = Callable[[Tape, Tensor, int], Tensor]
"""From a tape, the encoded inputs and the number of outputs, to logits or values."""


@dataclass(frozen=True)
class Network:
    forward: Forward
    encoding: Encoding

    def __call__(self, tape: Tape, rows: Rows) -> Tensor:
        """The outputs for this rank's rows, each of them whole."""
        features = self.encoding.features
        x = expand(tape, rows.x, features.expansion)
        if rows.ids is not None:
            x = append_embeddings(tape, x, rows.ids, sum(features.vocabularies))
        outputs = self.forward(tape, x, self.encoding.target.width)
        return tape.layout.whole_rows(tape, outputs)

    def declare(self, kernels: Kernels, layout: Layout) -> Parameters:
        """Find the parameters that this rank keeps, by a pass over no rows."""
        parameters = Parameters(kernels)
        expansion, fields = (
            self.encoding.features.expansion,
            len(self.encoding.features.vocabularies),
        )
        x = kernels.empty(0).reshape(0, expansion.plain + len(expansion.sizes))
        no_rows = Rows(x, ids=np.empty((0, fields), np.int32) if fields else None)
        width, wanted = self(Tape(parameters, layout), no_rows).width, self.encoding.target.width
        if width != wanted:
            raise UserError(f"forward gives {width} outputs, but the target needs {wanted}")
        return parameters
