"""One product on one core, in Gop/s: hpcnn.matmul beside NumPy, PyTorch and ONNX Runtime.

ONNX Runtime holds B as a constant, so it runs on packed weights, as `hpcnn packed` does.
"""

import argparse
import statistics
import time
from collections.abc import Callable

import numpy as np
import onnxruntime
import torch
from onnx import helper, numpy_helper
from threadpoolctl import threadpool_limits

import hpcnn
from hpcnn import kernels

SHAPES = ["128x128x128", "512x512x512", "2048x2048x2048"]
SHAPES += [f"{m}x1024x1024" for m in (1, 4, 8, 64)] + ["257x1000x783", "256x10x512"]

Calls = dict[str, Callable[[], object]]


def onnx_product(operator: str, a: np.ndarray, b: np.ndarray, result: type) -> Callable[[], object]:
    def value(name: str, dtype: np.dtype, shape: tuple[int, ...]) -> object:
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)

    graph = helper.make_graph(
        [helper.make_node(operator, ["a", "b"], ["c"])],
        operator,
        [value("a", a.dtype, a.shape)],
        [value("c", np.dtype(result), (len(a), b.shape[1]))],
        [numpy_helper.from_array(b, "b")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return lambda: session.run(None, {"a": a})


def fp32(m: int, n: int, k: int) -> Calls:
    random = np.random.default_rng(0)
    a, b = random.standard_normal((m, k), np.float32), random.standard_normal((k, n), np.float32)
    packed, left, right = hpcnn.pack(b), torch.from_numpy(a), torch.from_numpy(b)
    return {
        "numpy": lambda: a @ b,
        "torch": lambda: left @ right,
        "onnxruntime": onnx_product("MatMul", a, b, np.float32),
        "hpcnn": lambda: hpcnn.matmul(a, b),
        "hpcnn packed": lambda: hpcnn.matmul(a, packed),
    }


def bf16(m: int, n: int, k: int) -> Calls:
    a, b = torch.randn(m, k), torch.randn(k, n)
    left, right, ours, packed = a.bfloat16(), b.bfloat16(), a.numpy(), hpcnn.pack(b.numpy(), "bf16")
    return {"torch": lambda: left @ right, "hpcnn packed": lambda: hpcnn.matmul(ours, packed)}


def int8(m: int, n: int, k: int) -> Calls:
    random = np.random.default_rng(0)
    a, b = random.integers(256, size=(m, k), dtype="u1"), random.integers(-127, 128, (k, n), "i1")
    packed, left, right = hpcnn.pack(b), torch.from_numpy(a.view("i1")), torch.from_numpy(b)
    return {
        "torch": lambda: torch._int_mm(left, right),
        "onnxruntime": onnx_product("MatMulInteger", a, b, np.int32),
        "hpcnn": lambda: hpcnn.matmul(a, b),
        "hpcnn packed": lambda: hpcnn.matmul(a, packed),
    }


def int16(m: int, n: int, k: int) -> Calls:
    """No peer has it, so it stands beside our own fp32."""
    random = np.random.default_rng(0)
    a, b = (random.integers(-2047, 2048, shape, "i2") for shape in ((m, k), (k, n)))
    floats, exact = a.astype("f4"), hpcnn.pack(b)
    plain, scaled = (hpcnn.pack(b.astype("f4"), precision) for precision in ("fp32", "int16"))
    return {
        "fp32 packed": lambda: hpcnn.matmul(floats, plain),
        "hpcnn packed": lambda: hpcnn.matmul(a, exact),
        "hpcnn from floats": lambda: hpcnn.matmul(floats, scaled),
    }


def seconds_each(call: Callable[[], object], budget: float = 0.05) -> float:
    time.sleep(0.15)  # the last contender's idle threads spin for a while before they sleep
    call()
    start, calls = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < budget:
        call()
        calls += 1
    return elapsed / calls


def median_seconds(calls: Calls, repeats: int) -> dict[str, float]:
    rounds = [{who: seconds_each(call) for who, call in calls.items()} for _ in range(repeats)]
    return {who: statistics.median(found[who] for found in rounds) for who in calls}


def ratio(ours: Callable[[], object], *peers: Callable[[], object], repeats: int = 5) -> float:
    """The best peer's time over ours."""
    own, *theirs = median_seconds(dict(enumerate([ours, *peers])), repeats).values()
    return min(theirs) / own


TYPES = {"fp32": fp32, "bf16": bf16, "int8": int8, "int16": int16}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=SHAPES, metavar="MxNxK")
    parser.add_argument("--type", choices=TYPES, default="fp32")
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument(
        "--without", nargs="*", default=[], help="peers that are too slow to wait for"
    )
    options = parser.parse_args()
    torch.set_num_threads(1)
    threadpool_limits(1)
    kernels.cpu.use_threads(1)
    print(f"{kernels.processor_name()}, {kernels.cpu.path()}, {options.type}")
    for shape in options.shapes:
        m, n, k = map(int, shape.split("x"))
        calls = {
            who: call
            for who, call in TYPES[options.type](m, n, k).items()
            if who not in options.without
        }
        seconds = median_seconds(calls, options.repeats)
        speeds = {who: 2e-9 * m * n * k / each for who, each in seconds.items()}
        best = max(speed for who, speed in speeds.items() if not who.startswith("hpcnn"))
        cells = (
            f"{who} {speed:.0f}" + (f" ({speed / best:.2f}x)" if who.startswith("hpcnn") else "")
            for who, speed in speeds.items()
        )
        print(f"{shape:16}", ", ".join(cells), flush=True)


if __name__ == "__main__":
    main()
