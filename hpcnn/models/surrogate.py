"""A smooth network, and a recipe that fits it closely, as far as the data's noise allows."""

from hpcnn import ops
from hpcnn.autodiff.graph import Graph
from hpcnn.config import DataConfig, ModelConfig, OptimizerConfig
from hpcnn.data.encoding import Encoding
from hpcnn.models import rows
from hpcnn.models.recipe import Recipe
from hpcnn.ops import Tape, Tensor
from hpcnn.ops.dense import Dense

LAYERS, NARROW, WIDE = 4, 64, 128
MOST_INPUTS, MOST_OUTPUTS = 64, 256  # of a narrow network
CAP = 16  # a soft one on each layer, or it would square an outlier, and the next would again
QUIET_START = 0.05  # so that the network begins linear, and bends only as the data asks


def _gated(tape: Tape, x: Tensor, number: int, width: int, activation: str | None) -> Tensor:
    """Physical laws multiply their variables, as this does."""
    gate = ops.dense(tape, x, f"gate{number}", width, activation)
    product = gate * tape.apply(Dense(f"hidden{number}", width, None, True, QUIET_START), x)
    return CAP * ops.tanh(tape, product * (1 / CAP))


def _record(config: ModelConfig, encoding: Encoding) -> Graph:
    def forward(tape: Tape, x: Tensor, outputs: int) -> Tensor:
        for number, width in enumerate(config.hidden or (), 1):
            gated = _gated(tape, x, number, width, config.activation)
            if number == 1 or x.width != width:
                x = ops.dense(tape, x, f"linear{number}", width)
            x = x + ops.dropout(tape, gated, config.dropout or 0.0)
        return ops.dense(tape, x, "output", outputs)

    return rows.record(forward, encoding, config.embedding or rows.EMBEDDING_WIDTH)


def _defaults(encoding: Encoding) -> dict[str, object]:
    inputs, outputs = encoding.features.expansion.width, encoding.target.width
    width = WIDE if inputs > MOST_INPUTS or outputs > MOST_OUTPUTS else NARROW
    return {"hidden": (width,) * LAYERS}


SURROGATE = Recipe(
    _record,
    ModelConfig(activation="silu", dropout=0.0),
    OptimizerConfig("soap", lr=0.01, momentum=0.95, weight_decay=0, schedule="linear", ema=0.99),
    steps=8000,
    warming_share=0.15,  # within which noisy data reaches its best
    decay_for=lambda rows: 0.01 + 25 / rows,  # few runs leave much for smoothness to decide
    epoch_steps=4,
    source=DataConfig(ramps=0),
    defaults_for=_defaults,
    space=("lr=x0.5..2", "dropout=0"),
)
