"""The parts of everything.py that time whole commands: start-up, reading, validation and saving."""

import pickle
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import mkdtemp

import numpy as np
import pandas as pd
import tables
from PIL import Image
from products import ratio

import hpcnn

Ratios = Iterator[tuple[str, float]]
PEER_JOB = Path(__file__).with_name("peer_job.py")
random = np.random.default_rng(0)


def seconds(*arguments: object) -> float:
    return tables.timed(*arguments)[0]


def ours(*arguments: object) -> float:
    return seconds("-m", "hpcnn", *arguments)


def afresh(folder: Path, run: Path) -> list[object]:
    """With an empty cache."""
    return ["--cache-dir", mkdtemp(dir=folder), "--out", run]


def frame(rows: int, columns: int) -> pd.DataFrame:
    x = random.standard_normal((rows, columns)).round(3)
    table = pd.DataFrame(x).add_prefix("x").assign(kind=random.choice(list("abcde"), rows))
    return table.assign(y=np.where(x[:, :5].sum(axis=1) + x[:, 0] * x[:, 1] > 0, "yes", "no"))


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


def on_tables(folder: Path) -> Ratios:
    """With their defaults, beside pandas with scikit-learn."""
    for rows, columns in ((700, 7), (60_000, 23), (3000, 2000)):
        name, stem = f"{rows:,} x {columns:,} table", folder / f"table{columns}"
        data, run, model, out = (Path(f"{stem}{end}") for end in (".csv", "", "-peer", "-out.csv"))
        frame(rows, columns).to_csv(data, index=False)
        own = ours("train", "--data", data, "--target", "y", "--model", "mlp", *afresh(folder, run))
        yield f"train, {name}", seconds(tables.__file__, "peer_train", data, data, "y") / own
        x, y = tables.read(str(data), "y")
        peer = tables.pipeline(x, y, hidden_layer_sizes=(256, 128), max_iter=1).fit(x, y)
        model.write_bytes(pickle.dumps(peer))
        own = ours("predict", run, data, "--out", out)
        yield (
            f"predict, {name}",
            seconds(tables.__file__, "peer_predict", model, data, "y", out) / own,
        )
        for part in (x[:1], x):
            calls = (partial(m.predict_proba, part) for m in (hpcnn.load(run), peer))
            yield f"predict in Python, {len(part):,} of the {name}", ratio(*calls)


def save_arrays(folder: Path, rows: int, width: int, classes: int) -> Path:
    x = random.standard_normal((rows, width), np.float32)
    y = (x @ random.standard_normal((width, classes), np.float32)).argmax(axis=1)
    np.savez(path := folder / f"arrays{rows}.npz", x=x, y=y)
    return path


def save_images(folder: Path, count: int) -> Path:
    for number in range(count):
        (place := folder / f"images{count}" / str(number % 7)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(256, size=(27, 37, 3), dtype="u1")).save(
            place / f"{number}.jpg"
        )
    return place.parent


def on_arrays_and_images(folder: Path) -> Ratios:
    """Three epochs, beside a PyTorch script."""
    cases = {
        "900 x 19 arrays": (save_arrays(folder, 900, 19, 3), 32),
        "50,000 x 301 arrays, 1,000 classes": (save_arrays(folder, 50_000, 301, 1000), 200),
        "150 images": (save_images(folder, 150), 32),
        "3,000 images": (save_images(folder, 3000), 100),
    }
    for name, (data, batch) in cases.items():
        run, model, out = Path(mkdtemp(dir=folder)), folder / "peer.pt", folder / "out.csv"
        own = ours(
            "train", "--data", data, "--epochs", 3, "--batch-size", batch, *afresh(folder, run)
        )
        yield f"train, {name}", seconds(PEER_JOB, "train", data, model, 3, batch) / own
        own = ours("predict", run, data, "--out", out)
        yield f"predict, {name}", seconds(PEER_JOB, "predict", data, model, out) / own


def without_peers(folder: Path) -> Ratios:
    """These have no counterpart to stand beside, so their seconds are printed."""
    start_up(folder)
    print(f"{ours('doctor'):6.2f} s  doctor")
    for rows, width in ((901, 19), (60_000, 301)):
        data, work = save_arrays(folder, rows, width, 7), Path(mkdtemp(dir=folder))
        flags = ["--data", data, "--epochs", 2, "--cache-dir", work]
        commands = [
            ["train", *flags, "--members", 3, "--out", work / "three"],
            ["train", *flags, "--model", "moe", "--out", work / "moe"],
            ["distill", work / "three", *flags, "--hidden", 33, "--out", work / "small"],
            ["cascade", work / "small", work / "three", "--data", data, "--out", work / "both"],
            ["predict", work / "both", data, "--out", work / "out.parquet"],
            ["evaluate", work / "three", data, "--precision", "int8"],
            ["export", work / "moe", work / "moe.onnx"],
            ["plan", *flags],
            [
                "scaling",
                "run",
                "--ranks",
                "1,3",
                "--repeats",
                1,
                "--launcher",
                "mpiexec",
                "--out",
                work / "study",
                "--",
                *flags,
            ],
            ["scaling", "report", work / "study"],
        ]
        for command in commands:
            words = " ".join(
                word.name if isinstance(word, Path) else str(word)
                for word in command
                if word not in flags
            )
            print(f"{ours(*command):6.2f} s  {rows:,} x {width}: {words}", flush=True)
    return iter(())
