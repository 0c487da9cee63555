"""A smooth network, and a recipe that fits it closely, as far as the data's noise allows."""

from hpcnn import ops
from hpcnn.autodiff.graph import Graph
from hpcnn.config import DataConfig, ModelConfig, OptimizerConfig
from hpcnn.data.encoding import Encoding
from hpcnn.models import rows
from hpcnn.models.gated import gated
from hpcnn.models.recipe import Recipe
from hpcnn.ops import Tape, Tensor

LAYERS, NARROW, WIDE = 4, 64, 128
MOST_INPUTS, MOST_OUTPUTS = 64, 256  # of a narrow network
QUIET_START = 0.05


def _record(config: ModelConfig, encoding: Encoding) -> Graph:
    def forward(tape: Tape, x: Tensor, outputs: int) -> Tensor:
        for number, width in enumerate(config.hidden or (), 1):
            change = gated(tape, x, str(number), width, config.activation, QUIET_START)
            if number == 1 or x.width != width:
                x = ops.dense(tape, x, f"linear{number}", width)
            x = x + ops.dropout(tape, change, config.dropout or 0.0)
        return ops.dense(tape, x, "output", outputs)

    return rows.record(forward, encoding, config.embedding or rows.EMBEDDING_WIDTH)


def _defaults(encoding: Encoding, training_rows: int) -> dict[str, object]:
    inputs, outputs = encoding.features.expansion.width, encoding.target.width
    width = WIDE if inputs > MOST_INPUTS or outputs > MOST_OUTPUTS else NARROW
    return {"hidden": (width,) * LAYERS}


SURROGATE = Recipe(
    _record,
    ModelConfig(activation="silu", dropout=0.0),
    OptimizerConfig("soap", lr=0.01, momentum=0.95, weight_decay=0, schedule="linear", ema=0.99),
    steps_for=lambda rows: 8000,
    warming_share=0.15,  # within which noisy data reaches its best
    decay_for=lambda rows: 0.01 + 25 / rows,  # few runs leave much for smoothness to decide
    epoch_steps=4,
    source=DataConfig(ramps=0),
    defaults_for=_defaults,
    space=("lr=x0.5..2", "dropout=0"),
)
