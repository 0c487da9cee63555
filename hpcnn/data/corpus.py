"""The training and validation rows of a run."""

import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hpcnn.config import DataConfig
from hpcnn.data import cache, synthetic
from hpcnn.data.blocks import RowsInBlocks, rows_in_a_block
from hpcnn.data.digest import Digest
from hpcnn.data.encoding import AnyEncoding, Encoding, Features, from_json, to_json
from hpcnn.data.extent import extent_in
from hpcnn.data.rows import Dataset, StoredRows
from hpcnn.data.schedule import held_out_count
from hpcnn.data.text.encoding import TextEncoding
from hpcnn.data.text.files import open_pairs
from hpcnn.data.weighting import Weighted
from hpcnn.errors import UserError
from hpcnn.kernels import Array

DEFAULT_VALID_FRACTION = 0.1
BLOCK_ROWS = "block_rows"


@dataclass(frozen=True)
class Corpus:
    encoding: AnyEncoding
    train: Dataset
    valid: Dataset
    unlabelled: int = 0  # rows that were left out
    # What a resumed run must find the same: those of the labels and inputs, and any BLOCK_ROWS.
    checksums: dict[str, int] = field(default_factory=dict)
    temperature: float = 1.0  # at which a teacher gave the training targets
    extent: Array | None = None  # of the encoded inputs

    @property
    def features(self) -> Features | None:
        return self.encoding.features if isinstance(self.encoding, Encoding) else None

    @property
    def is_synthetic(self) -> bool:
        return isinstance(self.train, synthetic.SyntheticRows)


def valid_fraction(config: DataConfig, has_valid: bool) -> float:
    if has_valid and config.valid_fraction is not None:
        raise UserError("give --valid or --valid-fraction, not both")
    default = 0.0 if has_valid else DEFAULT_VALID_FRACTION
    return default if config.valid_fraction is None else config.valid_fraction


def synthetic_corpus(config: DataConfig, rows: int, width: int, seed: int) -> Corpus:
    if config != DataConfig(
        config.data,
        valid_fraction=config.valid_fraction,
        cache_dir=config.cache_dir,
        embed=config.embed,
        scaling=config.scaling,
        ramps=config.ramps,
        target_scale=config.target_scale and "linear",
        missing=("",) * bool(config.missing),
    ):
        raise UserError("synthetic data takes no data option but --valid-fraction: give --data")
    edge = rows - held_out_count(rows, valid_fraction(config, False))
    train, valid = (
        synthetic.SyntheticRows(r, width, seed) for r in (range(edge), range(edge, rows))
    )
    return Corpus(synthetic.encoding(width), train, valid)


def write_notes(
    entry: Path,
    encoding: AnyEncoding,
    unlabelled: int,
    factors: list[float] | None = None,
    digests: Sequence[Digest] = (),
) -> None:
    """Beside an entry's rows, all else that `open_corpus` needs."""
    inputs = (zlib.crc32(repr(list(digest.values())).encode()) for digest in digests)
    checksums = {
        "labels": cache.checksum(entry),
        **dict(zip(("inputs", "valid"), inputs, strict=False)),
    }
    (entry / "notes.json").write_text(json.dumps([unlabelled, checksums, factors]))
    (entry / "encoding.json").write_text(to_json(encoding))


def open_corpus(entry: Path, copy: cache.Folder | None = None, in_blocks: bool = False) -> Corpus:
    """From the node's `copy`, if it has one. Only rows of one size can be taken `in_blocks`."""
    files = copy or entry
    try:
        encoding = from_json((entry / "encoding.json").read_text())
        unlabelled, checksums, factors = json.loads((entry / "notes.json").read_text())
        if isinstance(encoding, TextEncoding):
            pairs = open_pairs(files, "train"), open_pairs(files, "valid")
            return Corpus(encoding, *pairs, unlabelled, checksums)
        rows = {part: cache.map_part(files, part) for part in ("train", "valid")}
        extent = extent_in(entry)
    except (ValueError, FileNotFoundError) as error:
        raise UserError(f"the cached data is damaged: delete {entry} and run again") from error
    if in_blocks:
        checksums[BLOCK_ROWS] = rows_in_a_block(rows["train"])
    train, valid = (
        RowsInBlocks(own, entry / part, checksums[BLOCK_ROWS])
        if in_blocks and not copy
        else StoredRows(own)
        for part, own in rows.items()
    )
    weighted = Weighted(train, factors) if factors else train
    return Corpus(encoding, weighted, valid, unlabelled, checksums, extent=extent)
