"""A network's parameters for inference: checked, packed once, and never changed again."""

import numpy as np

from hpcnn.autodiff.layer import precision_of
from hpcnn.autodiff.layout import Layout
from hpcnn.autodiff.operation import Role
from hpcnn.autodiff.parameters import Parameters
from hpcnn.errors import UserError
from hpcnn.kernels import Array, cpu
from hpcnn.models.network import Network


def frozen(network: Network, tensors: dict[str, Array], precision: str) -> Parameters:
    parameters = network.declare(cpu, Layout())
    parameters.freeze()
    for parameter in parameters:
        values = tensors.get(parameter.name)
        if values is None or values.shape != parameter.shape or values.dtype != np.float32:
            raise UserError(f"the model file has no {parameter.name} of shape {parameter.shape}")
        parameter.values = values
        if parameter.role is Role.MATRIX:
            parameter.values = cpu.pack(values, precision_of(values.shape, precision))
    return parameters
