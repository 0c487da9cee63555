"""A smooth network, and a recipe that fits it closely to data with little noise."""

from hpcnn import ops
from hpcnn.autodiff.graph import Graph
from hpcnn.config import DataConfig, ModelConfig, OptimizerConfig
from hpcnn.data.encoding import Encoding
from hpcnn.models import rows
from hpcnn.models.recipe import Recipe
from hpcnn.ops import Tape, Tensor

LAYERS, NARROW, WIDE = 4, 64, 128
MOST_INPUTS, MOST_OUTPUTS = 64, 256  # of a narrow network


def _record(config: ModelConfig, encoding: Encoding) -> Graph:
    """Physical laws multiply their variables, as a gate does.

    Its function is bounded, or each layer would square the growth beyond the training range.
    """

    def forward(tape: Tape, x: Tensor, outputs: int) -> Tensor:
        for number, width in enumerate(config.hidden or (), 1):
            gate = ops.dense(tape, x, f"gate{number}", width, config.activation)
            gated = gate * ops.dense(tape, x, f"hidden{number}", width)
            gated = ops.dropout(tape, gated, config.dropout or 0.0)
            x = x + gated if number > 1 and x.width == width else gated
        return ops.dense(tape, x, "output", outputs)

    return rows.record(forward, encoding, config.embedding or rows.EMBEDDING_WIDTH)


def _defaults(encoding: Encoding) -> dict[str, object]:
    inputs, outputs = encoding.features.expansion.width, encoding.target.width
    return {
        "hidden": (WIDE if inputs > MOST_INPUTS or outputs > MOST_OUTPUTS else NARROW,) * LAYERS
    }


SURROGATE = Recipe(
    _record,
    ModelConfig(activation="sigmoid", dropout=0.0),
    OptimizerConfig("soap", lr=0.03, weight_decay=0, schedule="linear", warmup=50, ema=0.99),
    steps=8000,
    decay_rows=10,
    epoch_steps=4,
    source=DataConfig(ramps=0),
    defaults_for=_defaults,
)
