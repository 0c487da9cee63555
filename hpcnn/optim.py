"""SGD and Adam over a flat buffer, and the schedule of their rate."""

import math
from collections.abc import Callable

from hpcnn.config import OptimizerConfig
from hpcnn.kernels import Array
from hpcnn.ops.parameters import Parameters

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
    if step < config.warmup:
        return config.lr * (step + 1) / config.warmup
    done = (step - config.warmup) / max(total_steps - config.warmup, 1)
    return config.lr * DECAYS[config.schedule](done)


class Optimizer:
    """Updates the `size` values that a rank is responsible for, as torch.optim would."""

    def __init__(
        self, config: OptimizerConfig, total_steps: int, parameters: Parameters, size: int
    ) -> None:
        self.config, self.total_steps, self.kernels = config, total_steps, parameters.kernels
        self.parameters, self.size = parameters, size
        self.is_adam = config.optimizer == "adam"
        self.moments = [parameters.zeros(size) for _ in range(2 if self.is_adam else 1)]
        self.updates = 0

    def clip_scale(self, gradient: Array, total: Callable[[float], float] = float) -> float:
        """What --clip multiplies by. `total` adds up over the ranks that share the gradient."""
        if self.config.clip is None:
            return 1.0
        norm = math.sqrt(total(self.kernels.sum_of_squares(gradient)))
        return self.config.clip / max(norm, self.config.clip)

    def descend(self, step: int, total: Callable[[float], float] = float) -> None:
        """Clip and apply the gradient of all this rank's parameters."""
        parameters = self.parameters
        values, gradient = parameters.values[: self.size], parameters.gradient[: self.size]
        self.apply(values, gradient, step, self.clip_scale(gradient, total))

    def apply(self, values: Array, gradient: Array, step: int, scale: float = 1.0) -> None:
        config = self.config
        self.updates += 1
        rate = learning_rate(config, step, self.total_steps)
        shared = (values, gradient, *self.moments, rate, scale, config.weight_decay or 0.0)
        if self.is_adam:
            self.kernels.adam(*shared, config.momentum, BETA2, EPSILON, self.updates)
        else:
            self.kernels.sgd(*shared, config.momentum)
