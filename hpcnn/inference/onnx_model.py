"""A saved model as an ONNX graph, from raw columns to answers in the label's own terms."""

import numpy as np

from hpcnn import model_file
from hpcnn.config import ExportConfig
from hpcnn.data.encoding import Encoding
from hpcnn.data.target import LARGEST_LOG, Classes, Target
from hpcnn.errors import UserError
from hpcnn.files import is_stream, protect, replacing
from hpcnn.inference.onnx_graph import Graph
from hpcnn.inference.onnx_inputs import inputs_of
from hpcnn.inference.onnx_networks import Writer
from hpcnn.models.catalogue import network_of

MOST_BYTES = 2**31 - 2**24  # of one protobuf message


def _answers(g: Graph, outputs: str, target: Target) -> None:
    if isinstance(target, Classes):
        labels = target.label_array
        labels = labels.astype(object) if labels.dtype.kind == "U" else labels
        g.output(
            "prediction",
            g.op("Gather", labels, g.op("ArgMax", outputs, axis=1, keepdims=0)),
            labels.dtype,
        )
        g.output("probabilities", g.op("Softmax", outputs, axis=1), np.float32, target.width)
    else:
        values = g.op("Add", g.op("Mul", g.cast(outputs, np.float64), target.scale), target.mean)
        if target.floors:
            logs = g.op("Clip", values, -LARGEST_LOG, LARGEST_LOG)
            values = g.op("Where", target.is_log, g.op("Exp", logs), values)
        g.output("prediction", values, np.float64, target.width)


def export(config: ExportConfig) -> list[str]:
    """Returns a line about each input."""
    saved, g = model_file.read(config.run), Graph()
    if config.out.suffix.lower() != ".onnx" and not is_stream(config.out):
        raise UserError(f"the exported file must end in .onnx, not {config.out}")
    protect([model_file.locate(config.run)], [config.out])
    if isinstance(saved, model_file.SavedGroup):
        raise UserError("an ensemble or a cascade cannot be exported: export its members")
    if not saved.architecture.model:
        raise UserError("a model with its own forward function cannot be exported")
    if not isinstance(saved.encoding, Encoding):
        raise UserError("seq2seq cannot be exported, since its search is not a graph")
    if sum(tensor.nbytes for tensor in saved.tensors.values()) > MOST_BYTES:
        raise UserError("an ONNX file holds at most 2 GB of weights")
    network = network_of(saved.architecture, saved.encoding)
    writer = Writer(g, saved.tensors, config.precision)
    _answers(
        g, writer.outputs(network, *inputs_of(g, saved.encoding.features)), saved.encoding.target
    )
    with replacing(config.out) as file:
        file.write(g.serialised())
    return g.inputs
