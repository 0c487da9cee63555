"""What a search keeps of each trial, and how it tells a poor one early."""

import csv
import io
import json
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from hpcnn.config.options import typed
from hpcnn.inference.metrics import Scores
from hpcnn.system.files import replacing
from hpcnn.training.tuning.space import Settings

TABLE, RESULT, EARLY_LOSS = "trials.csv", "trial.json", "early-loss.json"
FINISHED, STOPPED_EARLY, FAILED, REFUSED = "finished", "stopped early", "failed", "refused"
JUDGED_AT = 1 / 3  # of a trial's steps
LEAST_RIVALS, KEPT_SHARE = 4, 2 / 3


def folder_of(search: Path, number: int) -> Path:
    return search / f"trial-{number}"


def _write(path: Path, value: object) -> None:
    path.parent.mkdir(exist_ok=True)
    with replacing(path) as file:
        file.write(json.dumps(value).encode())


@dataclass
class Trial:
    """One that has ended."""

    number: int
    settings: Settings
    state: str
    failure: str = ""
    summary: dict[str, Any] = field(default_factory=dict)
    history: list[dict[str, Any]] = field(default_factory=list)

    @property
    def scores(self) -> Scores:
        return dict(self.summary.get("valid", {}))

    def save(self, search: Path) -> None:
        _write(folder_of(search, self.number) / RESULT, asdict(self))

    @staticmethod
    def read(search: Path, number: int) -> "Trial | None":
        """None if it must still be run, or if its record is damaged, which a rerun mends."""
        with suppress(OSError, ValueError, TypeError):
            return Trial(**json.loads((folder_of(search, number) / RESULT).read_text()))
        return None


def is_poor(folder: Path, done: float, best: Scores) -> bool:
    """Each trial is judged once, beside those that have reached the same share of their steps."""
    if not JUDGED_AT <= done < 1 or (folder / EARLY_LOSS).exists():
        return False
    rivals = []
    for path in folder.parent.glob(f"trial-*/{EARLY_LOSS}"):
        with suppress(OSError, ValueError):
            rivals.append(float(path.read_text()))
    _write(folder / EARLY_LOSS, best["loss"])
    return len(rivals) >= LEAST_RIVALS and bool(best["loss"] > np.quantile(rivals, KEPT_SHARE))


def table_of(trials: list[Trial], chosen: list[Trial]) -> str:
    lines = [
        {"trial": trial.number, "state": trial.state, "chosen": int(trial in chosen)}
        | {name: typed(value) for name, value in trial.settings.items()}
        | trial.scores
        | {"train_seconds": trial.summary.get("train_seconds"), "failure": trial.failure}
        for trial in trials
    ]
    text = io.StringIO()
    fullest = max(lines, key=len)  # a failed trial has no scores
    writer = csv.DictWriter(text, list(fullest), lineterminator="\n")
    writer.writeheader()
    writer.writerows(lines)
    return text.getvalue()
