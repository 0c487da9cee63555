"""How the learning rate rises and falls."""

import math
from collections.abc import Callable

from hpcnn.config import OptimizerConfig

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
