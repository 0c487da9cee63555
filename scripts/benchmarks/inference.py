"""Rows a second from Python: hpcnn in fp32 and int8, and ONNX Runtime's dynamic int8.

The peer gets the bare network, with no scaling of inputs and no decoding of labels to do.
"""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
from onnxruntime.quantization import QuantType, quantize_dynamic
from products import median_seconds
from workloads import WORKLOADS

import hpcnn
from hpcnn import kernels
from hpcnn.formats import model_file
from hpcnn.interop.onnx_graph import Graph


def peer_session(run: Path) -> onnxruntime.InferenceSession:
    tensors, graph = model_file.read(run).tensors, Graph()
    x = graph.input("x", np.float32, len(tensors["hidden1.weight"]))
    for layer in sorted({name.partition(".")[0] for name in tensors}):
        x = graph.op(
            "Add", graph.op("MatMul", x, tensors[f"{layer}.weight"]), tensors[f"{layer}.bias"][0]
        )
        x = x if layer == "output" else graph.op("Relu", x)
    graph.output("logits", x, np.float32, tensors["output.bias"].size)
    (run / "fp32.onnx").write_bytes(graph.serialised())
    quantize_dynamic(run / "fp32.onnx", run / "int8.onnx", weight_type=QuantType.QInt8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = kernels.cpu.threads()
    # Its idle threads would spin on through hpcnn's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(run / "int8.onnx", options)


def timings() -> Iterator[tuple[str, int, dict[str, float]]]:
    """Each network and batch, with the seconds of fp32, int8 and the peer."""
    for name in ("mlp", "wide"):
        widths = WORKLOADS[name].widths
        x = np.random.default_rng(0).random((256, widths[0]), np.float32)
        with tempfile.TemporaryDirectory() as run:
            hpcnn.Classifier(hidden=widths[1:-1], steps=1, out=run).fit(
                x, np.arange(256) % widths[-1]
            )
            models = {precision: hpcnn.load(run, precision) for precision in ("fp32", "int8")}
            peer = peer_session(Path(run))
        for batch in (1, 32, 256):
            calls = {who: partial(model.predict, x[:batch]) for who, model in models.items()}
            calls["peer"] = partial(peer.run, None, {"x": x[:batch]})
            yield name, batch, median_seconds(calls, 9)


def main() -> None:
    for name, batch, seconds in timings():
        print(
            f"{name:5} batch {batch:<4} int8 {batch / seconds['int8']:9,.0f} rows/s: "
            f"{seconds['fp32'] / seconds['int8']:.2f} x our fp32, "
            f"{seconds['peer'] / seconds['int8']:.2f} x ONNX Runtime"
        )


if __name__ == "__main__":
    main()
