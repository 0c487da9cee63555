"""An MPI-native neural-network trainer. Names load on first use, and importing starts no MPI."""

from importlib import import_module
from typing import TYPE_CHECKING

from hpcnn.system import launcher  # noqa: F401  notes this process, to know a forked child by

if TYPE_CHECKING:
    from hpcnn.estimators import Classifier, Regressor
    from hpcnn.inference.language_model import LanguageModel
    from hpcnn.inference.model import Model
    from hpcnn.inference.translation.translator import Translator
    from hpcnn.parallel.grid.product import cannon_matmul
    from hpcnn.products import matmul, pack
    from hpcnn.tasks.loading import load

__all__ = [
    "Classifier",
    "LanguageModel",
    "Model",
    "Regressor",
    "Translator",
    "cannon_matmul",
    "load",
    "matmul",
    "pack",
]

_HOMES = {
    "Classifier": "estimators",
    "Regressor": "estimators",
    "LanguageModel": "inference.language_model",
    "Model": "inference.model",
    "Translator": "inference.translation.translator",
    "load": "tasks.loading",
    "cannon_matmul": "parallel.grid.product",
    "matmul": "products",
    "pack": "products",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'hpcnn' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"hpcnn.{_HOMES[name]}"), name)
    return globals()[name]
