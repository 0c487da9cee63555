"""What the cost of a network depends on, found without giving it any memory."""

from dataclasses import dataclass

from hpcnn.autodiff.layout import Layout
from hpcnn.autodiff.operation import Product
from hpcnn.autodiff.parameters import Parameters
from hpcnn.kernels import cpu
from hpcnn.models.network import Network


@dataclass(frozen=True)
class Outline:
    parameters: Parameters
    layers: list[Product]
    values: float  # that an example makes, apart from the products
    ids: float  # the rows of embedding tables that an example uses
    shared_ids: int  # and that a batch uses, whatever its size
    suits_cannon: bool

    @staticmethod
    def of(network: Network) -> "Outline":
        costs = [operation.cost(*inputs) for operation, inputs in network.graph]
        return Outline(
            network.declare(cpu, Layout()),
            [product for cost in costs for product in cost.products],
            sum(cost.values for cost in costs),
            sum(cost.ids for cost in costs),
            sum(cost.shared_ids for cost in costs),
            not network.beyond_cannon,
        )
