"""What a search was asked for, which it keeps so that a later job goes on with the same one."""

import json
import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hpcnn.config import TrainConfig, TuneConfig
from hpcnn.config.options import build, flag, flat, typed
from hpcnn.data.corpus import Corpus
from hpcnn.data.encoding import AnyEncoding, from_json, to_json
from hpcnn.errors import UserError
from hpcnn.models.recording import network_of
from hpcnn.system.files import refuse_others, replacing
from hpcnn.training.record import OTHER_DATA, run_options
from hpcnn.training.run_folder import TUNING, holds_a_run
from hpcnn.training.tuning.trials import TABLE

VERSION = 2  # with that of the checkpoints
MAY_CHANGE = ("trials", "trial_ranks", "data", "valid")  # data is known by its checksums


@dataclass(frozen=True)
class Terms:
    options: dict[str, Any]  # those that the user gave
    encoding: str
    data: dict[str, Any]
    own_code: int | None  # a checksum of what the user's functions record

    @staticmethod
    def of(config: TuneConfig, resolved: TrainConfig, corpus: Corpus) -> "Terms":
        given = {name: value for name, value in run_options(config).items() if name in config.given}
        data = {"rows": [len(corpus.train), len(corpus.valid)], **corpus.checksums}
        own_code = None
        if config.code.forward or config.code.loss:
            network = network_of(resolved.network, corpus.encoding, config.code)
            own_code = zlib.crc32(json.dumps(network.as_json()).encode())
        return Terms(given, to_json(corpus.encoding), data, own_code)

    @staticmethod
    def read(folder: Path) -> "Terms | None":
        if not (path := folder / TUNING).exists():
            return None
        try:
            found = json.loads(path.read_text())
            if found.pop("version") <= VERSION:
                return Terms(**found)
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise UserError(f"{path} is not the record of a search: give another --out") from error
        raise UserError(f"{path} was written by a later hpcnn")

    def keep_in(self, folder: Path) -> None:
        if earlier := Terms.read(folder):
            if earlier.data != self.data:
                raise UserError(f"this search {OTHER_DATA}: give another --out")
            if earlier.own_code != self.own_code:
                raise UserError(
                    "this search began with another network or loss of your own: "
                    "give the same functions again, or another --out"
                )
        elif holds_a_run(folder):
            raise UserError(f"{folder} holds another model: give another --out")
        else:
            refuse_others(folder, (TABLE, "trial-*"))
        with replacing(folder / TUNING) as file:
            file.write(json.dumps({"version": VERSION, **vars(self)}).encode())

    def resumed(self, config: TuneConfig) -> tuple[TuneConfig, AnyEncoding]:
        """With these options wherever none are given. Trials of other ones would not compare."""
        now, before = run_options(config), run_options(build(TuneConfig, self.options))
        for name in sorted((config.given & now.keys()) - {*MAY_CHANGE}):
            if now[name] != before[name]:
                was = typed(before[name])
                raise UserError(f"this search has {flag(name)} {was}: give another --out")
        taken = {name: value for name, value in self.options.items() if name not in config.given}
        resumed = build(TuneConfig, flat(config) | taken)
        resumed = replace(resumed, given=config.given.union(taken), code=config.code)
        return resumed, from_json(self.encoding)
