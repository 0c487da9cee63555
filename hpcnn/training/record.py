"""What a run has done so far, and whether it may go on under new options."""

import json
import zlib
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

from hpcnn.config import ARCHITECTURE, DistillConfig, TrainConfig
from hpcnn.data.corpus import Corpus
from hpcnn.data.encoding import to_json
from hpcnn.errors import UserError
from hpcnn.metrics import Scores
from hpcnn.options import flag
from hpcnn.training.trainer import Effort

DATA_OPTIONS = ("target", "valid_fraction", "task", "categorical", "ignore", "weight", "threshold")
FIXED = (*DATA_OPTIONS, *ARCHITECTURE, "seed", "optimizer", "batch_size")


def _options(config: TrainConfig) -> dict[str, Any]:
    """Those that decide the result, as JSON gives them back."""
    chosen = {name: getattr(config.source, name) for name in (*DATA_OPTIONS, "class_weight")}
    for group in (config.network, config.update, config.parallel):
        chosen |= asdict(group)
    if isinstance(config, DistillConfig):
        chosen |= asdict(config.teaching) | {"teacher": str(config.teacher)}
    chosen |= {"seed": config.seed, "precision": config.compute.precision}
    return dict(json.loads(json.dumps(chosen)))


def _typed(value: object) -> str:
    """As it would follow its flag."""
    if value in (None, []):
        return "unset"
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)


@dataclass
class Record:
    options: dict[str, Any]
    data: list[int]  # tells one data set from another, wherever its files lie
    history: list[dict[str, Any]] = field(default_factory=list)
    total: Effort = field(default_factory=Effort)
    epoch: Effort = field(default_factory=Effort)  # the one under way
    best: Scores = field(default_factory=dict)
    best_epoch: int = 0

    @staticmethod
    def start(config: TrainConfig, corpus: Corpus) -> "Record":
        # The last digits of a statistic may depend on the processor that took it.
        encoding = json.loads(
            to_json(corpus.encoding), parse_float=lambda x: f"{round(float(x), 9) + 0.0:.6g}"
        )
        sums = [zlib.crc32(json.dumps(encoding).encode()), corpus.checksum]
        return Record(_options(config), [len(corpus.train), len(corpus.valid), *sums])

    def continue_from(self, saved: dict[str, Any]) -> Iterator[str]:
        """Take over an earlier record, and describe each option that has changed."""
        for name, now in self.options.items():
            if (before := saved["options"].get(name, now)) != now:
                before, now = _typed(before), _typed(now)
                if name in FIXED:
                    raise UserError(
                        f"this run has {flag(name)} {before}, not {now}: give another --out"
                    )
                yield f"{flag(name)} changes from {before} to {now}"
        if saved["data"] != self.data:
            raise UserError("this run was trained on other data: give another --out, and --init")
        self.history = saved["history"]
        self.best = saved["best"]
        self.best_epoch = saved["best_epoch"]
        self.total, self.epoch = Effort(**saved["total"]), Effort(**saved["epoch"])
