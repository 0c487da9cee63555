"""What the cost of a network depends on, found without giving it any memory."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hpcnn.kernels import Array
from hpcnn.models.network import Network
from hpcnn.ops.layout import Layout
from hpcnn.ops.parameters import Parameters


class Product(NamedTuple):
    """A layer's weights, and the rows that one example sends through them."""

    inputs: int
    outputs: int
    rows: float


class _ShapesOnly:
    """Kernels that compute nothing, on arrays that take no room."""

    def empty(self, size: int) -> Array:
        return np.lib.stride_tricks.as_strided(np.zeros(1, np.float32), (size,), (0,))

    def __getattr__(self, name: str) -> Callable[..., None]:
        return lambda *_, **__: None


@dataclass(frozen=True)
class Outline:
    parameters: Parameters
    layers: list[Product]
    ids: int  # the rows of the embedding table that an example uses
    suits_cannon: bool

    @staticmethod
    def of(network: Network) -> "Outline":
        parameters = network.declare(_ShapesOnly(), Layout())
        layers = [Product(*p.shape, p.uses) for p in parameters if p.uses]
        return Outline(parameters, layers, network.ids_an_example, not network.beyond_cannon)
