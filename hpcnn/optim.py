"""SGD and Adam over a flat buffer, and the schedule of their rate."""

import copy
import math
from collections.abc import Callable

import numpy as np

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
        weight: float = 1.0,
    ) -> None:
        """`weight` is the part of the step's batch that the gradient is the mean of."""
        self.updates += 1
        rate = learning_rate(self.config, step, self.total_steps)
        # Adam divides by the gradient's noise, which already grows as 1 / sqrt(weight).
        rate *= math.sqrt(weight) if self.is_adam else weight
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


class Accumulator:
    """Adds up the gradients of a step's shares, and updates the values once it has enough.

    Meanwhile workers start on the next step. At the present values their gradients would be a step
    old, which momentum does not bear. So they get a `forecast`: the outcome of the update, if the
    gradients to come are like those so far.
    """

    def __init__(
        self, optimizer: Optimizer, shares: int, total: Callable[[float], float] = float
    ) -> None:
        """`total` adds up over the ranks that keep the other spans and rows."""
        self._optimizer, self._shares, self._total = optimizer, shares, total
        self.step = 0  # of the next update
        p = optimizer.parameters
        self._values = self.forecast = p.dense[optimizer.span]
        self._sum = p.gradient[optimizer.span]
        self._sparse: list[RowGradient] = []
        self._count = 0
        size = self._values.size * (shares > 1)
        self._spare, self._ahead = p.zeros(size), p.zeros(size)
        self._trial = copy.copy(optimizer)
        self._trial.moments = [p.zeros(size) for _ in optimizer.moments]

    @property
    def inbox(self) -> Array:
        """Where the next share's dense gradient must be put, times its weight."""
        return self._spare if self._count else self._sum

    def add(self, sparse: RowGradient | None) -> None:
        """Take in the inbox, and the table's gradient that came with it."""
        if self._count:
            self._sum += self._spare
        self._sparse += [sparse] if sparse else []
        self._count += 1
        if self._count == self._shares:
            self._update()
        elif self._count.bit_count() == 1:  # renewed each time that its variance has halved
            self._look_ahead()

    def _sparse_sum(self) -> RowGradient | None:
        if len(self._sparse) > 1:
            rows, values = map(np.concatenate, zip(*self._sparse, strict=True))
            self._sparse = [RowGradient(*self._optimizer.kernels.sum_rows(rows, values))]
        return self._sparse[0] if self._sparse else None

    def _scale(self) -> float:
        """From the sum so far to the clipped gradient of a whole batch."""
        gain, kernels = self._shares / self._count, self._optimizer.kernels

        def squares(dense: float) -> float:
            sparse = self._sparse_sum()
            own = dense + (kernels.sum_of_squares(sparse.values) if sparse else 0)
            return gain**2 * self._total(own)

        return gain * self._optimizer.clip_scale(self._sum, None, squares)

    def _update(self) -> None:
        self._optimizer.apply(self._values, self._sum, self.step, self._scale(), self._sparse_sum())
        self.step, self.forecast = self.step + 1, self._values
        self._count, self._sparse = 0, []

    def _look_ahead(self) -> None:
        trial, optimizer = self._trial, self._optimizer
        trial.updates, self._ahead[...] = optimizer.updates, self._values
        for copied, moment in zip(trial.moments, optimizer.moments, strict=True):
            copied[...] = moment
        trial.apply(self._ahead, self._sum, self.step, self._scale())
        self.forecast = self._ahead
