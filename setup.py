"""Builds the kernels. Only a path's own file gets its instruction set's flags."""

import os
import platform
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

FLAGS = ["-O3", "-g0", "-fopenmp", "-fno-math-errno", "-fno-wrapv", "-fvisibility=hidden"]
AVX2 = ["-mavx2", "-mfma"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mprfchw"]
PATHS_BY_MACHINE = {
    "x86_64": {
        "avx2": AVX2,
        "avxvnni": [*AVX2, "-mavxvnni"],
        "avx512f": AVX512,
        "avx512vnni": [*AVX512, "-mavx512vnni"],
        "avx512bf16": [*AVX512, "-mavx512vnni", "-mavx512bf16"],
    },
    "aarch64": {"neon": [], "neondot": ["-march=armv8.2-a+dotprod"]},
}
PATHS = {"portable": [], **PATHS_BY_MACHINE.get(platform.machine(), {})}


class BuildWithPaths(build_ext):
    def build_extension(self, extension: Extension) -> None:
        with ThreadPoolExecutor() as pool:
            extension.extra_objects = list(pool.map(self.compile_path, filter(self.knows, PATHS)))
        super().build_extension(extension)

    def knows(self, name: str) -> bool:
        """Clusters often have an old compiler, which then builds the older paths only."""
        command = [*self.compiler.compiler_so, *PATHS[name], "-fsyntax-only", "-xc", os.devnull]
        return subprocess.run(command, capture_output=True).returncode == 0

    def compile_path(self, name: str) -> str:
        flags = [*FLAGS, *PATHS[name]]
        (built,) = self.compiler.compile(
            [f"csrc/isa/{name}.c"], self.build_temp, extra_postargs=flags
        )
        return built


native = Extension(
    "hpcnn.kernels.native",
    [
        "csrc/native.pyx",
        *sorted(str(f) for f in Path("csrc").rglob("*.c") if f.parent.name != "isa"),
    ],
    depends=sorted(str(file) for file in Path("csrc").rglob("*.[ch]")),
    include_dirs=["csrc", numpy.get_include()],
    define_macros=[("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION")],
    extra_compile_args=FLAGS,
    extra_link_args=["-fopenmp"],
)

setup(
    ext_modules=cythonize(
        [native],
        build_dir="build",
        include_path=["csrc"],
        compiler_directives={"language_level": 3, "cdivision": True},
    ),
    cmdclass={"build_ext": BuildWithPaths},
)
