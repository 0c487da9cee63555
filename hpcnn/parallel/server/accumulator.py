"""A server's sum of the gradients of a step."""

from collections.abc import Callable

from hpcnn.autodiff.sparse import TableGradients, summed
from hpcnn.kernels import Array
from hpcnn.optim.optimizer import Optimizer
from hpcnn.system.arithmetic import as_slice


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
        p, span = optimizer.parameters, as_slice(optimizer.spans[0])
        self._values = self.forecast = p.dense[span]
        self._sum = p.gradient[span]
        self._sparse: list[TableGradients] = []
        self._count = 0
        size = self._values.size * (shares > 1)
        self._spare, self._ahead = p.zeros(size), p.zeros(size)
        self._trial = optimizer.understudy() if shares > 1 else optimizer

    @property
    def inbox(self) -> Array:
        """Where the next share's dense gradient must be put, times its weight."""
        return self._spare if self._count else self._sum

    def add(self, sparse: TableGradients) -> None:
        """Take in the inbox, and the tables' gradients that came with it."""
        if self._count:
            self._sum += self._spare
        self._sparse += [sparse] if sparse else []
        self._count += 1
        if self._count == self._shares:
            self._update()
        elif self._count.bit_count() == 1:  # renewed each time that its variance has halved
            self._look_ahead()

    def _sparse_sum(self) -> TableGradients:
        if len(self._sparse) > 1:
            parts, kernels = self._sparse, self._optimizer.kernels
            self._sparse = [{n: summed(kernels, [part[n] for part in parts]) for n in parts[0]}]
        return self._sparse[0] if self._sparse else {}

    def _scale(self) -> float:
        """From the sum so far to the clipped gradient of a whole batch."""
        gain, kernels = self._shares / self._count, self._optimizer.kernels

        def squares(dense: float) -> float:
            own = dense + sum(kernels.sum_of_squares(g.values) for g in self._sparse_sum().values())
            return gain**2 * self._total(own)

        return gain * self._optimizer.clip_scale(self._sum, {}, squares)

    def _update(self) -> None:
        self._optimizer.apply(self._values, self._sum, self.step, self._scale(), self._sparse_sum())
        self.step, self.forecast = self.step + 1, self._values
        self._count, self._sparse = 0, []

    def _look_ahead(self) -> None:
        trial, optimizer = self._trial, self._optimizer
        trial.updates, self._ahead[...] = optimizer.updates, self._values
        for name, moment in optimizer.moments.items():
            trial.moments[name][...] = moment
        trial.apply(self._ahead, self._sum, self.step, self._scale())
        self.forecast = self._ahead
