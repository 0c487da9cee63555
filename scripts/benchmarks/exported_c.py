"""Microseconds for one row: exported C, and ONNX Runtime on one thread.

Both are called from Python, with their buffers bound beforehand. The peer runs the ONNX export, and
also the bare network, with no encoding to do. C is also timed with no Python between its rows.
"""

import ctypes
import os
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
from products import median_seconds

import hpcnn
from hpcnn.config import ExportConfig
from hpcnn.formats import model_file
from hpcnn.interop import c_model, onnx_model, onnx_operations
from hpcnn.interop.onnx_builder import Builder
from hpcnn.kernels import processor_name
from hpcnn.models.recording import network_in

INPUTS, ROWS = 8, 100
MODELS = {"surrogate": {}, "mlp": {"hidden": (128, 128, 128), "activation": "gelu"}}
FLAGS = ("-O2", "-O3 -march=native")


def peer(model: bytes, x: np.ndarray) -> Callable[[], None]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)
    (given,), (result,) = session.get_inputs(), session.get_outputs()
    x = x.astype(np.float64 if "double" in given.type else np.float32)
    y, binding = session.run(None, {"x": x})[0], session.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_ortvalue_output(result.name, onnxruntime.OrtValue.ortvalue_from_numpy(y))
    return lambda kept=(x, y): session.run_with_iobinding(binding)


def bare_network(outputs: int) -> bytes:
    saved, g = model_file.read(Path("m.safetensors")), Builder()
    inputs = {"x": g.input("x", np.float32, INPUTS)}
    y = onnx_operations.write(g, network_in(saved).graph, saved.tensors, "fp32", inputs)
    g.output("y", y, np.float32, outputs)
    return g.serialised()


def compiled(flags: str, name: str) -> ctypes.CDLL:
    command = [os.environ.get("CC", "cc"), *flags.split(), "-shared", "-fPIC", "model.c", "-lm"]
    subprocess.run([*command, "-o", name], check=True)
    return ctypes.CDLL(f"./{name}")


def report(model: str, outputs: int) -> None:
    x = np.random.default_rng(0).random((ROWS, INPUTS))
    y = np.sin(x @ np.random.default_rng(1).random((INPUTS, outputs)))
    fitted = hpcnn.Regressor(model=model, steps=9, **MODELS[model]).fit(x, y)
    fitted.save("m.safetensors")
    c_model.export(ExportConfig("m.safetensors", "model.c"))
    onnx_model.export(ExportConfig("m.safetensors", "m.onnx"))
    calls = {"ONNX": peer(Path("m.onnx").read_bytes(), x[:1])}
    calls["bare"] = peer(bare_network(outputs), x[:1])
    out = np.empty((ROWS, outputs, INPUTS))
    pointers = [ctypes.c_void_p(array.ctypes.data) for array in (x, out)]
    for number, flags in enumerate(FLAGS):
        library = compiled(flags, f"{model}-{outputs}-{number}.so")
        calls[flags] = partial(library.model_predict, *pointers, 1)
        calls[f"{flags} rows"] = partial(library.model_predict, *pointers, ROWS)
        calls[f"{flags} jacobian"] = partial(library.model_jacobian, *pointers, 1)
    us = {name: 1e6 * seconds for name, seconds in median_seconds(calls, 9).items()}
    print(f"{model}, {outputs} outputs: ONNX Runtime {us['ONNX']:.1f}, bare {us['bare']:.1f}")
    for flags in FLAGS:
        print(
            f"  {flags:18} {us[flags]:5.1f}: {us['ONNX'] / us[flags]:.1f} and "
            f"{us['bare'] / us[flags]:.1f} times as fast. Within C {us[f'{flags} rows'] / ROWS:.1f}"
            f", Jacobian {us[f'{flags} jacobian']:.0f}"
        )


def main() -> None:
    print(processor_name())
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for model in MODELS:
            for outputs in (1, 200):
                report(model, outputs)


if __name__ == "__main__":
    main()
