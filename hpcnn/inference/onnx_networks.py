"""Each family's forward pass as ONNX operations."""

from dataclasses import dataclass

import numpy as np

from hpcnn.errors import UserError
from hpcnn.inference.onnx_graph import Graph
from hpcnn.kernels import Array
from hpcnn.models.experts import Experts
from hpcnn.models.factorised import Factorised
from hpcnn.models.mlp import Mlp
from hpcnn.models.network import Network, Stack
from hpcnn.models.resnet import ResNet
from hpcnn.ops.convolution import Convolution, folded
from hpcnn.ops.elementwise import RECTIFIER_SLOPES
from hpcnn.ops.layer import precision_of
from hpcnn.ops.mixture import gate_gain

ACTIVATIONS = {"relu": "Relu", "leaky-relu": "LeakyRelu", "tanh": "Tanh", "sigmoid": "Sigmoid"}


def _int8_product(g: Graph, x: str, weight: Array) -> str:
    """Both sides are unsigned about 128, because ONNX Runtime's signed kernel can saturate."""
    tiny, zero = np.float32(1e-30), np.uint8(128)
    scales = np.maximum(np.abs(weight).max(axis=0), tiny) / 127
    largest = g.op("Max", g.op("ReduceMax", g.op("Abs", x), axes=[1]), tiny)
    x_scales = g.op("Div", largest, np.float32(127))
    units = g.op("QuantizeLinear", g.op("Div", x, x_scales), np.float32(1), zero)
    sums = g.op(
        "MatMulInteger", units, (np.round(weight / scales) + 128).astype(np.uint8), zero, zero
    )
    return g.op("Mul", g.op("Mul", g.cast(sums, np.float32), scales), x_scales)


@dataclass(frozen=True)
class Writer:
    g: Graph
    tensors: dict[str, Array]
    precision: str

    def dense(self, x: str, name: str) -> str:
        g, weight = self.g, self.tensors[f"{name}.weight"]
        # The sums of a deeper layer could overflow int32.
        is_int8 = precision_of(weight, self.precision) == "int8" and len(weight) <= 2**31 // 127**2
        product = _int8_product(g, x, weight) if is_int8 else g.op("MatMul", x, weight)
        return g.op("Add", product, self.tensors[f"{name}.bias"])

    def hidden(self, x: str, name: str, activation: str) -> str:
        slope = {"alpha": RECTIFIER_SLOPES[activation]} if activation == "leaky-relu" else {}
        return self.g.op(ACTIVATIONS[activation], self.dense(x, name), domain="", **slope)

    def mlp(self, mlp: Mlp, parts: list[str]) -> str:
        x = self.g.op("Concat", *parts, axis=1)
        for name, _ in mlp.hidden_layers:
            x = self.hidden(x, name, mlp.activation)
        return self.dense(x, f"{mlp.prefix}output")

    def experts(self, experts: Experts, parts: list[str]) -> str:
        """Every expert runs, and those that were not chosen get the weight 0."""
        g, x = self.g, self.g.op("Concat", *parts, axis=1)
        if experts.shared:
            x = self.hidden(x, "shared", experts.layers.activation)
        gain = np.float32(gate_gain(len(self.tensors["gate.weight"])))
        weights = g.op("Softmax", g.op("Mul", self.dense(x, "gate"), gain), axis=1)
        least = g.op("ReduceMin", g.op("TopK", weights, [experts.chosen]), axes=[1])
        weights = g.op("Where", g.op("Less", weights, least), np.float32(0), weights)
        results = (self.mlp(experts.member(number), [x]) for number in range(experts.count))
        return g.op(
            "Sum",
            *(g.op("Mul", y, g.op("Gather", weights, [n], axis=1)) for n, y in enumerate(results)),
        )

    def factorised(self, network: Factorised, parts: list[str], rows: str) -> str:
        g, target = self.g, network.encoding.target
        vectors, weights = (g.op("Slice", rows, [a], [b], [2]) for a, b in ((0, -1), (-1, 1 << 62)))
        deep = self.mlp(network.deep, [*parts, g.op("Flatten", vectors)])

        def total(x: str) -> str:
            return g.op("ReduceSum", x, [1], keepdims=0)

        shallow, sums = total(weights), total(vectors)
        if network.has_pairs:
            twice = g.op("Sub", g.op("Mul", sums, sums), total(g.op("Mul", vectors, vectors)))
            shallow = g.op("Concat", g.op("Mul", twice, np.float32(0.5)), shallow, axis=1)
        if not target.is_one_score:
            return g.op("Add", deep, self.dense(shallow, "shallow"))
        last = np.eye(target.width, dtype=np.float32)[-1]
        return g.op("Add", deep, g.op("Mul", g.op("ReduceSum", shallow, [1]), last))

    def convolution(self, x: str, name: str, stride: int = 1) -> str:
        weights, bias = folded(*(self.tensors[f"{name}.{part}"] for part in Convolution._fields))
        weights = weights.reshape(3, 3, -1, bias.size).transpose(3, 2, 0, 1)
        return self.g.op("Conv", x, weights, bias[0], pads=[1] * 4, strides=[stride] * 2)

    def resnet(self, network: ResNet, x: str) -> str:
        g, channels = self.g, network.widths[0]
        x = g.op("Transpose", g.op("Reshape", x, [-1, *network.plane]), perm=[0, 3, 1, 2])
        x = g.op("Relu", self.convolution(x, "stem"))
        for name, width, stride in network.blocks:
            inner = g.op("Relu", self.convolution(x, f"{name}.first", stride))
            if stride > 1:
                x = g.op("Slice", x, [0, 0], [1 << 62] * 2, [2, 3], [stride] * 2)
                new = width - channels
                x, channels = g.op("Pad", x, [0, new // 2, 0, 0, 0, new - new // 2, 0, 0]), width
            x = g.op("Relu", g.op("Add", self.convolution(inner, f"{name}.second"), x))
        return self.dense(g.op("Flatten", g.op("GlobalAveragePool", x)), "output")

    def outputs(self, network: Network, parts: list[str], ids: str | None) -> str:
        rows = ids and self.g.op("Gather", self.tensors["embedding"], ids)
        flat = (
            [*parts, self.g.op("Flatten", rows)] if rows and isinstance(network, Stack) else parts
        )
        match network:
            case ResNet():
                return self.resnet(network, parts[0])
            case Factorised():
                return self.factorised(network, parts, str(rows))
            case Stack(forward=Experts() as experts):
                return self.experts(experts, flat)
            case Stack(forward=Mlp() as mlp):
                return self.mlp(mlp, flat)
        raise UserError("this kind of model cannot be exported")
