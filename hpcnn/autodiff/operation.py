"""What an operation says of itself. Training, files, plans and exports read nothing else."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import Enum
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from hpcnn.errors import UserError

if TYPE_CHECKING:
    from hpcnn.autodiff.passes import Pass
    from hpcnn.autodiff.tape import Tensor

ROWS = -1  # in a shape, the axis with a row for each example or token


class Spec(NamedTuple):
    """What is known of a tensor before there is any data."""

    shape: tuple[int, ...]
    rows: str | None = None  # what its first axis counts, such as "examples"; None for no rows
    rows_an_example: float = 1.0
    kind: str = "values"  # or "ids", or a form that only some operations take
    limit: int = 0  # of ids

    @property
    def each(self) -> tuple[int, ...]:
        """The shape of a row, or of all of it if it has no rows."""
        return self.shape[1:] if self.rows else self.shape

    @property
    def size(self) -> int:
        return math.prod(self.each)

    @property
    def width(self) -> int:
        if not self.each:
            raise UserError(f"this needs an axis of values, which the shape {self.shape} lacks")
        return self.shape[-1]

    def with_each(self, *each: int, kind: str = "values") -> "Spec":
        return Spec((ROWS, *each) if self.rows else each, self.rows, self.rows_an_example, kind)

    def with_width(self, width: int) -> "Spec":
        return self.with_each(*self.each[:-1], width)

    def axis(self, axis: int) -> int:
        """From 0. No operation mixes rows, which may be on different ranks."""
        if not -len(self.shape) <= axis < len(self.shape):
            raise UserError(f"the shape {self.shape} has no axis {axis}")
        if self.rows and axis % len(self.shape) == 0:
            raise UserError("axis 0 has a row for each example, and rows must stay apart")
        return axis % len(self.shape)


class Role(Enum):
    MATRIX = "matrix"  # the right side of a product, and nothing else, so it can be packed
    WEIGHTS = "weights"  # any other array that multiplies
    VECTOR = "vector"  # a bias or a gain
    STATISTIC = "statistic"  # is measured, and has no gradient
    TABLE = "table"  # of embeddings, whose gradient comes as a few rows


class Declaration(NamedTuple):
    """A parameter. It starts uniform within plus and minus the bound, about the centre."""

    name: str
    shape: tuple[int, int]
    role: Role
    bound: float = 0.0
    centre: float = 0.0


class Placement(Enum):
    """How an operation's inputs must lie on a grid of ranks."""

    ROWS = "rows"  # each rank has some whole rows
    ANY = "any"  # or blocks, as long as all inputs lie alike
    PRODUCT = "product"  # a block that suits the weights, which are in blocks too


class Product(NamedTuple):
    """A product's right side, and the rows that one example sends through it."""

    inputs: int
    outputs: int
    rows: float


class Cost(NamedTuple):
    """For one example."""

    products: tuple[Product, ...] = ()
    values: float = 0  # that are written apart from the products
    ids: float = 0  # the rows of embedding tables that are used
    shared_ids: int = 0  # the rows that a batch uses, whatever its size


OPERATIONS: "dict[str, type[Operation]]" = {}


@dataclass(frozen=True, eq=False)
class Operation(ABC):
    """Its fields are its settings, which a model file stores: numbers, text and tuples of them."""

    stored_as: ClassVar[str]
    takes: ClassVar[tuple[str, ...]] = ("values",)  # the kinds of its inputs; the last repeats
    overwrites: ClassVar[int | None] = None  # an input, which is copied first if another needs it
    beyond_cannon: ClassVar[str | None] = None  # what it is, if a grid cannot train it
    inference_rows: ClassVar[int | None] = None  # if another number at once is faster

    def __init_subclass__(cls, stored_as: str) -> None:
        """Without a name it is made from others at run time, and no file can hold it."""
        cls.stored_as = stored_as
        if stored_as:
            OPERATIONS[stored_as] = cls

    @abstractmethod
    def result(self, *inputs: Any) -> Spec | tuple[Spec, ...]:
        """From the Spec of each input. Raises UserError if they do not suit it."""

    @abstractmethod
    def forward(self, run: "Pass", *inputs: Any) -> Any:
        """From the Value of each input to its own, leaving its backward pass with `run`."""

    def spelled_out(self, *inputs: Any) -> "Tensor | None":
        """Its result in plainer operations, if there are such. Exports then need only those."""
        return None

    def parameters(self, *inputs: Any) -> list[Declaration]:
        return []

    def placement(self, *inputs: Any) -> Placement:
        return Placement.ROWS

    def cost(self, *inputs: Any) -> Cost:
        result = self.result(*inputs)
        first = result if isinstance(result, Spec) else result[0]
        return Cost(values=first.size * first.rows_an_example * bool(first.rows))

    def is_replayable(self, *inputs: Any) -> bool:
        """Whether in fp32 each pass makes the same calls, all to the kernels or `Pass.do`."""
        return False

    @property
    def gives_up_its_result(self) -> bool:
        """Whether that is its own array, of which its backward pass needs nothing."""
        return False

    @property
    def couples_rows(self) -> str | None:
        """What it is, if a row's gradient depends on the other rows of its batch."""
        return None


def require(condition: object, message: str) -> None:
    if not condition:
        raise UserError(message)
