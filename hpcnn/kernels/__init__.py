"""The compiled kernels, on the fastest path that this processor can run."""

import os
import platform
import re
from importlib import import_module
from pathlib import Path
from typing import cast

from hpcnn.errors import UserError
from hpcnn.kernels.backend import Array, Backend, Cpu, Packed

# OpenMP would bind the main thread to one core as it loads, the same one in every rank that has
# the same cores, and each thread that Python starts would stay there too.
BINDING_VARIABLES = {"OMP_PLACES", "OMP_PROC_BIND", "GOMP_CPU_AFFINITY"}
_hidden = {name: os.environ.pop(name) for name in BINDING_VARIABLES & os.environ.keys()}
try:
    cpu = cast(Cpu, import_module("hpcnn.kernels.native"))
    cpu.threads()  # LLVM's OpenMP reads its variables only now
finally:
    os.environ.update(_hidden)

__all__ = ["BINDING_VARIABLES", "Array", "Backend", "Packed", "cpu", "processor_name"]


def processor_name() -> str:
    named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return named[1] if named else platform.machine()


def _force(name: str) -> None:
    """A family's name, such as avx512, means the best of its paths."""
    family = [path for path in cpu.paths() if path.startswith(name)]
    if not family:
        raise UserError(f"HPCNN_KERNEL is {name}, but this node runs {', '.join(cpu.paths())}")
    cpu.use_path(name if name in family else family[-1])


if _forced := os.environ.get("HPCNN_KERNEL", "").lower():
    _force(_forced)
