"""A language model: a Transformer that gives the chances of each next token."""

import math

from hpcnn import ops
from hpcnn.autodiff.graph import Graph
from hpcnn.autodiff.operation import ROWS, Spec, require
from hpcnn.autodiff.passes import Pass
from hpcnn.autodiff.program import Program
from hpcnn.autodiff.values import Value
from hpcnn.config import DataConfig, ModelConfig, OptimizerConfig
from hpcnn.data.text.tokenizer import Tokenizer
from hpcnn.kernels import Array
from hpcnn.models.blocks import blocks
from hpcnn.models.recipe import Recipe
from hpcnn.ops import Tape
from hpcnn.ops.embeddings import DenseEmbedding
from hpcnn.ops.fusion import fused

SHAPES = (  # up to so many training tokens: layers, width, heads and rate
    (100_000, 2, 64, 2, 0.006),
    (10_000_000, 3, 128, 4, 0.006),
    (100_000_000, 6, 256, 4, 0.003),
    (math.inf, 6, 384, 6, 0.002),
)
USUAL_TOKENS, MOST_EPOCHS = 4_000_000, 10  # that a run trains on, unless the text has more


def _inputs(tokenizer: Tokenizer) -> dict[str, Spec]:
    return {"ids": Spec((ROWS, tokenizer.context), "examples", kind="ids", limit=len(tokenizer))}


def _record(config: ModelConfig, tokenizer: Tokenizer) -> Graph:
    require(len(config.hidden or ()) == 1, "for gpt, --hidden is one width: give --layers too")
    tape, (width,) = Tape(**_inputs(tokenizer)), config.hidden or ()
    x = tape.apply(DenseEmbedding("embedding", width), tape.inputs["ids"])
    return tape.finish(ops.dense(tape, blocks(tape, x, config), "output", len(tokenizer)))


def _defaults(tokenizer: Tokenizer, tokens: int) -> dict[str, object]:
    _, layers, width, heads, rate = next(shape for shape in SHAPES if tokens <= shape[0])
    batch = 1 << min(max(round(math.log2(tokens) / 2), 9), 16)
    epochs = min(max(round(USUAL_TOKENS / tokens), 1), MOST_EPOCHS)
    shape = {"layers": layers, "hidden": (width,), "heads": heads}
    # To rotate the wider sides too gains about as much as the time that it takes.
    update = {"batch_size": batch, "lr": rate, "longest_side": max(width, 128)}
    return shape | update | {"epochs": epochs}


GPT = Recipe(
    _record,
    ModelConfig(activation="gelu", dropout=0.0),
    OptimizerConfig("soap", weight_decay=0.1, schedule="linear", warmup=30),
    source=DataConfig(context=128),
    own_options=("layers", "heads", "context", "tokens", "vocabulary"),
    refused_options=("embedding", "task", "threshold", "class_weight", "loss"),
    learns_from=Tokenizer,
    defaults_for=_defaults,
    space=("lr=x0.5..2", "dropout=0..0.15", "hidden=x1"),
)


class TokenProgram:
    """From [sequences, length] tokens to a row of logits for each, at any length."""

    def __init__(self, graph: Graph, tokenizer: Tokenizer) -> None:
        found = {name: graph.specs[number] for name, number in graph.inputs.items()}
        fits = graph.specs[graph.output].each == (tokenizer.context, len(tokenizer))
        require(fits and found == _inputs(tokenizer), "the model's graph does not fit its tokens")
        self._program = Program(graph, fused(graph))
        self.is_replayable = self._program.is_replayable

    def __call__(self, run: Pass, tokens: Array) -> Value:
        logits = self._program(run, ids=Value(tokens, None, False))
        rows = Value(logits.data.reshape(-1, logits.data.shape[2]))
        return run.record(rows, lambda dy: run.add_gradient(logits, dy.reshape(logits.data.shape)))
