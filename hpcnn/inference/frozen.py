"""A network's parameters for inference: checked, packed once, and never changed again."""

import numpy as np

from hpcnn.errors import UserError
from hpcnn.kernels import Array, cpu
from hpcnn.models.network import Network
from hpcnn.ops.layer import precision_of
from hpcnn.ops.layout import Layout
from hpcnn.ops.parameters import Parameters


def frozen(network: Network, tensors: dict[str, Array], precision: str) -> Parameters:
    parameters = network.declare(cpu, Layout())
    parameters.freeze()
    for parameter in parameters:
        values = tensors.get(parameter.name)
        if values is None or values.shape != parameter.shape or values.dtype != np.float32:
            raise UserError(f"the model file has no {parameter.name} of shape {parameter.shape}")
        is_weight = parameter.name.endswith(".weight")
        parameter.values = (
            cpu.Packed(values, precision_of(values, precision)) if is_weight else values
        )
    return parameters
