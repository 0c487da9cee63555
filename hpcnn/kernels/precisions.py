"""Whether a precision pays on this processor. Having its instructions does not settle that."""

import math
from time import perf_counter

import numpy as np

from hpcnn.kernels import cpu


def slowness(precision: str) -> str | None:
    """A line for the user, if a product in this precision is not faster than in fp32."""
    if precision == "fp32":
        return None
    a, out = np.ones((2, 256, 256), np.float32)
    best = {"fp32": math.inf, precision: math.inf}
    threads = cpu.threads()
    cpu.use_threads(1)
    for name in list(best) * 5:
        start = perf_counter()
        cpu.gemm(a, a, out, precision=name)
        best[name] = min(best[name], perf_counter() - start)
    cpu.use_threads(threads)
    if (speed := best["fp32"] / best[precision]) < 1.02:
        return (
            f"{precision} gains nothing here: {cpu.path()} runs it at {speed:.2f} of fp32's speed"
        )
    return None
