"""Preparing a large CSV file, and predicting it, on one and on several one-core ranks.

python scripts/benchmarks/preparing.py [--rows N] [--ranks P] [--repeats N]
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np
import pyarrow as pa
from common import output_of
from pyarrow import csv


def write_customers(path: Path, rows: int) -> None:
    """Numbers, categories and a date, with some gaps."""
    random = np.random.default_rng(0)

    def with_gaps(values: object, share: float) -> pa.Array:
        return pa.array(values, mask=random.random(rows) < share)

    age = random.integers(18, 90, rows)
    columns = {
        "age": with_gaps(age, 0.02),
        "income": with_gaps(random.lognormal(10, 1, rows).round(2), 0.05),
        "score": random.normal(size=rows).round(4),
        "visits": random.poisson(3, rows),
        "balance": random.normal(0, 5000, rows).round(2),
        "region": with_gaps(random.choice(["north", "south", "east", "west"], rows), 0.01),
        "plan": random.choice(["basic", "plus", "pro"], rows),
        "shop": np.char.add("shop", (random.zipf(1.3, rows) % 2000).astype(str)),
        "joined": np.datetime64("2015-01-01") + random.integers(0, 3650, rows),
        "churn": np.where(age + random.normal(0, 20, rows) > 60, "yes", "no"),
    }
    csv.write_csv(pa.table(columns), path, csv.WriteOptions(quoting_style="none"))


def seconds(ranks: int, command: str, *flags: object) -> float:
    """Of a whole command. Each rank is pinned, so that no library's threads get a second core."""
    program = [sys.executable, "-m", f"hpcnn.{command}", *flags, "--threads", 1]
    cores = sorted(os.sched_getaffinity(0))[:ranks]
    each = [word for core in cores for word in (":", "-n", 1, "taskset", "-c", core, *program)]
    start = perf_counter()
    output_of("mpiexec", *each[1:])
    return perf_counter() - start


def measure(data: Path, ranks: int, folder: Path) -> tuple[float, float]:
    """With an empty cache."""
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        run, cache = Path(scratch, "run"), Path(scratch, "cache")
        flags = "--data", data, "--target", "churn", "--steps", 1, "--cache-dir", cache
        return (
            seconds(ranks, "train", *flags, "--out", run),
            seconds(ranks, "predict", run, data, "--out", folder / f"{ranks}.csv"),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=3_000_000)
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    if options.ranks > len(os.sched_getaffinity(0)):
        parser.error("each rank needs a core")
    with tempfile.TemporaryDirectory() as scratch:
        write_customers(data := Path(scratch, "customers.csv"), options.rows)
        times = [
            [measure(data, ranks, Path(scratch)) for ranks in (1, options.ranks)]
            for _ in range(options.repeats)
        ]
    print(f"| Command | 1 rank | {options.ranks} ranks | Speed-up |\n|---|---|---|---|")
    for name, (one, many) in zip(("prepare", "predict"), np.median(times, axis=0).T, strict=True):
        print(f"| {name} | {one:.1f} s | {many:.1f} s | {one / many:.2f} |")


if __name__ == "__main__":
    main()
