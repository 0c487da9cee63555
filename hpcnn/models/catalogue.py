"""The models that --model names."""

from hpcnn.config import ModelConfig
from hpcnn.models.mlp import Mlp
from hpcnn.models.network import Forward

# The networks of "On the Performance of Network Parallel Training in Artificial Neural Networks".
NPT_HIDDEN = {"npt-1": (128,), "npt-2": (128, 128), "npt-big": (256, 256)}


def forward_of(config: ModelConfig) -> Forward:
    """For a configuration whose defaults have been filled in."""
    return Mlp(config.hidden or (), config.activation or "relu", config.dropout or 0.0)
