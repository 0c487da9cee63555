"""Accuracy against rows a second on Fashion-MNIST's test part, for each way to trade them.

usage: cheaper.py FOLDER [SEEDS]. Runs in the folder are resumed, and the plot is written there.
Epochs and thresholds are chosen on a tenth of the training part.
"""

import json
import sys
import time
from collections import defaultdict
from pathlib import Path
from statistics import fmean, median
from tempfile import TemporaryDirectory

import numpy as np
from common import FASHION_MNIST, output_of, train
from matplotlib import pyplot, ticker

import hpcnn
from hpcnn.data.array_files.idx import open_idx

STUDENT = ["--hidden", 128, "--steps", 12000, "--schedule", "cosine", "--lr", 0.002]
MEMBER = ["--hidden", "512,256", "--dropout", 0.2, "--epochs", 15, "--schedule", "cosine"]
EXPERTS = ["--model", "moe", "--epochs", 10, "--schedule", "cosine", "--lr", 0.003]
RARE, RARE_SHARE = 8, 0.01  # bags


def part(name: str) -> tuple[np.ndarray, np.ndarray]:
    with TemporaryDirectory() as scratch:
        source = open_idx(Path(FASHION_MNIST), name, Path(scratch))
        return np.array(source.x), np.array(source.y)


def cascade(*arguments: object) -> dict[str, float]:
    return json.loads(output_of(sys.executable, "-m", "hpcnn.cascade", *arguments))


def models(folder: Path, seed: int, notes: dict[str, list[float]]) -> dict[str, hpcnn.Model]:
    data = ["--data", FASHION_MNIST, "--valid-fraction", 0.1, "--seed", 10 * seed]
    output_of(
        sys.executable,
        "-m",
        "hpcnn.train",
        *data,
        *MEMBER,
        "--precision",
        "int16",
        "--members",
        5,
        "--out",
        folder / "ensemble",
    )
    train(*data, *STUDENT, out=folder / "labels alone")
    train(
        *data,
        *STUDENT,
        out=folder / "student",
        program=["-m", "hpcnn.distill", str(folder / "ensemble")],
    )
    tuned = cascade(folder / "student", folder / "ensemble", *data, "--out", folder / "cascade")
    notes["share passed on"].append(tuned["passed_on"])
    for name, active in (("top 1 of 8", 1), ("soft mixture", 8)):
        summary = train(*data, *EXPERTS, "--active-experts", active, out=folder / name).summary
        notes[f"{name}, samples a second in training"].append(summary["samples_per_s"])
        notes[f"{name}, least share"].append(min(summary["expert_shares"]))
    names = ("ensemble", "labels alone", "student", "cascade", "top 1 of 8", "soft mixture")
    found = {name: hpcnn.load(folder / name) for name in names}
    found |= {
        f"{name}, int8": hpcnn.load(folder / name, "int8") for name in ("ensemble", "student")
    }
    found["ensemble, by vote"] = hpcnn.load(folder / "ensemble", combine="vote")
    return found | {f"member {n}": hpcnn.load(folder / f"ensemble/member-{n}") for n in range(1, 6)}


def rare_positives(folder: Path, seed: int, notes: dict[str, list[float]]) -> None:
    """Recall is measured on all the test part's bags: thinning them would only add noise."""
    (x, y), (test_x, test_y) = part("train"), part("test")
    kept = (y != RARE) | (
        np.random.default_rng(seed).random(len(y)) < 9 * RARE_SHARE / (1 - RARE_SHARE)
    )
    if not (file := folder / "rare.npz").exists():
        np.savez(file, x=x[kept], y=(y[kept] == RARE).astype(int))
    data = ["--data", file, "--valid-fraction", 0.4, "--seed", seed]
    for name, hidden in (("rare cheap", 16), ("rare costly", "256,128")):
        train(*data, "--hidden", hidden, "--epochs", 5, out=folder / name)
    tuned = cascade(
        folder / "rare cheap",
        folder / "rare costly",
        *data,
        "--recall",
        0.99,
        "--out",
        folder / "rare",
    )
    model = hpcnn.load(folder / "rare")
    doubts = model.rule.doubt(np.log(model.cheap.predict_proba(test_x[test_y == RARE]) + 1e-37))
    notes["recall on unseen positives"].append(np.mean(doubts >= model.rule.threshold))
    notes["positives to tune on"].append(tuned["positives"])
    notes["share passed on for that recall"].append(tuned["passed_on"])


def main(folder: str, seeds: str = "3") -> None:
    (x, y), notes, points = part("test"), defaultdict(list), defaultdict(list)
    for seed in range(int(seeds)):
        found, times = models(Path(folder, str(seed)), seed, notes), defaultdict(list)
        rare_positives(Path(folder, str(seed)), seed, notes)
        for name, model in [*found.items()] * 5:
            start = time.perf_counter()
            accuracy = np.mean(model.predict(x) == y)
            times[name].append((len(x) / (time.perf_counter() - start), accuracy))
        for name, runs in times.items():
            points[name.rstrip("12345 ") if "member" in name else name].append(
                tuple(map(median, zip(*runs, strict=True)))
            )
    figure, axes = pyplot.subplots(figsize=(8, 4.5), layout="constrained")
    for name, runs in points.items():
        speed, accuracy = map(fmean, zip(*runs, strict=True))
        print(f"{name:20} accuracy {accuracy:.4f} {speed:10,.0f} rows a second")
        axes.plot(speed, accuracy, "s" if "int8" in name else "o", label=name)
    for name, values in notes.items():
        print(f"{name}: {fmean(values):.4g} ({', '.join(f'{value:.4g}' for value in values)})")
    axes.set(xscale="log", xlabel="rows a second", ylabel="test accuracy")
    axes.xaxis.set(
        major_locator=ticker.LogLocator(subs=(1, 2, 5)), minor_formatter=ticker.NullFormatter()
    )
    axes.xaxis.set_major_formatter("{x:,.0f}")
    figure.legend(loc="outside right upper")
    figure.savefig(Path(folder, "cheaper.png"), dpi=90)


if __name__ == "__main__":
    main(*sys.argv[1:])
