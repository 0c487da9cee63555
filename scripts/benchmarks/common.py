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


def train(
    *flags: object, ranks: int = 1, program: Sequence[str] = ("-m", "hpcnn.train")
) -> Outcome:
    launcher = ["mpiexec", "-n", ranks] if ranks > 1 else []
    with tempfile.TemporaryDirectory() as out:
        output_of(*launcher, sys.executable, *program, *flags, "--out", out)
        history = Path(out, "history.jsonl").read_text().splitlines()
        return Outcome(
            json.loads(Path(out, "summary.json").read_text()), list(map(json.loads, history))
        )
