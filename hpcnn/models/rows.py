"""Networks that give a row of outputs for each example: what they take, and how they run."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from hpcnn.autodiff.graph import Graph
from hpcnn.autodiff.operation import ROWS, Spec, require
from hpcnn.autodiff.passes import Pass
from hpcnn.autodiff.program import Program
from hpcnn.autodiff.values import Value
from hpcnn.data.encoding import Encoding
from hpcnn.data.rows import Expansion, Rows
from hpcnn.ops import Tape, Tensor
from hpcnn.ops.embeddings import BOUND, EmbeddedColumns
from hpcnn.ops.fusion import fused

Forward: TypeAlias = Callable[[Tape, Tensor, int], Tensor]
"""From a tape, the encoded inputs and the number of outputs, to logits or values."""

EMBEDDING_WIDTH = 16


def inputs_of(encoding: Encoding) -> dict[str, Spec]:
    features = encoding.features
    inputs = {"x": Spec((ROWS, features.expansion.width), "examples")}
    if sizes := features.vocabularies:
        inputs["ids"] = Spec((ROWS, len(sizes)), "examples", kind="ids", limit=sum(sizes))
    return inputs


def record(forward: Forward, encoding: Encoding, embedding: int | None = None) -> Graph:
    """With a width for them, the embeddings of any ids are put beside the other inputs."""
    tape, wanted = Tape(**inputs_of(encoding)), encoding.target.width
    x, ids = tape.inputs["x"], tape.inputs.get("ids")
    if embedding and ids is not None:
        x = tape.apply(EmbeddedColumns("embedding", embedding, embedding, BOUND), x, ids)
    graph = tape.finish(outputs := forward(tape, x, wanted))
    is_matrix = outputs.spec.rows == "examples" and len(outputs.shape) == 2
    require(is_matrix, f"forward gives the shape {outputs.shape}, but (-1, {wanted}) is needed")
    require(
        outputs.width == wanted,
        f"forward gives {outputs.width} outputs, but the target needs {wanted}",
    )
    for kind in {type(operation) for operation, _ in graph}:
        is_known = kind.__module__.startswith("hpcnn.")
        require(is_known, f"{kind.__name__} is not in hpcnn.ops, so no model file could hold it")
    require(graph.parameters, "forward has no parameters to train")
    return graph


def graph_inputs(run: Pass, rows: Rows, expansion: Expansion) -> dict[str, Value]:
    x = rows.x
    if expansion.pixels:
        run.kernels.scale_pixels(x, *expansion.mean_and_gain, scaled := run.buffer(*x.shape))
        x = scaled
    elif expansion.ramps or expansion.one_hots:
        wide = run.buffer(len(x), expansion.width)
        run.kernels.expand(x, expansion.plain, expansion.sizes, len(expansion.ramps), wide)
        x = wide
    if rows.ids is None:
        return {"x": Value(x, None, False)}
    return {"x": Value(x, None, False), "ids": Value(rows.ids.astype(np.int64), None, False)}


class RowProgram:
    """From a batch's encoded columns to its outputs."""

    def __init__(self, graph: Graph, encoding: Encoding) -> None:
        found = {name: graph.specs[number] for name, number in graph.inputs.items()}
        fits = graph.specs[graph.output].shape == (ROWS, encoding.target.width)
        require(fits and found == inputs_of(encoding), "the model's graph does not fit its data")
        self._program, self._expansion = Program(graph, fused(graph)), encoding.features.expansion
        self.is_replayable = self._program.is_replayable

    def __call__(self, run: Pass, rows: Rows) -> Value:
        return self._program(run, **graph_inputs(run, rows, self._expansion))
