"""The fully connected layer."""

from hpcnn.errors import UserError
from hpcnn.ops.elementwise import RECTIFIER_SLOPES, activate
from hpcnn.ops.layer import Layer, precision_of
from hpcnn.ops.parameters import Parameter
from hpcnn.ops.tape import Tape
from hpcnn.ops.tensor import Tensor


def _declare(tape: Tape, x: Tensor, name: str, width: int) -> None:
    rows, columns, has_bias = tape.layout.weight_block(x, width)
    bound = max(x.width, 1) ** -0.5
    declare = tape.parameters.declare
    declare(Parameter(f"{name}.weight", (x.width, width), rows, columns, bound, uses=1))
    declare(Parameter(f"{name}.bias", (1, width), range(has_bias), columns, bound))


def dense(tape: Tape, x: Tensor, name: str, width: int, activation: str | None = None) -> Tensor:
    """activation(x W + b). Calls with the same name share W and b."""
    x = tape.layout.for_product(tape, x, name)
    known = tape.parameters.by_name
    if f"{name}.weight" not in known:
        _declare(tape, x, name, width)
    slope = RECTIFIER_SLOPES.get(activation)
    weight = known[f"{name}.weight"]
    layer = Layer(tape, weight, known[f"{name}.bias"], slope, precision_of(weight, tape.precision))
    if layer.weight.shape != (x.width, width):
        raise UserError(f"layer {name} is {layer.weight.shape}, but is used as {x.width, width}")
    y = tape.layout.product(tape, x, layer)
    return activate(tape, y, activation) if activation and slope is None else y
