"""A bidirectional encoder and a decoder of LSTM or GRU cells, with Luong's attention.

Attention reads the decoder's output and does not feed its input, so each layer is one operation
over whole sentences. One table has the target's words, which the softmax shares, and the source's.
"""

from hpcnn import ops
from hpcnn.autodiff.graph import Graph
from hpcnn.config import DataConfig, ModelConfig, OptimizerConfig
from hpcnn.data.text.encoding import TextEncoding
from hpcnn.errors import UserError
from hpcnn.models.recipe import Recipe
from hpcnn.ops import Tape, Tensor
from hpcnn.ops.luong import Attend
from hpcnn.ops.recurrent import GATES, Recurrent
from hpcnn.ops.sequences import SOURCE, TARGET, FirstTokens, Reverse
from hpcnn.ops.words import LookUp, TiedSoftmax

FULL_SOFTMAX_WORDS, SOFTMAX_SAMPLE = 20_000, 16_000


def _record(config: ModelConfig, encoding: TextEncoding) -> Graph:
    widths, cell, embedding = config.hidden, config.cell or "lstm", config.embedding or 1
    if not widths or any(width % 2 for width in widths):
        raise UserError("for seq2seq, --hidden is each layer's width, which must be even")
    tape, targets = Tape(), len(encoding.target)
    words = targets + len(encoding.source)

    def dropout(x: Tensor) -> Tensor:
        return ops.dropout(tape, x, config.dropout or 0.0)

    def reverse(x: Tensor) -> Tensor:
        return tape.apply(Reverse(SOURCE), x)

    def encoder(x: Tensor, name: str, width: int) -> Tensor:
        gates = ops.dense(tape, x, name, GATES[cell] * width)
        return tape.apply(Recurrent(name, cell, SOURCE), gates)

    x = dropout(tape.apply(LookUp("embedding", words, embedding, SOURCE, targets)))
    for layer, width in enumerate(widths, 1):
        forward = encoder(x, f"encoder{layer}.forward", width // 2)
        backward = reverse(encoder(reverse(x), f"encoder{layer}.backward", width // 2))
        x = dropout(ops.concatenate(tape, [forward, backward]))
    keys, values = ops.dense(tape, x, "keys", x.width), ops.dense(tape, x, "values", embedding)
    summary = tape.apply(FirstTokens(SOURCE), x)

    x = tape.apply(LookUp("embedding", words, embedding, TARGET, 0))
    for layer, width in enumerate(widths, 1):
        gates = ops.dense(tape, dropout(x), f"decoder{layer}", GATES[cell] * width)
        start = ops.dense(tape, summary, f"bridge{layer}", width, "tanh")
        x = tape.apply(Recurrent(f"decoder{layer}", cell, TARGET), gates, start)
    x = tape.apply(Attend(), x, keys, values, ops.dense(tape, x, "output", embedding))
    softmax = TiedSoftmax("embedding", targets, config.softmax_sample or 0)
    return tape.finish(tape.apply(softmax, dropout(ops.tanh(tape, x))))


def _defaults(encoding: TextEncoding, training_rows: int) -> dict[str, object]:
    return {"softmax_sample": SOFTMAX_SAMPLE if len(encoding.target) > FULL_SOFTMAX_WORDS else 0}


SEQ2SEQ = Recipe(
    _record,
    ModelConfig(hidden=(512,), embedding=256, dropout=0.25, cell="lstm"),
    OptimizerConfig(lr=0.003, clip=1, schedule="linear", warmup=100, batch_size=1280),
    epochs=10,
    source=DataConfig(tokens="subwords"),
    own_options=("cell", "softmax_sample", "tokens", "vocabulary"),
    refused_options=("activation", "task", "threshold", "class_weight", "loss"),
    learns_from=TextEncoding,
    defaults_for=_defaults,
)
