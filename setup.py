"""Builds the kernels. Only a path's own file gets its instruction set's flags."""

import hashlib
import os
import platform
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

# With link-time optimisation, a path that cannot be assembled would fail only in the linker.
FLAGS = ["-O3", "-g0", "-DNDEBUG", "-fopenmp", "-fno-math-errno", "-fno-wrapv", "-fno-lto"]
FLAGS += ["-fvisibility=hidden", "-Werror=implicit-function-declaration"]
# Cython's file is long, and only checks arguments.
BINDING_FLAGS = ["-O2", "-ftree-vectorize", "-DNPY_NO_DEPRECATED_API=NPY_1_7_API_VERSION"]
# Spelled out, because Spack's and Cray's compiler wrappers put in a processor of their own.
OLDEST_PROCESSOR = {"x86_64": ["-march=x86-64", "-mtune=generic"], "aarch64": ["-march=armv8-a"]}
AVX2 = ["-mavx2", "-mfma", "-mprfchw"]  # Haswell lacks the last, and skips it
AVX512 = [*AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl"]
OPTIONAL_PATHS = {  # the slowest to compile come first
    "x86_64": {
        "avx512f": AVX512,
        "avx512vnni": [*AVX512, "-mavx512vnni"],
        "avx2": AVX2,
        "avxvnni": [*AVX2, "-mavxvnni"],
        "avx512bf16": [*AVX512, "-mavx512vnni", "-mavx512bf16"],
    },
    "aarch64": {"neon": [], "neondot": ["-march=armv8.2-a+dotprod"]},
}
# There are hundreds of -m flags for instructions, so it is the others that are listed.
PROCESSOR_FLAG = re.compile(
    r"-m(?!32$|64$|llvm$|abi=|cmodel=|tls-|branch-protection=|(no-)?omit-leaf-frame-pointer$)"
    r"|-a?x(Host|[A-Z][A-Z0-9,_.-]+)$"  # Intel's spelling
)
OBJECTS = Path("build/objects")  # pip gives each build a new temporary folder


def for_any_processor(command: list[str]) -> list[str]:
    """A site's Python is often built for the login node, and hands its flags on."""
    return [word for word in command if not PROCESSOR_FLAG.match(word)]


def run(*command: str | Path) -> bytes:
    try:
        done = subprocess.run(command, capture_output=True)
    except OSError as error:
        raise CompileError(f"cannot run the C compiler: {error}") from error
    messages = done.stderr.decode(errors="replace")
    if done.returncode:
        raise CompileError(messages or f"{command[0]} ended with status {done.returncode}")
    sys.stderr.write(messages)
    return done.stdout


def compile_once(command: list[str], source: Path, includes: list[str]) -> Path:
    """An object is named after all that went into it, so one that exists is up to date."""
    code = run(*command, *includes, "-E", "-P", source)
    digest = hashlib.sha256(repr(command).encode() + run(*command, "--version") + code).hexdigest()
    folder = OBJECTS / source.parent.name / source.stem
    built = folder / f"{digest[:16]}.o"
    if not built.exists():
        folder.mkdir(parents=True, exist_ok=True)
        for outdated in folder.glob("*.o"):
            outdated.unlink()
        draft = built.with_suffix(".partial")
        run(*command, *includes, "-c", source, "-o", draft)
        draft.replace(built)
    return built


def compile_optional(command: list[str], source: Path) -> Path | None:
    """Only compiling tells: RHEL 9's gcc accepts a flag whose instructions its assembler lacks."""
    try:
        return compile_once(command, source, [])
    except CompileError as error:
        lines = str(error).splitlines()
        cause = next((line for line in lines if "error" in line.lower()), lines[0])
        sys.stderr.write(f"hpcnn: building without the {source.stem} kernels: {cause}\n")
        return None


class BuildWithPaths(build_ext):
    def build_extension(self, extension: Extension) -> None:
        machine = platform.machine()
        command = for_any_processor(self.compiler.compiler_so)
        command += [*FLAGS, *OLDEST_PROCESSOR.get(machine, [])]
        shared = sorted(file for file in Path("csrc").rglob("*.c") if file.parent.name != "isa")
        pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
        try:
            jobs = [pool.submit(self.compile_bindings, command, extension)]
            for name, flags in OPTIONAL_PATHS.get(machine, {}).items():
                source = Path(f"csrc/isa/{name}.c")
                jobs.append(pool.submit(compile_optional, [*command, *flags], source))
            for source in [Path("csrc/isa/portable.c"), *shared]:
                jobs.append(pool.submit(compile_once, command, source, []))
            objects = [str(built) for job in jobs if (built := job.result())]
        finally:
            pool.shutdown(cancel_futures=True)  # so that an error does not wait for the rest
        library = self.get_ext_fullpath(extension.name)
        Path(library).unlink(missing_ok=True)  # or it is kept if no object is newer
        self.compiler.link_shared_object(objects, library, extra_postargs=["-fopenmp"])

    def compile_bindings(self, command: list[str], extension: Extension) -> Path:
        from Cython.Build import cythonize

        (translated,) = cythonize(
            [extension],
            build_dir="build/cython",
            include_path=["csrc"],
            compiler_directives={"language_level": 3, "cdivision": True},
        )
        folders = ["csrc", numpy.get_include(), *self.compiler.include_dirs]
        includes = [f"-I{folder}" for folder in folders]
        return compile_once([*command, *BINDING_FLAGS], Path(translated.sources[0]), includes)


if __name__ == "__main__":
    setup(
        ext_modules=[Extension("hpcnn.kernels.native", ["csrc/native.pyx"])],
        cmdclass={"build_ext": BuildWithPaths},
    )
