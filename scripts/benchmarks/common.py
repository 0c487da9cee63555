"""Running hpcnn as a user would, and reading what it reports."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

FASHION_MNIST = os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist")


class Outcome(NamedTuple):
    summary: dict[str, Any]
    history: list[dict[str, Any]]


def output_of(*command: object) -> str:
    return subprocess.run(
        list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def launcher(ranks: int | str, link: str = "") -> list[object]:
    """`link` is a rate such as 100mbit. With one, `ranks` may be such as 2x4."""
    if link:
        return [Path(__file__).parents[1] / "slow-network", ranks, link]
    if cpus := os.environ.get("SLURM_CPUS_PER_TASK", "1" * ("SLURM_JOB_ID" in os.environ)):
        return ["srun", "--kill-on-bad-exit", "--ntasks", ranks, "--cpus-per-task", cpus]
    return ["mpiexec", "-n", ranks] if ranks != 1 else []


def train(
    *flags: object,
    ranks: int = 1,
    link: str = "",
    program: Sequence[str] = ("-m", "hpcnn.train"),
    out: Path | None = None,
) -> Outcome:
    with tempfile.TemporaryDirectory() as scratch:
        out = out or Path(scratch)
        output_of(*launcher(ranks, link), sys.executable, *program, *flags, "--out", out)
        history = (out / "history.jsonl").read_text().splitlines()
        summary = json.loads((out / "summary.json").read_text())
        return Outcome(summary, list(map(json.loads, history)))
