"""The derivatives of one network's answers by its raw inputs."""

import numpy as np

from hpcnn.autodiff.layout import Layout
from hpcnn.autodiff.passes import Pass
from hpcnn.autodiff.program import Program
from hpcnn.autodiff.values import Value
from hpcnn.data.array_features import ArrayFeatures
from hpcnn.data.encoding import Encoding
from hpcnn.data.rows import Rows
from hpcnn.data.target import Target, Values
from hpcnn.errors import UserError
from hpcnn.inference.frozen import frozen
from hpcnn.inference.tangents import plain_answers, tangent_graph
from hpcnn.inference.variables import Variable, owners_of, variables_of
from hpcnn.kernels import Array
from hpcnn.models.network import Network
from hpcnn.models.rows import graph_inputs
from hpcnn.ops.fusion import fused


def decoding_slopes(target: Target, outputs: Array) -> Array:
    """Of the values by the outputs, as [rows, outputs, 1]. Probabilities need no decoding."""
    if not isinstance(target, Values):
        return np.ones((*outputs.shape, 1))
    return np.asarray(np.where(target.is_log, target.decode(outputs), 1) * target.scale)[..., None]


def _write_slopes(variable: Variable, x: Array, slopes: Array) -> None:
    """Of the inputs that are made from it. The encoded values tell all that this needs."""
    number, plain, ramps = variable.number, variable.plain, variable.ramps
    if not (number and plain):
        return
    z = x[:, plain[0]].astype(np.float64)
    steepness = number.scale * np.cosh(z * number.scale + number.mean)
    low, high = np.array(number.z_range, np.float32)
    slopes[:, plain[0]] = ((low < z) & (z < high)) / steepness
    for sine, period in zip(variable.waves[::2], number.periods, strict=True):
        rate = 2 * np.pi / period * variable.unit
        slopes[:, sine], slopes[:, sine + 1] = rate * x[:, sine + 1], -rate * x[:, sine]
    if ramps:
        places = x[:, variable.code]
        rows = np.flatnonzero((places > 0) & (places < len(ramps)))
        rising = places[rows].astype(np.int64)
        slopes[rows, ramps.start + rising] = variable.unit / np.diff(number.knots)[rising]


class Jacobian:
    """Always in fp32. Each pair of a row and a variable goes through the tangent graph."""

    def __init__(self, network: Network, encoding: Encoding, tensors: dict[str, Array]) -> None:
        features, self._encoding = encoding.features, encoding
        self._variables = variables_of(features)
        if not self._variables:
            raise UserError("this model has no numeric inputs to take derivatives by")
        tangents = Network(tangent_graph(plain_answers(network.graph, encoding.target)))
        self._program = Program(tangents.graph, fused(tangents.graph))
        self._parameters, self._pairs = frozen(tangents, tensors, "fp32"), tangents.inference_rows
        self._owners = owners_of(self._variables, features.expansion.width)
        self._units = np.array([variable.unit for variable in self._variables])
        self._fixed_slopes = np.zeros(features.expansion.width, np.float32)
        if isinstance(features, ArrayFeatures):
            self._fixed_slopes[:] = features.mean_and_gain[1] > 0

    def _slopes(self, x: Array) -> Array:
        """Of each input of the network, by a unit of the variable that it is made from."""
        slopes = np.tile(self._fixed_slopes, (len(x), 1))
        for variable in self._variables:
            _write_slopes(variable, x, slopes)
        return slopes

    def __call__(self, rows: Rows, outputs: Array) -> Array:
        """[rows, outputs, variables], in float64 and the data's own units."""
        count, target = len(self._variables), self._encoding.target
        run, slopes = Pass(self._parameters, Layout()), self._slopes(rows.x)
        found = np.empty((rows.size, target.width, count))
        for first in range(0, rows.size * count, self._pairs):
            pairs = np.arange(first, min(first + self._pairs, rows.size * count))
            row, variable = np.divmod(pairs, count)
            run.begin(range(len(pairs)), len(pairs))
            inputs = graph_inputs(run, rows.select(row), self._encoding.features.expansion)
            dx = Value(slopes[row] * (self._owners == variable[:, None]), None, False)
            found[row, :, variable] = self._program(run, **inputs, dx=dx).data
        found *= decoding_slopes(target, outputs)
        found /= self._units
        return found
