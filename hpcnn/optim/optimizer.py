"""What all optimizers share: their span of a flat buffer, its groups, and their named state."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate, groupby
from pkgutil import resolve_name
from typing import ClassVar, NamedTuple, Self

import numpy as np

from hpcnn.autodiff.operation import Role
from hpcnn.autodiff.parameters import Parameters
from hpcnn.autodiff.sparse import TableGradients
from hpcnn.config import OptimizerConfig
from hpcnn.config.catalogue import OPTIMIZERS
from hpcnn.kernels import Array
from hpcnn.optim.schedules import learning_rate
from hpcnn.system.arithmetic import as_slice

MOMENTUM = 0.9
AVERAGE = "average"  # of the dense values, under --ema. It is kept as their moments are
AVERAGE_RAMP = 8  # at first, it follows about the last part in this many of the updates


class Group(NamedTuple):
    """Neighbouring parameters with the same settings."""

    places: slice  # within one of the optimizer's spans
    decay: float
    moments: list[Array]


class Optimizer(ABC):
    """Updates some spans of the dense values and some rows of each table, as torch.optim would.

    A table's update is lazy: a row and its moments change only in the steps that use it.
    """

    moment_names: ClassVar[tuple[str, ...]]
    is_adaptive: ClassVar[bool] = False  # divides by the size of the gradient
    needs_whole_matrices: ClassVar[bool] = False
    fixed_options: ClassVar[tuple[str, ...]] = ()  # that a resumed run cannot change
    relative_cost: ClassVar[float] = 1  # of updating a value
    usual_rate: ClassVar[float | None] = None  # None leaves it to the model and the data
    usual_decay: ClassVar[float | None] = None  # likewise

    def __init__(
        self,
        config: OptimizerConfig,
        total_steps: int,
        parameters: Parameters,
        spans: Sequence[range] | None = None,
        rows: Mapping[str, range] | None = None,
        table_moment: Callable[[int, int], Array] | None = None,
    ) -> None:
        """By default it has all the parameters. `table_moment` makes a matrix of zeros."""
        self.config, self.total_steps, self.kernels = config, total_steps, parameters.kernels
        self.parameters, self.spans = parameters, spans or [range(parameters.dense_size)]
        self.rows = {t.name: t.rows for t in parameters.tables} if rows is None else rows
        self.momentum = MOMENTUM if config.momentum is None else config.momentum
        self.updates, self._rate, self._scale = 0, 0.0, 1.0
        size = sum(map(len, self.spans))
        names = *self.moment_names, *[AVERAGE] * bool(config.ema)
        self.keep_moments({name: parameters.zeros(size) for name in names})
        self.factors: dict[str, Array] = {}  # the state that has no parameter's shape
        zeros = table_moment or (lambda *shape: parameters.zeros(math.prod(shape)).reshape(shape))
        self.row_moments = {
            table: {name: zeros(len(own), parameters[table].shape[1]) for name in self.moment_names}
            for table, own in self.rows.items()
        }

    def keep_moments(self, moments: dict[str, Array]) -> None:
        """Each has the spans end to end."""
        self.moments = moments
        parts = [self._by_span(moments[name]) for name in self.moment_names]
        self._span_moments = [[part[n] for part in parts] for n in range(len(self.spans))]
        self._groups = list(map(self._groups_in, self.spans, self._span_moments))
        self._averages = self._by_span(moments[AVERAGE]) if AVERAGE in moments else []

    def understudy(self) -> Self:
        """A copy with room for its own moments, to try an update with. It changes no factor."""
        other = copy.copy(self)
        other.keep_moments({name: np.zeros_like(own) for name, own in self.moments.items()})
        return other

    def factor_shapes(self) -> dict[str, tuple[int, int]]:
        """Those of the whole model, on whichever ranks they are."""
        return {}

    def _by_span(self, moment: Array) -> list[Array]:
        return np.split(moment, list(accumulate(map(len, self.spans[:-1]))))

    def _groups_in(self, span: range, moments: list[Array]) -> list[Group]:
        runs = groupby(self.parameters.dense_ones, lambda p: self.decay_of(p.role))
        first = self.parameters.table_size + span.start
        starts = [(min(max(next(run).start - first, 0), len(span)), decay) for decay, run in runs]
        stops = [*(start for start, _ in starts[1:]), len(span)]
        return [
            Group(slice(start, stop), decay, [moment[start:stop] for moment in moments])
            for (start, decay), stop in zip(starts, stops, strict=False)
            if start < stop
        ]

    def decay_of(self, role: Role) -> float:
        return self.config.weight_decay or 0.0

    @abstractmethod
    def update(
        self, arrays: list[Array], rate: float, scale: float, decay: float, rows: Array | None
    ) -> None:
        """`arrays` are the values, their gradient and their moments. `rows` picks a table's."""

    @property
    def state(self) -> list[Array]:
        kinds = self.moments, *self.row_moments.values(), self.factors
        return [array for each in kinds for array in each.values()]

    def places_of(self, moment: str, flat: Array, tables: bool = True) -> list[tuple[Array, Array]]:
        """The parts of a moment, each with its place in a flat buffer of all the parameters."""
        dense = (flat[self.parameters.table_size :][as_slice(span)] for span in self.spans)
        places = list(zip(self._by_span(self.moments[moment]), dense, strict=True))
        for table, rows in self.rows.items() if tables and moment != AVERAGE else ():
            own = self.parameters[table].view(flat)[as_slice(rows)]
            places.append((self.row_moments[table][moment], own))
        return places

    def scale_for(self, squares: float) -> float:
        """What --clip multiplies a gradient by, given its sum of squares."""
        assert self.config.clip
        return self.config.clip / max(math.sqrt(squares), self.config.clip)

    def clip_scale(
        self, gradient: Array, sparse: TableGradients, total: Callable[[float], float] = float
    ) -> float:
        """`total` adds up over the ranks that share the dense part."""
        if self.config.clip is None:
            return 1.0
        squares = total(self.kernels.sum_of_squares(gradient))
        return self.scale_for(
            squares + sum(self.kernels.sum_of_squares(each.values) for each in sparse.values())
        )

    def begin(self, step: int, scale: float = 1.0, weight: float = 1.0) -> None:
        """Start an update. `weight` is the part of the batch that the gradient is the mean of."""
        self.updates += 1
        rate = learning_rate(self.config, step, self.total_steps)
        # Adam divides by the gradient's noise, which already grows as 1 / sqrt(weight).
        self._rate, self._scale = rate * (math.sqrt(weight) if self.is_adaptive else weight), scale

    def apply_to_span(self, number: int, values: Array, gradient: Array) -> None:
        """The gradient may have rows, which are its terms."""
        self._step(number, values, gradient)
        if self._averages and (ema := self.config.ema):
            share = max(1 - ema, AVERAGE_RAMP / (self.updates + AVERAGE_RAMP - 1))
            old, new = np.array([[1 - share], [share]], np.float32)
            average = self._averages[number]
            self.kernels.combine("multiply", average, old, average)
            self.kernels.combine("multiply", values, new, average, True)

    def _step(self, number: int, values: Array, gradient: Array) -> None:
        groups = self._groups[number]
        for places, decay, moments in groups:
            own = [values[places], gradient[..., places]] if groups[1:] else [values, gradient]
            self.update(own + moments, self._rate, self._scale, decay, None)

    def apply_to_tables(self, sparse: TableGradients) -> None:
        for table, (rows, changes) in sparse.items():
            own, moments = self.rows[table], self.row_moments[table].values()
            parts = [self.parameters[table].values[as_slice(own)], changes, *moments]
            self.update(parts, self._rate, self._scale, self.decay_of(Role.TABLE), rows - own.start)

    def apply(
        self,
        values: Array,
        gradient: Array,
        step: int,
        scale: float = 1.0,
        sparse: TableGradients | None = None,
        weight: float = 1.0,
    ) -> None:
        """A whole update, for an optimizer that has one span."""
        self.begin(step, scale, weight)
        self.apply_to_span(0, values, gradient)
        self.apply_to_tables(sparse or {})


def optimizer_named(name: str | None) -> type[Optimizer]:
    found: type[Optimizer] = resolve_name(OPTIMIZERS[name or "sgd"])
    return found
