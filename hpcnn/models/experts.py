"""A mixture of experts: a shared layer, several networks, and a gate that weighs them."""

from dataclasses import replace

from hpcnn import ops
from hpcnn.autodiff.graph import Graph
from hpcnn.config import ModelConfig
from hpcnn.data.encoding import Encoding
from hpcnn.models import rows
from hpcnn.models.mlp import Mlp
from hpcnn.models.recipe import Recipe
from hpcnn.ops import Tape, Tensor
from hpcnn.ops.mixture import mixture


def _record(config: ModelConfig, encoding: Encoding) -> Graph:
    def forward(tape: Tape, x: Tensor, outputs: int) -> Tensor:
        layers = Mlp.of(config)
        if len(layers.hidden) > 1:  # the first is shared, so that all rows train it
            x = ops.dense(tape, x, "shared", layers.hidden[0], layers.activation)
            x = ops.dropout(tape, x, layers.dropout)
            layers = replace(layers, hidden=layers.hidden[1:])

        def expert(number: int, own: Tensor) -> Tensor:
            return replace(layers, prefix=f"expert{number + 1}.")(tape, own, outputs)

        gate = ops.dense(tape, x, "gate", config.experts or 1)
        return mixture(tape, x, gate, config.active_experts or 1, expert)

    return rows.record(forward, encoding, config.embedding or rows.EMBEDDING_WIDTH)


MOE = Recipe(
    _record,
    ModelConfig(hidden=(128, 512, 512), activation="relu", experts=8, active_experts=1),
    batch_factor=4,
    epoch_steps=32,
    own_options=("experts", "active_experts"),
)
