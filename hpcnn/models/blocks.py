"""A Transformer's stack of blocks. Each norm comes before its layer, which needs little warm-up."""

from hpcnn import ops
from hpcnn.config import ModelConfig
from hpcnn.ops import Tape, Tensor
from hpcnn.ops.attention import Attention
from hpcnn.ops.dense import Dense

WIDENING = 4


def blocks(tape: Tape, x: Tensor, config: ModelConfig) -> Tensor:
    """Causal ones, and a last norm."""
    width, layers = x.width, config.layers or 1

    def added(change: Tensor, name: str) -> Tensor:
        """So that the sum over all the layers starts no larger than one of them would."""
        change = tape.apply(Dense(name, width, None, False, (2 * layers) ** -0.5), change)
        return x + ops.dropout(tape, change, config.dropout or 0.0)

    for name in (f"block{number}" for number in range(1, layers + 1)):
        normal = ops.rms_norm(tape, x, f"{name}.attention_norm")
        three = ops.dense(tape, normal, f"{name}.attention_in", 3 * width, bias=False)
        read = tape.apply(Attention(config.heads or 1, is_causal=True, is_rotary=True), three)
        x = added(read, f"{name}.attention_out")
        normal = ops.rms_norm(tape, x, f"{name}.feed_norm")
        wide = ops.dense(tape, normal, f"{name}.feed_in", WIDENING * width, config.activation)
        x = added(wide, f"{name}.feed_out")
    return ops.rms_norm(tape, x, "last_norm")
