"""What a forward function is given. It runs once, on no data, and so records its graph."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from typing import Any, NoReturn

from hpcnn.autodiff.graph import Graph
from hpcnn.autodiff.operation import Operation, Spec, require
from hpcnn.errors import UserError

OPERATORS: "dict[str, Callable[..., Tensor]]" = {}  # filled by the operations that they stand for
NO_DATA = (
    "a forward function or a loss runs once, to record its operations, so its tensors have no "
    "values: use hpcnn.ops on them, and not NumPy or an `if`"
)


class Tape:
    def __init__(self, **inputs: Spec) -> None:
        self.graph = Graph()
        self.inputs = {
            name: Tensor(self, self.graph.add_input(name, spec)) for name, spec in inputs.items()
        }

    @staticmethod
    def continuing(graph: Graph) -> "Tape":
        """For more operations, on a copy of a finished graph."""
        tape = Tape()
        tape.graph = Graph(**{name: copy(part) for name, part in vars(graph).items()})
        return tape

    @property
    def output(self) -> "Tensor":
        return Tensor(self, self.graph.output)

    @property
    def training(self) -> NoReturn:
        raise UserError("one graph serves training and prediction, and ops.dropout knows which")

    def own(self, tensor: object) -> int:
        """The number of one of this tape's tensors."""
        if not (isinstance(tensor, Tensor) and tensor.tape is self):
            raise UserError(f"a tensor of this tape is needed, not {tensor!r:.60}")
        return tensor.number

    def apply_all(self, operation: Operation, *inputs: "Tensor") -> "list[Tensor]":
        numbers = self.graph.add(operation, tuple(map(self.own, inputs)))
        return [Tensor(self, number) for number in numbers]

    def apply(self, operation: Operation, *inputs: "Tensor") -> "Tensor":
        return self.apply_all(operation, *inputs)[0]

    def finish(self, output: "Tensor") -> Graph:
        require(output is not None, "the function must return its result")
        self.graph.output = self.own(output)
        require(output.spec.kind == "values", f"the result must be values, not {output.spec.kind}")
        return self.graph


def _operator(name: str, is_reflected: bool = False) -> "Callable[[Tensor, Any], Tensor]":
    def method(self: "Tensor", other: Any) -> "Tensor":
        return OPERATORS[name](self.tape, *((other, self) if is_reflected else (self, other)))

    return method


@dataclass(frozen=True, eq=False, repr=False)
class Tensor:
    """Stands for an array. In `shape`, -1 is the axis with a row for each example."""

    tape: Tape
    number: int

    @property
    def spec(self) -> Spec:
        return self.tape.graph.specs[self.number]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.spec.shape

    @property
    def width(self) -> int:
        return self.spec.width

    def __repr__(self) -> str:
        return f"Tensor{self.shape}"

    __add__, __radd__ = _operator("+"), _operator("+", True)
    __sub__, __rsub__ = _operator("-"), _operator("-", True)
    __mul__, __rmul__ = _operator("*"), _operator("*", True)
    __truediv__, __rtruediv__ = _operator("/"), _operator("/", True)
    __matmul__, __rmatmul__ = _operator("@"), _operator("@", True)
    __pow__, __rpow__ = _operator("**"), _operator("**", True)
    __getitem__ = _operator("[]")

    def __neg__(self) -> "Tensor":
        return self * -1

    def __abs__(self) -> "Tensor":
        return OPERATORS["abs"](self.tape, self)

    def _refuse(self, *arguments: object, **keywords: object) -> NoReturn:
        raise UserError(NO_DATA)

    __array_ufunc__ = None  # so that NumPy leaves `array * tensor` to the tensor
    __array__ = __bool__ = __float__ = __iter__ = __len__ = _refuse
    __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = _refuse
    __hash__ = object.__hash__
    data = property(_refuse)


def spelled_out(graph: Graph) -> Graph:
    """The same function, in the plainest operations."""
    tape = Tape(**{name: graph.specs[number] for name, number in graph.inputs.items()})
    copies = {number: tape.inputs[name] for name, number in graph.inputs.items()}
    for operation, inputs, results in graph.nodes:
        tensors = [copies[number] for number in inputs]
        plain = operation.spelled_out(*tensors)
        found = tape.apply_all(operation, *tensors) if plain is None else [plain]
        copies.update(zip(results, found, strict=True))
    return tape.finish(copies[graph.output])
