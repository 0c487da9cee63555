"""A saved model as an ONNX graph, from raw columns to answers in the label's own terms."""

from typing import cast

import numpy as np

from hpcnn.autodiff.tape import spelled_out
from hpcnn.config import ExportConfig
from hpcnn.data.encoding import Encoding
from hpcnn.data.target import LARGEST_LOG, Classes, Target, Values
from hpcnn.errors import UserError
from hpcnn.formats.model_file import Saved, SavedModel, locate
from hpcnn.inference.ensemble import TINY
from hpcnn.interop.onnx_builder import Builder
from hpcnn.interop.onnx_inputs import inputs_of
from hpcnn.interop.onnx_operations import write
from hpcnn.models.recording import network_in
from hpcnn.system.files import protect, replacing
from hpcnn.tasks.loading import paths_of, read_all

MOST_BYTES = 2**31 - 2**24  # of one protobuf message


def _answers(g: Builder, outputs: str, target: Target) -> None:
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


def _rescaled(g: Builder, outputs: str, source: Values, target: Values) -> str:
    if (source.is_log != target.is_log).any():
        raise UserError("only some of the members learned on a log scale: export them one by one")
    gain = np.divide(source.scale, target.scale)
    offset = np.subtract(source.mean, target.mean) / target.scale
    return g.op("Add", g.op("Mul", outputs, np.float32(gain)), np.float32(offset))


def _outputs(g: Builder, saved: Saved, precision: str) -> tuple[str, Target]:
    """An ensemble's are those of its mean, in the terms of its first member."""
    if isinstance(saved, SavedModel):
        if not isinstance(saved.encoding, Encoding):
            raise UserError("ONNX is for models of classes or numbers, not of text")
        graph, inputs = spelled_out(network_in(saved).graph), inputs_of(g, saved.encoding.features)
        return write(g, graph, saved.tensors, precision, inputs), saved.encoding.target
    if saved.rule:
        raise UserError("a cascade cannot be exported: export its members")
    members = [_outputs(g, member, precision) for member in saved.members]
    if isinstance(target := members[0][1], Classes):
        mean = g.op("Mean", *(g.op("Softmax", logits, axis=1) for logits, _ in members))
        return g.op("Log", g.op("Add", mean, np.float32(TINY))), target
    return g.op("Mean", *(_rescaled(g, y, cast(Values, own), target) for y, own in members)), target


def export(config: ExportConfig) -> list[str]:
    """Returns a line about each input."""
    saved, g = read_all(config.run), Builder()
    protect(list(map(locate, paths_of(config.run))), [config.out])
    if sum(t.nbytes for one in saved.singles() for t in one.tensors.values()) > MOST_BYTES:
        raise UserError("an ONNX file holds at most 2 GB of weights")
    _answers(g, *_outputs(g, saved, config.precision))
    with replacing(config.out) as file:
        file.write(g.serialised())
    return g.inputs
