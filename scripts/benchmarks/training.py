"""Samples a second of `hpcnn train` beside PyTorch and JAX.

All contenders take turns in each repeat, and the figures are medians. hpcnn's time includes
shuffling and assembling its batches; the peers' batches are ready in memory.
"""

import argparse
import statistics
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from common import FASHION_MNIST, output_of, train
from pyarrow.parquet import write_table
from workloads import FEATURES, FIELDS, REFERENCE, WORKLOADS, Workload

from hpcnn import kernels

GATED = Path(__file__).parents[2] / "examples/gated.py"
PEERS = ["torch", "torch compile", "jax"]
if "bf16" in kernels.cpu.path():  # without the instructions, the peers take minutes a step
    PEERS += [f"{peer} bf16" for peer in PEERS]


def flags_for(workload: Workload, folder: Path) -> list[object]:
    widths, batch, model = workload
    flags = ["--batch-size", batch, "--valid-fraction", 0, "--model", model]
    if workload.is_npt:
        return flags
    random, rows, data = np.random.default_rng(0), 64 * batch, folder / "data.npz"
    if model == "deepfm":
        each = FEATURES // FIELDS  # hashing gives the table its full size, from fewer rows
        rows = max(rows, 2 * each)
        ids = (each ** random.random((FIELDS, rows))).astype(int)
        ids[:, : each + 1] = np.arange(each + 1)
        columns = {f"id_{field}": column for field, column in enumerate(ids)}
        write_table(pa.table({**columns, "y": random.random(rows) < 0.25}), folder / "data.parquet")
        return [
            *flags,
            "--data",
            folder / "data.parquet",
            "--target",
            "y",
            "--hash-buckets",
            each,
            "--cache-dir",
            folder,
        ]
    if model == "gated":
        x = random.standard_normal((100_000, widths[0]), np.float32)
        np.savez(data, x=x, y=np.sin(x[:, 0]) + x[:, 1] * x[:, 2])
        network = f"{GATED}:{'gated' if widths[1] == 64 else 'wide'}"
        own = ["--model", network, "--loss", f"{GATED}:absolute"]
        return [*flags[:-2], *own, "--data", data, "--cache-dir", folder]
    if model == "resnet20":
        np.savez(data, x=random.random((rows, *widths), np.float32), y=np.arange(rows) % 10)
        return [*flags, "--data", data, "--cache-dir", folder, "--augment", "crop-flip"]
    # hpcnn skips zeros, and labels that cannot be learned would leave too many units dead.
    x = random.standard_normal((min(max(rows, 20_000), 100_000), widths[0]), np.float32)
    if (widths[0], widths[-1]) == (784, 10):
        data = Path(FASHION_MNIST)
    else:
        np.savez(data, x=x, y=(x @ random.standard_normal((widths[0], widths[-1]))).argmax(axis=1))
    hidden = ",".join(map(str, widths[1:-1]))
    return [
        *flags,
        "--data",
        data,
        "--cache-dir",
        folder,
        "--hidden",
        hidden,
        "--task",
        "classification",
    ]


def peer_speed(peer: str, workload: str) -> float:
    library, *modes = peer.split()
    return float(
        output_of(sys.executable, Path(__file__).with_name(f"peer_{library}.py"), workload, *modes)
    )


def peers_of(name: str, options: argparse.Namespace) -> list[str]:
    return [
        p
        for p in options.peers
        if "jax" not in p or WORKLOADS[name].model not in ("resnet20", "deepfm")
    ]


def contenders(
    name: str, folder: Path, options: argparse.Namespace
) -> dict[str, Callable[[], float]]:
    flags = flags_for(WORKLOADS[name], folder)
    trial = train(*flags, "--steps", 10).summary
    steps = max(16, int(2 * 10 / trial["train_seconds"]))

    def speed(*more: object, ranks: int = 1) -> float:
        return train(*flags, "--steps", steps, *more, ranks=ranks).summary["samples_per_s"]

    found = {peer: partial(peer_speed, peer, name) for peer in peers_of(name, options)}
    found["hpcnn"] = speed
    found |= {f"hpcnn {name}": partial(speed, "--precision", name) for name in options.precisions}
    return found


def median_speeds(runs: dict[str, Callable[[], float]], repeats: int) -> dict[str, float]:
    rounds = [{who: run() for who, run in runs.items()} for _ in range(repeats)]
    return {who: statistics.median(found[who] for found in rounds) for who in runs}


def over_best_peer(speeds: dict[str, float], who: str) -> float:
    """fp32 is held against the peers in fp32, and a low precision against the peers in any."""
    is_low = who.endswith(("bf16", "int16", "int8"))
    peers = [p for p in speeds if p.startswith(("torch", "jax")) and (is_low or "bf16" not in p)]
    return speeds[who] / max((speeds[peer] for peer in peers), default=speeds["hpcnn"])


def compare(
    options: argparse.Namespace, contenders: Callable[..., dict[str, Callable[[], float]]]
) -> None:
    print(f"{kernels.processor_name()}, {kernels.cpu.path()}, {kernels.cpu.threads()} cores")
    for name in options.workloads:
        with tempfile.TemporaryDirectory() as folder:
            speeds = median_speeds(contenders(name, Path(folder), options), options.repeats)
        for who, speed in speeds.items():
            ratio = over_best_peer(speeds, who)
            print(f"{name:10}{who:20}{speed:12,.0f} a second {ratio:6.2f} x the peers", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=REFERENCE)
    parser.add_argument("--peers", nargs="*", default=PEERS, help="such as 'jax bf16'")
    parser.add_argument("--precisions", nargs="*", default=[], help="to time beside fp32")
    parser.add_argument("--repeats", type=int, default=3)
    compare(parser.parse_args(), contenders)


if __name__ == "__main__":
    main()
