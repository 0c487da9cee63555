"""Every feature beside its best peer, on sizes that nothing was tuned to, from worst to best.

A ratio above 1 means that hpcnn is faster. Name parts to run only those.
"""

import argparse
import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
import tables
import training
from common import train
from products import median_seconds
from workloads import WORKLOADS

import hpcnn
from hpcnn import kernels
from hpcnn.config import ExportConfig
from hpcnn.inference.onnx_model import export

Ratios = Iterator[tuple[str, float]]
ONLY_AVX2 = {
    "HPCNN_KERNEL": "avx2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
}
random = np.random.default_rng(0)


def ratio(ours: Callable[[], object], *peers: Callable[[], object], repeats: int = 5) -> float:
    seconds = median_seconds(dict(enumerate([ours, *peers])), repeats)
    return min(seconds[n + 1] for n in range(len(peers))) / seconds[0]


def steps(folder: Path) -> Ratios:
    """`hpcnn train` in fp32, beside PyTorch and JAX."""
    options = argparse.Namespace(peers=["torch", "jax"], precisions=[], ranks=False)
    for name in ("odd", "batch1", "batch32", "batch8192", "classes1000"):
        speeds = {who: run() for who, run in training.contenders(name, folder, options).items()}
        peer = max(speeds[who] for who in options.peers)
        yield f"training steps, {name}", speeds["hpcnn"] / peer
        if name == "batch8192":
            flags = training.flags_for(WORKLOADS[name], folder)
            yield (
                f"training steps, {name}, 3 ranks",
                train(*flags, "--steps", 40, ranks=3)[0]["samples_per_s"] / peer,
            )


def frame(rows: int, columns: int) -> pd.DataFrame:
    x = random.standard_normal((rows, columns)).round(3)
    table = pd.DataFrame(x).add_prefix("x").assign(kind=random.choice(list("abcde"), rows))
    return table.assign(y=np.where(x[:, :5].sum(axis=1) + x[:, 0] * x[:, 1] > 0, "yes", "no"))


def commands(folder: Path) -> Ratios:
    """Whole commands with their defaults, start-up included, beside pandas with scikit-learn."""
    for rows, columns in ((700, 7), (60_000, 23), (3000, 2000)):
        table, name = frame(rows, columns), f"{rows:,} x {columns:,} table"
        data, run, model, out = (
            folder / f"{columns}{end}" for end in (".csv", "-run", "-peer", "-out.csv")
        )
        table.to_csv(data, index=False)
        ours, _ = tables.timed(
            "-m",
            "hpcnn.train",
            "--data",
            data,
            "--target",
            "y",
            "--out",
            run,
            "--cache-dir",
            folder,
        )
        yield (
            f"train command, {name}",
            tables.timed(tables.__file__, "peer_train", data, data, "y")[0] / ours,
        )
        x, y = tables.read(str(data), "y")
        peer = tables.pipeline(x, y, hidden_layer_sizes=(256, 128), max_iter=1).fit(x, y)
        model.write_bytes(pickle.dumps(peer))
        ours, _ = tables.timed("-m", "hpcnn.predict", run, data, "--out", out)
        yield (
            f"predict command, {name}",
            tables.timed(tables.__file__, "peer_predict", model, data, "y", out)[0] / ours,
        )
        for part in (x[:1], x):
            calls = (partial(m.predict_proba, part) for m in (hpcnn.load(run), peer))
            yield f"predict in Python, {len(part):,} rows of the {name}", ratio(*calls, repeats=3)


def estimators(folder: Path) -> Ratios:
    """Five epochs on arrays, beside scikit-learn's MLP."""
    from sklearn.neural_network import MLPClassifier

    for rows, width in ((900, 19), (40_000, 301)):
        x = random.standard_normal((rows, width), np.float32)
        y, settings = x[:, :7].argmax(axis=1), {"batch_size": 200}
        ours = hpcnn.Classifier(hidden=(333, 77), epochs=5, cache_dir=folder, **settings)
        peer = MLPClassifier((333, 77), max_iter=5, early_stopping=True, **settings)
        yield (
            f"fit in Python, {rows:,} x {width}",
            ratio(partial(ours.fit, x, y), partial(peer.fit, x, y), repeats=1),
        )


def inference(folder: Path) -> Ratios:
    """Beside ONNX Runtime on the exported graph, which does the same work."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.force_spinning_stop", "1")
    cases = {
        "mlp": ((301,), 1000, (1, 32, 8192)),
        "moe": ((301,), 7, (1, 8192)),
        "resnet20": ((27, 37, 3), 7, (1, 32)),
    }
    for name, (shape, classes, batches) in cases.items():
        x = random.random((max(*batches, 3 * classes), *shape), np.float32)
        hpcnn.Classifier(model=name, steps=1, cache_dir=folder).fit(
            x, np.arange(len(x)) % classes
        ).save(folder / name)
        for precision in ("fp32", "int8"):
            export(ExportConfig(folder / name, folder / "model.onnx", precision))
            model = hpcnn.load(folder / name, precision)
            peer = onnxruntime.InferenceSession(folder / "model.onnx", options)
            for batch in batches:
                calls = (
                    partial(model.predict_proba, x[:batch]),
                    partial(peer.run, ["probabilities"], {"x": x[:batch]}),
                )
                yield f"predict in Python, {name}, {precision}, batch {batch:,}", ratio(*calls)


def products(_: Path) -> Ratios:
    for m, n, k in ((1, 777, 901), (33, 45, 67), (1531, 1217, 999)):
        a, b = random.random((m, k), np.float32), random.random((k, n), np.float32)
        yield (
            f"matmul, packed, {m} x {n} x {k}",
            ratio(partial(hpcnn.matmul, a, hpcnn.pack(b)), partial(np.matmul, a, b)),
        )


def long_sentences(folder: Path) -> Ratios:
    """Of 60 to 140 words, beside the same model in PyTorch."""
    import translation

    files = [folder / "long.en", folder / "long.de"]
    for file in files:
        lines = (
            (3000 ** random.random(n)).astype(int).astype(str)
            for n in random.integers(60, 140, 400)
        )
        file.write_text("".join(f"{' '.join(words)}\n" for words in lines))
    trainer, ours = translation.stepper(
        translation.corpus_of(files, tokens="words", cache_dir=folder)
    )
    yield (
        "training steps, seq2seq, long sentences",
        ratio(ours, translation.peer_stepper(trainer, False), repeats=1),
    )


def start_up(folder: Path) -> None:
    def until(line: str, *flags: str) -> float:
        start, command = time.perf_counter(), [sys.executable, "-m", "hpcnn.train", *flags]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=folder) as process:
            next(found for found in process.stdout if line in found)
            seconds = time.perf_counter() - start
            process.communicate()
        return seconds

    print(f"train --help: {median(until('usage', '--help') for _ in range(3)):.2f} s")
    first_step = median(until("epoch", "--steps", "1") for _ in range(3))
    print(f"the default run's first step, and a validation: {first_step:.2f} s")


def main() -> None:
    parts = {
        part.__name__: part
        for part in (steps, commands, estimators, inference, products, long_sentences)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument(
        "--avx2", action="store_true", help="hold hpcnn, PyTorch, JAX and NumPy to it"
    )
    options, found = parser.parse_args(), {}
    if options.avx2:
        os.execve(
            sys.executable, [sys.executable, __file__, *options.parts], os.environ | ONLY_AVX2
        )
    print(f"{kernels.processor_name()}, {kernels.cpu.path()}, {kernels.cpu.threads()} cores")
    with tempfile.TemporaryDirectory() as folder:
        start_up(Path(folder))
        for part in options.parts:
            found |= dict(parts[part](Path(folder)))
    for name in sorted(found, key=found.__getitem__):
        print(f"{found[name]:6.2f}  {name}")


if __name__ == "__main__":
    main()
