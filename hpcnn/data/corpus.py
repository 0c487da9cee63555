"""The training and validation rows of a run."""

import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from hpcnn.config import DataConfig
from hpcnn.data import cache, synthetic
from hpcnn.data.blocks import RowsInBlocks, rows_in_a_block
from hpcnn.data.digest import Digest
from hpcnn.data.encoding import AnyEncoding, Encoding, Features, from_json, to_json
from hpcnn.data.extent import extent_in
from hpcnn.data.rows import Dataset, Selection, StoredRows
from hpcnn.data.splits import Split, held_out_count, valid_fraction
from hpcnn.data.text.encoding import TextEncoding
from hpcnn.data.text.files import open_pairs
from hpcnn.data.text.running import open_windows
from hpcnn.data.text.tokenizer import Tokenizer
from hpcnn.data.weighting import Weighted
from hpcnn.errors import UserError
from hpcnn.kernels import Array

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
    split: Split = Split()

    @property
    def folds(self) -> int:
        return len(self.split.fold_edges[1:])

    def fold(self, number: int) -> "Corpus":
        """It validates on this fold, and trains on the others."""
        start, stop = self.split.fold_edges[number : number + 2]
        size, rows = stop - start, self.train
        others = Selection(rows, len(rows) - size, lambda n: n + size * (n >= start))
        return replace(self, train=others, valid=Selection(rows, size, lambda n: n + start))

    @property
    def usual_rows(self) -> int:
        """The training rows that defaults follow from, which are the same for every fold."""
        if not self.folds:
            return len(self.train)
        return self.split.fold_edges[-1] * (self.folds - 1) // self.folds

    @property
    def features(self) -> Features | None:
        return self.encoding.features if isinstance(self.encoding, Encoding) else None

    @property
    def is_synthetic(self) -> bool:
        return isinstance(self.train, synthetic.SyntheticRows)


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
    split: Split = Split(),  # noqa: B008
) -> None:
    """Beside an entry's rows, all else that `open_corpus` needs."""
    inputs = (zlib.crc32(repr(list(digest.values())).encode()) for digest in digests)
    checksums = {
        "labels": cache.checksum(entry),
        **dict(zip(("inputs", "valid"), inputs, strict=False)),
    }
    (entry / "notes.json").write_text(json.dumps([unlabelled, checksums, factors, split]))
    (entry / "encoding.json").write_text(to_json(encoding))


def open_corpus(entry: Path, copy: cache.Folder | None = None, in_blocks: bool = False) -> Corpus:
    """From the node's `copy`, if it has one. Only rows of one size can be taken `in_blocks`."""
    files = copy or entry
    try:
        encoding = from_json((entry / "encoding.json").read_text())
        unlabelled, checksums, factors, split = json.loads((entry / "notes.json").read_text())
        if isinstance(encoding, TextEncoding):
            pairs = open_pairs(files, "train"), open_pairs(files, "valid")
            return Corpus(encoding, *pairs, unlabelled, checksums, split=Split(*split))
        if isinstance(encoding, Tokenizer):
            texts = (open_windows(files, part, encoding) for part in ("train", "valid"))
            return Corpus(encoding, next(texts), next(texts), 0, checksums, split=Split(*split))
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
    return Corpus(
        encoding, weighted, valid, unlabelled, checksums, extent=extent, split=Split(*split)
    )
