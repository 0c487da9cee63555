"""The networks that hpcnn and its peers are timed on."""

import statistics
import time
from collections.abc import Callable
from typing import NamedTuple


class Workload(NamedTuple):
    widths: list[int]
    batch: int
    model: str = "mlp"

    @property
    def is_npt(self) -> bool:
        """A regression with momentum SGD; the others are classes with Adam."""
        return self.model.startswith("npt")


FIELDS, FEATURES = 39, 2_086_936  # as Criteo has


WORKLOADS = {
    "npt128": Workload([128] * 4, 256, "npt-2"),
    "npt256": Workload([256] * 4, 256, "npt-big"),
    "mlp": Workload([784, 512, 512, 10], 256),
    "wide": Workload([784, 2048, 2048, 2048, 10], 512),
    "resnet20": Workload([32, 32, 3], 128, "resnet20"),
    "deepfm": Workload([390, 400, 400, 400, 1], 4096, "deepfm"),
    # Nothing was tuned to these.
    "odd": Workload([301, 1000, 333, 37], 100),
    "batch1": Workload([301, 555, 77, 7], 1),
    "batch32": Workload([301, 555, 77, 7], 32),
    "batch8192": Workload([101, 555, 77, 7], 8192),
    "classes1000": Workload([301, 555, 1000], 200),
    "resnet20-odd": Workload([27, 37, 3], 50, "resnet20"),
    "deepfm-500": Workload([390, 400, 400, 400, 1], 500, "deepfm"),
}
REFERENCE, UNTUNED = list(WORKLOADS)[:6], list(WORKLOADS)[6:]
WORKLOADS |= {  # one's own network. Nothing was tuned to the last
    "gated-64": Workload([32, 64, 1], 256, "gated"),
    "gated-512": Workload([32, 512, 1], 256, "gated"),
    "gated-odd": Workload([101, 512, 1], 1000, "gated"),
}


class Shape(NamedTuple):
    layers: int
    heads: int
    width: int
    context: int
    sequences: int
    vocabulary: int

    @property
    def batch(self) -> int:
        return self.sequences * self.context


LANGUAGE_MODELS = {
    "gpt-tiny": Shape(4, 4, 128, 64, 12, 65),
    "gpt-small": Shape(6, 6, 384, 256, 8, 4096),
    "gpt-long": Shape(3, 5, 200, 1024, 2, 1000),  # nothing was tuned to it
}


def median_step_seconds(run_steps: Callable[[int], object], seconds: float = 2.0) -> float:
    def timed(steps: int) -> float:
        start = time.perf_counter()
        run_steps(steps)
        return (time.perf_counter() - start) / steps

    timed(3)
    steps = max(2, int(seconds / 5 / timed(3)))
    return statistics.median(timed(steps) for _ in range(5))
