"""A study's folder: what it measures, and the run that stands for each point."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from hpcnn.config import SETTINGS_OF, TrainConfig
from hpcnn.config.flags import parse, without
from hpcnn.data import synthetic
from hpcnn.errors import UserError
from hpcnn.system.files import replacing

NAME = "study.json"
EPOCHS, WEAK_BATCH = 4, 256  # where the flags leave them open


class Point(NamedTuple):
    strategy: str
    ranks: int
    repeat: int

    @property
    def name(self) -> str:
        return f"{self.strategy}-p{self.ranks}-{self.repeat}"


def train_config(flags: list[str]) -> TrainConfig:
    return parse("train", "", TrainConfig, flags)


def _without_settings(flags: list[str], strategy: str) -> list[str]:
    """Without those that belong to the study's other strategies."""
    others = set[str]().union(*SETTINGS_OF.values()) - set(SETTINGS_OF.get(strategy, ()))
    return without(flags, TrainConfig, others)


def _growth(config: TrainConfig, point: Point) -> list[object]:
    """The flags that give each of P ranks the work that one rank had."""
    rows, stop = synthetic.requested_rows(config.source.data), config.stop
    batch = config.update.batch_size or (synthetic.BATCH if rows else WEAK_BATCH)
    more: list[object] = ["--batch-size", batch * point.ranks]
    if rows:
        return [*more, "--data", f"synthetic:{rows * point.ranks}"]
    return [*more, "--epochs", (stop.epochs or EPOCHS) * point.ranks]


@dataclass
class Study:
    folder: Path
    flags: list[str]
    threads: int
    weak: bool
    points: list[Point] = field(default_factory=list)
    jobs: dict[str, str] = field(default_factory=dict)  # the last SLURM job of each point, by name

    @staticmethod
    def open(folder: Path) -> "Study":
        try:
            saved = json.loads((folder / NAME).read_text())
            points = [Point(*point) for point in saved.pop("points")]
            return Study(folder, **saved, points=points)
        except (FileNotFoundError, ValueError, TypeError, KeyError) as error:
            raise UserError(f"{folder} holds no study: its {NAME} is missing or damaged") from error

    def save(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        kept = {name: value for name, value in asdict(self).items() if name != "folder"}
        with replacing(self.folder / NAME) as file:
            file.write(json.dumps(kept).encode())

    def log(self, point: Point) -> Path:
        return self.folder / f"{point.name}.log"

    def summary(self, point: Point) -> dict[str, Any] | None:
        path = self.folder / point.name / "summary.json"
        return json.loads(path.read_text()) if path.exists() else None

    def flags_of(self, point: Point) -> list[str]:
        """The user's flags as they came, and after them the study's own, which win."""
        config, strategy = train_config(self.flags), point.strategy
        if strategy == "server" and point.ranks == 1:  # a server needs a worker
            strategy = "allreduce"
        # Early stopping would give the points different work.
        more: list[object] = [] if config.stop.epochs or config.stop.steps else ["--epochs", EPOCHS]
        more += _growth(config, point) if self.weak else []
        more += ["--strategy", strategy, "--threads", self.threads]
        more += ["--out", self.folder.absolute() / point.name]
        return _without_settings(self.flags, strategy) + list(map(str, more))
