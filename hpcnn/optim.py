"""SGD and Adam over a flat buffer, and the schedule of their rate."""

import math
from collections.abc import Callable

from hpcnn.config import OptimizerConfig
from hpcnn.kernels import Array
from hpcnn.ops.parameters import Parameters
from hpcnn.ops.sparse import RowGradient

BETA2, EPSILON = 0.999, 1e-8

DECAYS: dict[str, Callable[[float], float]] = {
    "constant": lambda done: 1.0,
    "cosine": lambda done: (1 + math.cos(math.pi * done)) / 2,
    "linear": lambda done: 1 - done,
    "step": lambda done: 1.0 if done < 0.5 else 0.1 if done < 0.75 else 0.01,
}


def learning_rate(config: OptimizerConfig, step: int, total_steps: int) -> float:
    """The rate of a step, counted from 0."""
    assert config.lr is not None
    if step < (warmup := config.warmup or 0):
        return config.lr * (step + 1) / warmup
    done = (step - warmup) / max(total_steps - warmup, 1)
    return config.lr * DECAYS[config.schedule or "constant"](done)


class Optimizer:
    """Updates a span of the dense values and some rows of the table, as torch.optim would.

    The table's update is lazy: a row and its moments change only in the steps that use it.
    """

    def __init__(
        self,
        config: OptimizerConfig,
        total_steps: int,
        parameters: Parameters,
        span: range,
        rows: range | None = None,
    ) -> None:
        self.config, self.total_steps, self.kernels = config, total_steps, parameters.kernels
        self.parameters, self.span = parameters, slice(span.start, span.stop)
        self.is_adam = config.optimizer == "adam"
        self.moments = [parameters.zeros(len(span)) for _ in range(2 if self.is_adam else 1)]
        self.updates = 0
        self.row_moments: list[Array] = []
        if table := parameters.table:
            self.rows, width = table.rows if rows is None else rows, table.shape[1]
            self.row_moments = [
                parameters.zeros(len(self.rows) * width).reshape(-1, width) for _ in self.moments
            ]

    @property
    def state(self) -> list[Array]:
        return self.moments + self.row_moments

    def places_of(self, moment: int, flat: Array) -> list[tuple[Array, Array]]:
        """A moment's dense part and any table part, each with its place in a flat buffer."""
        places = [(self.moments[moment], flat[self.parameters.table_size :][self.span])]
        if table := self.parameters.table:
            rows = flat[: table.size].reshape(table.shape)[self.rows.start : self.rows.stop]
            places.append((self.row_moments[moment], rows))
        return places

    def take_moment(self, moment: int, flat: Array) -> None:
        for own, place in self.places_of(moment, flat):
            own[...] = place

    def clip_scale(
        self, gradient: Array, sparse: RowGradient | None, total: Callable[[float], float] = float
    ) -> float:
        """What --clip multiplies by. `total` adds up over the ranks that share the dense part."""
        if self.config.clip is None:
            return 1.0
        squares = total(self.kernels.sum_of_squares(gradient))
        squares += self.kernels.sum_of_squares(sparse.values) if sparse else 0
        return self.config.clip / max(math.sqrt(squares), self.config.clip)

    def descend(self, step: int, total: Callable[[float], float] = float) -> None:
        """Clip and apply the gradient of all this rank's parameters."""
        p = self.parameters
        values, gradient, sparse = p.dense[self.span], p.gradient[self.span], p.table_gradient
        self.apply(values, gradient, step, self.clip_scale(gradient, sparse, total), sparse)

    def apply(
        self,
        values: Array,
        gradient: Array,
        step: int,
        scale: float = 1.0,
        sparse: RowGradient | None = None,
    ) -> None:
        self.updates += 1
        rate = learning_rate(self.config, step, self.total_steps)
        self._kernel(values, gradient, self.moments, rate, scale)
        if sparse and (table := self.parameters.table):
            own = table.values[self.rows.start : self.rows.stop]
            self._kernel(
                own, sparse.values, self.row_moments, rate, scale, sparse.rows - self.rows.start
            )

    def _kernel(
        self,
        values: Array,
        gradient: Array,
        moments: list[Array],
        rate: float,
        scale: float,
        rows: Array | None = None,
    ) -> None:
        config = self.config
        shared = (values, gradient, *moments, rate, scale, config.weight_decay or 0.0)
        if self.is_adam:
            self.kernels.adam(*shared, config.momentum, BETA2, EPSILON, self.updates, rows)
        else:
            self.kernels.sgd(*shared, config.momentum, rows)
