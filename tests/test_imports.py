"""The map in docs/design.md, as a rule."""

import ast
import subprocess
import sys
from pathlib import Path

import hpcnn

ROOT = Path(hpcnn.__file__).parent
LAYERS = [  # each may import itself, and those before it
    "errors system config",
    "kernels products",
    "data",
    "autodiff formats ops optim",
    "models",
    "parallel",
    "inference tasks interop planning",
    "training",
    "study estimators",
    "cli train tune predict evaluate generate export distill cascade scaling plan doctor",
    "__main__ __init__",
]
ORDER = " ".join(LAYERS).split()


def imported(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)


def test_imports_point_one_way_and_only_parallel_knows_mpi():
    files = list(ROOT.rglob("*.py"))
    assert len(files) > 100
    for file in files:
        own = file.relative_to(ROOT).parts[0].removesuffix(".py")
        for package, *rest in imported(file):
            assert package != "mpi4py" or own == "parallel", file
            assert package != "hpcnn" or ORDER.index(rest[0]) <= ORDER.index(own), (file, rest)


def test_a_folder_of_the_same_name_does_not_shadow_the_package():
    Path("hpcnn").mkdir()
    subprocess.run([sys.executable, "-c", "from hpcnn import matmul"], check=True)
