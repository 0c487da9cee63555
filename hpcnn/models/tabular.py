"""The default for tables: a few small networks in one, which see the numbers in different ways."""

import math

from hpcnn import ops
from hpcnn.autodiff.graph import Graph
from hpcnn.config import ModelConfig, OptimizerConfig
from hpcnn.data.encoding import Encoding
from hpcnn.data.rows import Expansion
from hpcnn.data.target import Classes
from hpcnn.models import rows
from hpcnn.models.gated import gated
from hpcnn.models.recipe import Recipe
from hpcnn.ops import Tape, Tensor
from hpcnn.ops.branches import MeanOfBranches
from hpcnn.ops.periodic import PeriodicEmbedding

LAYERS, NARROW, WIDE, START = 3, 64, 128, 0.3
MANY_ROWS, MANY_OUTPUTS = 100_000, 8  # from which a branch is wide
FREQUENCIES = (None, 1.6, None, 0.4)  # of each branch's waves in turn. None takes the ramps
MOST_PERIODIC = 256  # inputs. Each becomes four, which a wider table could not afford
GAIN_PACE = 12  # a gain learns so many times as fast as a weight, and soon mutes a useless column


def _views(tape: Tape, x: Tensor, expansion: Expansion, number: int) -> list[Tensor]:
    """The inputs of a branch."""
    frequency = FREQUENCIES[(number - 1) % len(FREQUENCIES)]
    if not (frequency and 0 < expansion.plain <= MOST_PERIODIC):
        return [x]
    waves = PeriodicEmbedding(f"waves{number}", expansion.plain, frequency)
    numbers, first_category = tape.apply(waves, tape.inputs["x"]), expansion.first_one_hot
    return [numbers, x[:, first_category:]] if first_category < x.width else [numbers]


def _branch(tape: Tape, views: list[Tensor], number: int, config: ModelConfig) -> Tensor:
    widths = config.hidden or (NARROW,)

    def stem(view: Tensor, name: str) -> Tensor:
        gain = 1 + GAIN_PACE * ops.parameter(tape, f"gain{name}", view.width)
        return ops.dense(tape, view * gain, f"stem{name}", widths[0])

    x, *others = (stem(view, f"{number}.{place}") for place, view in enumerate(views, 1))
    x = sum(others, x)
    for layer, width in enumerate(config.hidden or (), 1):
        change = gated(tape, x, name := f"{number}.{layer}", width, config.activation, START)
        x = x if x.width == width else ops.dense(tape, x, f"linear{name}", width)
        x = x + ops.dropout(tape, change, config.dropout or 0.0)
    return x


def _record(config: ModelConfig, encoding: Encoding) -> Graph:
    def forward(tape: Tape, x: Tensor, outputs: int) -> Tensor:
        answers = []
        for number in range(1, (config.branches or 1) + 1):
            views = _views(tape, x, encoding.features.expansion, number)
            hidden = _branch(tape, views, number, config)
            answers.append(ops.dense(tape, hidden, f"output{number}", outputs))
        return tape.apply(MeanOfBranches(isinstance(encoding.target, Classes)), *answers)

    return rows.record(forward, encoding, config.embedding or rows.EMBEDDING_WIDTH)


def _defaults(encoding: Encoding, training_rows: int) -> dict[str, object]:
    """Many rows need more room, and less averaging."""
    is_wide = training_rows >= MANY_ROWS or encoding.target.width >= MANY_OUTPUTS
    return {"hidden": (WIDE if is_wide else NARROW,) * LAYERS, "branches": 2 if is_wide else 4}


def _steps(training_rows: int) -> int:
    return max(round(6 * math.sqrt(training_rows)), 400)


TABULAR = Recipe(
    _record,
    ModelConfig(activation="silu", dropout=0.1),
    # To rotate a side with many ramps would whiten them, and so lose their bias to smoothness.
    OptimizerConfig("soap", lr=0.01, schedule="cosine", warmup=30, ema=0.997, longest_side=128),
    steps_for=_steps,
    decay_for=lambda training_rows: 300 / _steps(training_rows),  # forgets in a third of the run
    batch_factor=2,
    epoch_steps=4,
    own_options=("branches",),
    defaults_for=_defaults,
    fits_temperature=True,
    # A search averages its trials, so they need fewer branches.
    space=("branches=1|2", "hidden=x0.75|1|1.5", "lr=x0.5..2", "weight_decay=x0.3..3"),
)
