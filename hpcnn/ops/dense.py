"""The fully connected layer."""

import math
from dataclasses import dataclass

from hpcnn.autodiff.layer import Layer, precision_of
from hpcnn.autodiff.operation import (
    Cost,
    Declaration,
    Operation,
    Placement,
    Product,
    Role,
    Spec,
    require,
)
from hpcnn.autodiff.passes import Pass
from hpcnn.autodiff.tape import Tape, Tensor
from hpcnn.autodiff.values import Value
from hpcnn.kernels import Array
from hpcnn.ops.free import whole
from hpcnn.ops.functions import RECTIFIER_SLOPES, apply_function, check_function

FEW_ROWS = 8  # do not repay converting the weights. Packed ones keep their own precision


@dataclass(frozen=True, eq=False)
class Dense(Operation, stored_as="dense"):
    name: str
    width: int
    activation: str | None
    has_bias: bool
    start: float = 1.0  # times the usual size of its first weights

    def result(self, x: Spec) -> Spec:
        require(self.width > 0, f"layer {self.name} cannot be {self.width} wide")
        require(x.width >= 0 and x.rows, f"layer {self.name} needs a tensor that has rows")
        if self.activation:
            check_function(self.activation)
        return x.with_width(self.width)

    def parameters(self, x: Spec) -> list[Declaration]:
        bound = self.start * max(x.width, 1) ** -0.5
        weight = Declaration(f"{self.name}.weight", (x.width, self.width), Role.MATRIX, bound)
        bias = Declaration(f"{self.name}.bias", (1, self.width), Role.VECTOR, bound)
        return [weight, bias] if self.has_bias else [weight]

    def placement(self, x: Spec) -> Placement:
        return Placement.PRODUCT

    def cost(self, x: Spec) -> Cost:
        return Cost((Product(x.width, self.width, x.rows_an_example * math.prod(x.each[:-1])),))

    @property
    def gives_up_its_result(self) -> bool:
        return not self.activation

    def _layer(self, run: Pass, has_few_rows: bool) -> Layer:
        weight = run.parameters[f"{self.name}.weight"]
        bias = run.parameters[f"{self.name}.bias"] if self.has_bias else None
        precision = "fp32" if has_few_rows else precision_of(weight.shape, run.precision)
        slope = RECTIFIER_SLOPES.get(self.activation)
        return Layer(weight, bias if bias and bias.rows else None, slope, precision)

    def is_replayable(self, x: Spec) -> bool:
        return True

    def forward(self, run: Pass, x: Value) -> Value:
        use = self, len(x.data) < FEW_ROWS
        if not (layer := run.kept.get(use)):
            layer = run.kept[use] = self._layer(run, use[1])
        function = self.activation if layer.slope is None else None
        if layer.weight.is_sharded:
            y = run.layout.product(run, x, layer)
            return apply_function(run, y, function) if function else y
        return self._local(run, run.layout.whole_rows(run, x) if x.block else x, layer, function)

    def _local(self, run: Pass, x: Value, layer: Layer, function: str | None) -> Value:
        """The activation runs on each strip of the product, while that is in cache."""
        shape, is_matrix = x.data.shape, x.data.ndim == 2
        rows = x.data if is_matrix else x.data.reshape(math.prod(shape[:-1]), shape[-1])
        out = run.buffer(len(rows), self.width)
        derivative = run.buffer(*out.shape) if function and run.training else None
        layer.multiply(run, rows, out, False, True, function, derivative)
        y = Value(
            out if is_matrix else out.reshape(*shape[:-1], self.width), None, True, layer.slope
        )
        if not run.training:
            return y

        def backward(dy: Array) -> None:
            dy = dy if is_matrix else dy.reshape(out.shape)
            if derivative is not None:
                run.kernels.combine("multiply", dy, derivative, dy)
                run.recycle(derivative)
            layer.add_gradients(run, rows, dy)
            if x.needs_grad:
                dx = run.buffer(*shape)
                layer.multiply_back(
                    run, dy, dx if is_matrix else dx.reshape(rows.shape), rows, x.slope
                )
                run.add_gradient(x, dx, gated=True)
            run.recycle(dy)

        return run.record(y, backward)


def dense(
    tape: Tape, x: Tensor, name: str, width: int, activation: str | None = None, bias: bool = True
) -> Tensor:
    """activation(x W + b), along the last axis. Calls with the same name share W and b."""
    return tape.apply(Dense(name, whole(width), activation, bool(bias)), x)
