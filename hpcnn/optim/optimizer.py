"""What all optimizers share: their span of a flat buffer, its groups, and their named state."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from itertools import groupby
from pkgutil import resolve_name
from typing import ClassVar, NamedTuple

from hpcnn.autodiff.operation import Role
from hpcnn.autodiff.parameters import Parameters
from hpcnn.autodiff.sparse import TableGradients
from hpcnn.config import OptimizerConfig
from hpcnn.config.catalogue import OPTIMIZERS
from hpcnn.kernels import Array
from hpcnn.optim.schedules import learning_rate
from hpcnn.system.arithmetic import as_slice


class Group(NamedTuple):
    """Neighbouring parameters with the same settings."""

    places: slice  # within the optimizer's span
    decay: float


class Optimizer(ABC):
    """Updates a span of the dense values and some rows of each table, as torch.optim would.

    A table's update is lazy: a row and its moments change only in the steps that use it.
    """

    moment_names: ClassVar[tuple[str, ...]]
    is_adaptive: ClassVar[bool] = False  # divides by the size of the gradient
    usual_decay: ClassVar[float | None] = None  # None leaves it to the model and the data

    def __init__(
        self,
        config: OptimizerConfig,
        total_steps: int,
        parameters: Parameters,
        span: range,
        rows: Mapping[str, range] | None = None,
    ) -> None:
        self.config, self.total_steps, self.kernels = config, total_steps, parameters.kernels
        self.parameters, self.span, self.updates = parameters, as_slice(span), 0
        self.rows = {t.name: t.rows for t in parameters.tables} if rows is None else rows
        self.groups = self._groups(span)
        self.moments = {name: parameters.zeros(len(span)) for name in self.moment_names}
        self.row_moments = {
            table: {name: self._zero_rows(table) for name in self.moment_names}
            for table in self.rows
        }

    def _zero_rows(self, table: str) -> Array:
        width = self.parameters[table].shape[1]
        return self.parameters.zeros(len(self.rows[table]) * width).reshape(-1, width)

    def _groups(self, span: range) -> list[Group]:
        runs = groupby(self.parameters.dense_ones, lambda p: self.decay_of(p.role))
        first = self.parameters.table_size + span.start
        starts = [(min(max(next(run).start - first, 0), len(span)), decay) for decay, run in runs]
        stops = [*(start for start, _ in starts[1:]), len(span)]
        pairs = zip(starts, stops, strict=False)
        return [Group(slice(start, stop), decay) for (start, decay), stop in pairs if start < stop]

    def decay_of(self, role: Role) -> float:
        return self.config.weight_decay or 0.0

    @abstractmethod
    def update(
        self, arrays: list[Array], rate: float, scale: float, decay: float, rows: Array | None
    ) -> None:
        """`arrays` are the values, their gradient and their moments. `rows` picks a table's."""

    @property
    def state(self) -> list[Array]:
        return [a for each in (self.moments, *self.row_moments.values()) for a in each.values()]

    def places_of(self, moment: str, flat: Array) -> list[tuple[Array, Array]]:
        """A moment's dense part and its tables' parts, each with its place in a flat buffer."""
        places = [(self.moments[moment], flat[self.parameters.table_size :][self.span])]
        for table, rows in self.rows.items():
            own = self.parameters[table].view(flat)[as_slice(rows)]
            places.append((self.row_moments[table][moment], own))
        return places

    def take_moment(self, moment: str, flat: Array) -> None:
        for own, place in self.places_of(moment, flat):
            own[...] = place

    def clip_scale(
        self, gradient: Array, sparse: TableGradients, total: Callable[[float], float] = float
    ) -> float:
        """What --clip multiplies by. `total` adds up over the ranks that share the dense part."""
        if self.config.clip is None:
            return 1.0
        squares = total(self.kernels.sum_of_squares(gradient))
        squares += sum(self.kernels.sum_of_squares(each.values) for each in sparse.values())
        return self.config.clip / max(math.sqrt(squares), self.config.clip)

    def descend(self, step: int, total: Callable[[float], float] = float) -> None:
        """Clip and apply the gradient of all this rank's parameters."""
        p = self.parameters
        values, gradient, sparse = p.dense[self.span], p.gradient[self.span], p.table_gradients
        self.apply(values, gradient, step, self.clip_scale(gradient, sparse, total), sparse)

    def apply(
        self,
        values: Array,
        gradient: Array,
        step: int,
        scale: float = 1.0,
        sparse: TableGradients | None = None,
        weight: float = 1.0,
    ) -> None:
        """`weight` is the part of the step's batch that the gradient is the mean of."""
        self.updates += 1
        rate = learning_rate(self.config, step, self.total_steps)
        # Adam divides by the gradient's noise, which already grows as 1 / sqrt(weight).
        rate *= math.sqrt(weight) if self.is_adaptive else weight
        arrays = [values, gradient, *self.moments.values()]
        for places, decay in self.groups:
            parts = [array[places] for array in arrays] if self.groups[1:] else arrays
            self.update(parts, rate, scale, decay, None)
        for table, (rows, changes) in (sparse or {}).items():
            own, moments = self.rows[table], self.row_moments[table].values()
            parts = [self.parameters[table].values[as_slice(own)], changes, *moments]
            self.update(parts, rate, scale, self.decay_of(Role.TABLE), rows - own.start)


def optimizer_named(name: str | None) -> type[Optimizer]:
    found: type[Optimizer] = resolve_name(OPTIMIZERS[name or "sgd"])
    return found
