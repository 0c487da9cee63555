"""The folder that a run leaves behind. Only the root writes to it."""

import json
import os
import re
import time
from collections.abc import Iterable
from itertools import count
from pathlib import Path

from hpcnn import model_file
from hpcnn.errors import UserError
from hpcnn.files import replacing

HISTORY, SUMMARY = "history.jsonl", "summary.json"


def _new_folder() -> Path:
    name = time.strftime("%Y-%m-%d-%H%M%S")
    if job := os.environ.get("SLURM_JOB_ID"):
        name = re.sub(r"[^\w-]", "_", f"{os.environ.get('SLURM_JOB_NAME', 'job')}-{job}")
    for number in count(1):
        path = Path("runs", name if number == 1 else f"{name}.{number}")
        try:
            path.mkdir(parents=True)
        except FileExistsError:
            continue
        break
    return path


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    @staticmethod
    def check_free(path: Path | None) -> None:
        if path and any((path / name).exists() for name in (model_file.NAME, HISTORY, SUMMARY)):
            raise UserError(f"{path} already holds a run: give another --out")

    @staticmethod
    def create(path: Path | None) -> "RunFolder":
        RunFolder.check_free(path)
        path = path or _new_folder()
        path.mkdir(parents=True, exist_ok=True)
        return RunFolder(path)

    def write(self, name: str, pieces: Iterable[bytes | memoryview]) -> None:
        with replacing(self.path / name) as file:
            file.writelines(pieces)

    def add_history(self, record: dict[str, object]) -> None:
        with (self.path / HISTORY).open("a") as file:
            file.write(json.dumps(record) + "\n")

    def write_summary(self, summary: dict[str, object]) -> None:
        self.write(SUMMARY, [json.dumps(summary, indent=2).encode(), b"\n"])
