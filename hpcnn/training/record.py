"""What a run has done so far, and whether it may go on under new options."""

import json
import os
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from hpcnn.config import ARCHITECTURE, TrainConfig
from hpcnn.config.options import flag, flat, typed
from hpcnn.config.own_code import is_own
from hpcnn.data.corpus import Corpus
from hpcnn.data.encoding import to_json
from hpcnn.data.synthetic import requested_rows
from hpcnn.errors import UserError
from hpcnn.formats.migrations import encoding_checksum
from hpcnn.inference.metrics import Scores
from hpcnn.models.network import Network
from hpcnn.optim.optimizer import optimizer_named
from hpcnn.training.trainer import Effort

# These belong to one job, and not to the run that several may share.
OF_THE_JOB = (
    *("out", "config", "cache_dir", "threads", "device"),
    *("time_limit", "checkpoint_every", "stall_limit"),
)
FIXED = (
    *("target", "valid_fraction", "categorical", "numeric", "ignore", "weight", "threshold"),
    *("inputs", "row_per_file", "split_time", "split_groups", "folds"),
    *("missing", "target_scale", "scaling", "ramps", "embed", "hash_buckets", "image_size"),
    *("tokens", "vocabulary", "context", *ARCHITECTURE, "seed", "loss", "optimizer", "batch_size"),
)
# A change in these is checked by its effect on the data, or only makes the run longer.
UNREMARKED = (
    *("data", "valid", "unlabelled", "init", "teacher", "task", "decimal", "dates", "allow_unseen"),
    *("epochs", "steps", "patience", "members"),
)

OTHER_DATA = "was trained on other data"
OTHER_SOURCES = {
    "valid": "was validated on other data than --valid has now",
    "teacher": "had another teacher",
    "unlabelled": "had other data in --unlabelled",
    "init": "did not start from the model that is now in --init",
}


def run_options(config: TrainConfig) -> dict[str, Any]:
    """Those that decide the result, as JSON gives them back, with paths from the root."""
    chosen = {name: value for name, value in flat(config).items() if name not in OF_THE_JOB}
    for name in chosen.keys() & {"data", "valid", "unlabelled"}:
        if chosen[name] and not requested_rows(chosen[name]):
            chosen[name] = [os.path.abspath(os.path.expanduser(path)) for path in chosen[name]]  # noqa: PTH100, PTH111
    chosen["init"] = config.init and config.init.absolute()
    return dict(json.loads(json.dumps(chosen, default=str)))


def as_flags(options: dict[str, Any]) -> str:
    return " ".join(f"{flag(name)} {shlex.quote(typed(value))}" for name, value in options.items())


def _changes(now: dict[str, Any], before: dict[str, Any]) -> Iterator[tuple[str, str, str]]:
    for name, value in now.items():
        # One's own function may move. What it records is compared instead.
        has_moved = name in ("model", "loss") and is_own(value) and is_own(before.get(name))
        if before.get(name, value) != value and name not in UNREMARKED and not has_moved:
            yield name, typed(before[name]), typed(value)


def check_fixed(now: dict[str, Any], before: dict[str, Any]) -> None:
    for name, old, new in _changes(dict(sorted(now.items())), before):
        if name in FIXED + optimizer_named(before["optimizer"]).fixed_options:
            raise UserError(f"this run has {flag(name)} {old}, not {new}: give another --out")


@dataclass
class Record:
    options: dict[str, Any]
    given: list[str]  # the options that the user chose, in any of the run's jobs
    encoding: str | None  # as JSON
    data: dict[str, Any]  # tells one data set from another, wherever its files lie
    history: list[dict[str, Any]] = field(default_factory=list)
    total: Effort = field(default_factory=Effort)
    epoch: Effort = field(default_factory=Effort)  # the one under way
    best: Scores = field(default_factory=dict)
    best_epoch: int = 0
    network: dict[str, Any] | None = None  # its graphs, which version 1 lacks
    chosen: dict[str, Any] | None = None  # the working ranks, if auto chose them

    @staticmethod
    def start(config: TrainConfig, corpus: Corpus, network: Network) -> "Record":
        options = run_options(config)
        data: dict[str, Any] = {"rows": [len(corpus.train), len(corpus.valid)]}
        given = sorted(config.given & options.keys())
        data |= corpus.checksums
        return Record(options, given, to_json(corpus.encoding), data, network=network.as_json())

    @staticmethod
    def of(saved: dict[str, Any]) -> "Record":
        efforts: dict[str, Any] = {name: Effort(**saved[name]) for name in ("total", "epoch")}
        return Record(**saved | efforts)

    def continue_from(self, earlier: "Record") -> list[str]:
        """Take over an earlier record, and describe each option that has changed."""
        check_fixed(self.options, earlier.options)
        data = {"init": earlier.data.get("init"), "labels": 0, **self.data}
        if "encoding" in earlier.data:
            data["encoding"] = encoding_checksum(str(self.encoding))
        for name in sorted(earlier.data, key=lambda name: name not in OTHER_SOURCES):
            if data.get(name) != earlier.data[name]:
                remedy = (
                    "give another --out, or to go on, leave that out"
                    if name == "init"
                    else "give another --out, and --init"
                )
                raise UserError(f"this run {OTHER_SOURCES.get(name, OTHER_DATA)}: {remedy}")
        self.data["init"] = data["init"]
        self.history, self.best, self.best_epoch = earlier.history, earlier.best, earlier.best_epoch
        self.total, self.epoch = earlier.total, earlier.epoch
        changes = _changes(self.options, earlier.options)
        told = [f"{flag(name)} changes from {old} to {new}" for name, old, new in changes]
        return told + list(self._network_changes(earlier))

    def _network_changes(self, earlier: "Record") -> Iterator[str]:
        now, before = self.network, earlier.network
        if now and before and earlier.total.samples:
            if now["loss"] != before["loss"]:
                raise UserError("this run has another loss: give another --out, and --init")
            if now["is_own"] and now["graph"] != before["graph"]:
                yield "the network's operations have changed"
