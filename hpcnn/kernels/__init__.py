"""The compiled kernels, on the fastest path that this processor can run.

Operations reach kernels through a `Kernels` value, so another set can stand in for `cpu`.
"""

import os
import platform
import re
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from hpcnn.errors import UserError
from hpcnn.kernels import native as cpu

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Kernels: TypeAlias = Any  # anything with the array functions of native.pyi

__all__ = ["Array", "Kernels", "cpu", "processor_name"]


def processor_name() -> str:
    named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return named[1] if named else platform.machine()


if _forced := os.environ.get("HPCNN_KERNEL", "").lower():
    if _forced not in cpu.paths():
        raise UserError(f"HPCNN_KERNEL is {_forced}, but this node runs {', '.join(cpu.paths())}")
    cpu.use_path(_forced)
