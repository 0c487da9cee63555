"""The models that --model names."""

from hpcnn.config import ModelConfig
from hpcnn.data.encoding import Encoding
from hpcnn.data.text.encoding import TextEncoding
from hpcnn.models.experts import Experts, Mixture
from hpcnn.models.factorised import Factorised
from hpcnn.models.mlp import Mlp
from hpcnn.models.network import EMBEDDING_WIDTH, Forward, Network, Stack
from hpcnn.models.resnet import ResNet
from hpcnn.models.seq2seq import Seq2Seq


def network_of(
    config: ModelConfig, encoding: Encoding | TextEncoding, forward: Forward | None = None
) -> Network:
    """For a configuration whose defaults have been filled in, or a user's own function."""
    hidden, dropout = config.hidden or (), config.dropout or 0.0
    mlp = Mlp(hidden, config.activation or "relu", dropout)
    embedding = config.embedding or EMBEDDING_WIDTH
    if isinstance(encoding, TextEncoding):
        return Seq2Seq(
            encoding, hidden, embedding, config.cell or "lstm", dropout, config.softmax_sample or 0
        )
    match None if forward else config.model:
        case "resnet20":
            return ResNet(encoding, hidden, dropout, config.augment or "none")
        case "deepfm" | "wide-deep":
            return Factorised(encoding, mlp, embedding, config.model == "deepfm")
        case "moe":
            return Mixture(
                encoding, Experts(mlp, config.experts or 1, config.active_experts or 1), embedding
            )
        case _:
            return Stack(encoding, forward or mlp, embedding)
