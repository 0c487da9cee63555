"""A stack of dense layers."""

from dataclasses import dataclass

from hpcnn import ops
from hpcnn.autodiff.graph import Graph
from hpcnn.config import ModelConfig, OptimizerConfig
from hpcnn.data.encoding import Encoding
from hpcnn.models import rows
from hpcnn.models.recipe import Recipe
from hpcnn.ops import Tape, Tensor


@dataclass(frozen=True)
class Mlp:
    hidden: tuple[int, ...]
    activation: str
    dropout: float
    prefix: str = ""  # of its layers' names

    @staticmethod
    def of(config: ModelConfig) -> "Mlp":
        return Mlp(config.hidden or (), config.activation or "relu", config.dropout or 0.0)

    def __call__(self, tape: Tape, x: Tensor, outputs: int) -> Tensor:
        for number, width in enumerate(self.hidden, 1):
            x = ops.dense(tape, x, f"{self.prefix}hidden{number}", width, self.activation)
            x = ops.dropout(tape, x, self.dropout)
        return ops.dense(tape, x, f"{self.prefix}output", outputs)


def _record(config: ModelConfig, encoding: Encoding) -> Graph:
    return rows.record(Mlp.of(config), encoding, config.embedding or rows.EMBEDDING_WIDTH)


def _npt(*hidden: int) -> Recipe:
    """From "On the Performance of Network Parallel Training in Artificial Neural Networks"."""
    network = ModelConfig(hidden=hidden, activation="leaky-relu")
    return Recipe(_record, network, OptimizerConfig("sgd", weight_decay=1e-6), strategy="cannon")


MLP = Recipe(_record, ModelConfig(hidden=(256, 128), activation="relu"))
NPT_1, NPT_2, NPT_BIG = _npt(128), _npt(128, 128), _npt(256, 256)
