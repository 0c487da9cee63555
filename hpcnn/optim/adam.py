"""Adam, and AdamW after Loshchilov and Hutter, "Decoupled Weight Decay Regularization"."""

from typing import ClassVar

from hpcnn.autodiff.operation import Role
from hpcnn.kernels import Array
from hpcnn.optim.optimizer import Optimizer

EPSILON = 1e-8


class Adam(Optimizer):
    moment_names = ("first_moment", "second_moment")
    is_adaptive, beta2 = True, 0.999
    is_decoupled = False  # the decay shrinks the values, and is no part of the gradient

    def update(
        self, arrays: list[Array], rate: float, scale: float, decay: float, rows: Array | None
    ) -> None:
        values, gradient, first, second = arrays
        penalty, shrink = (0.0, rate * decay) if self.is_decoupled else (decay, 0.0)
        settings = rate, scale, penalty, self.momentum, self.beta2, EPSILON, self.updates
        self.kernels.adam(values, gradient, first, second, *settings, rows, shrink)


class AdamW(Adam):
    """Biases and gains do not decay."""

    is_decoupled = True
    usual_decay: ClassVar[float | None] = 0.01

    def decay_of(self, role: Role) -> float:
        return 0.0 if role in (Role.VECTOR, Role.STATISTIC) else super().decay_of(role)
