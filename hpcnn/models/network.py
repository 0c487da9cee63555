"""A forward function, with the shape of what goes in and what comes out."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from hpcnn.data.encoding import Encoding
from hpcnn.data.rows import Rows
from hpcnn.errors import UserError
from hpcnn.kernels import Kernels
from hpcnn.ops import Tape, Tensor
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
        outputs = self.forward(tape, Tensor(rows.x, None, False), self.encoding.target.width)
        return tape.layout.whole_rows(tape, outputs)

    def declare(self, kernels: Kernels, layout: Layout) -> Parameters:
        """Find the parameters that this rank keeps, by a pass over no rows."""
        parameters = Parameters(kernels)
        no_rows = Rows(kernels.empty(0).reshape(0, self.encoding.features.width))
        width, wanted = self(Tape(parameters, layout), no_rows).width, self.encoding.target.width
        if width != wanted:
            raise UserError(f"forward gives {width} outputs, but the target needs {wanted}")
        return parameters
