"""The fully connected layer."""

from hpcnn.errors import UserError
from hpcnn.ops.elementwise import RECTIFIER_SLOPES, activate
from hpcnn.ops.layer import Layer, precision_of
from hpcnn.ops.parameters import Parameter
from hpcnn.ops.tape import Tape
from hpcnn.ops.tensor import Tensor

FEW_ROWS = 8  # do not repay converting the weights. Packed ones keep their own precision


def _layer(tape: Tape, x: Tensor, name: str, width: int, activation: str | None) -> Layer:
    known, declare = tape.parameters.by_name, tape.parameters.declare
    if f"{name}.weight" not in known:
        rows, columns, has_bias = tape.layout.weight_block(x, width)
        bound = max(x.width, 1) ** -0.5
        declare(Parameter(f"{name}.weight", (x.width, width), rows, columns, bound, uses=1))
        declare(Parameter(f"{name}.bias", (1, width), range(has_bias), columns, bound))
    weight, bias = known[f"{name}.weight"], known[f"{name}.bias"]
    if weight.shape != (x.width, width):
        raise UserError(f"layer {name} is {weight.shape}, but is used as {x.width, width}")
    precision = "fp32" if len(x.data) < FEW_ROWS else precision_of(weight, tape.precision)
    return Layer(weight, bias, RECTIFIER_SLOPES.get(activation), precision)


def dense(tape: Tape, x: Tensor, name: str, width: int, activation: str | None = None) -> Tensor:
    """activation(x W + b). Calls with the same name share W and b."""
    x = tape.layout.for_product(tape, x, name)
    use = name, x.width, width, activation, len(x.data) < FEW_ROWS
    if not (layer := tape.layers.get(use)):
        layer = tape.layers[use] = _layer(tape, x, name, width, activation)
    y = tape.layout.product(tape, x, layer)
    return activate(tape, y, activation) if activation and layer.slope is None else y
