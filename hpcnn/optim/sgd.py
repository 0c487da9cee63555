"""Stochastic gradient descent with momentum."""

from hpcnn.kernels import Array
from hpcnn.optim.optimizer import Optimizer


class Sgd(Optimizer):
    moment_names = ("velocity",)

    def update(
        self, arrays: list[Array], rate: float, scale: float, decay: float, rows: Array | None
    ) -> None:
        values, gradient, velocity = arrays
        self.kernels.sgd(values, gradient, velocity, rate, scale, decay, self.momentum, rows)
