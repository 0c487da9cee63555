"""Builds the kernels. Only a path's own file gets its instruction set's flags."""

import platform
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

FLAGS = ["-O3", "-g0", "-fopenmp", "-fno-math-errno", "-fno-wrapv", "-fvisibility=hidden"]
AVX2 = ["-mavx2", "-mfma"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl"]
PATHS_BY_MACHINE = {"x86_64": {"avx2": AVX2, "avx512": AVX512}, "aarch64": {"neon": []}}
PATHS = {"portable": [], **PATHS_BY_MACHINE.get(platform.machine(), {})}


class BuildWithPaths(build_ext):
    def build_extension(self, extension: Extension) -> None:
        with ThreadPoolExecutor() as pool:
            extension.extra_objects = list(pool.map(self.compile_path, PATHS))
        super().build_extension(extension)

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
        "csrc/paths.c",
        "csrc/threads.c",
        "csrc/gemm/driver.c",
        "csrc/elementwise/rows.c",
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
