"""The networks that hpcnn and its peers are timed on."""

import statistics
import time
from collections.abc import Callable
from typing import NamedTuple


class Workload(NamedTuple):
    widths: list[int]
    batch: int
    npt_model: str | None = None  # a regression with momentum SGD; otherwise classes with Adam


WORKLOADS = {
    "npt128": Workload([128] * 4, 256, "npt-2"),
    "npt256": Workload([256] * 4, 256, "npt-big"),
    "mlp": Workload([784, 512, 512, 10], 256),
    "wide": Workload([784, 2048, 2048, 2048, 10], 512),
    "odd": Workload([301, 1000, 333, 37], 100),  # nothing was tuned to this one
}


def median_step_seconds(run_steps: Callable[[int], object], seconds: float = 2.0) -> float:
    def timed(steps: int) -> float:
        start = time.perf_counter()
        run_steps(steps)
        return (time.perf_counter() - start) / steps

    timed(3)
    steps = max(2, int(seconds / 5 / timed(3)))
    return statistics.median(timed(steps) for _ in range(5))
