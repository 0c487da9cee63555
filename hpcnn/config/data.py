"""Options that say how data is read."""

from dataclasses import dataclass
from pathlib import Path

from hpcnn.config import options as kinds
from hpcnn.config.options import Options, one_of, option
from hpcnn.errors import UserError

MISSING = "values, such as -9999, that mean a gap; '' says that all are real"


@dataclass(frozen=True)
class SpellingConfig(Options):
    """Only for tables that can be read in two ways"""

    decimal: str | None = option(None, one_of("point", "comma"), "the decimal mark, in 1,234")
    dates: str | None = option(None, one_of("day-first", "month-first"), "the order, in 01/02/2024")
    allow_unseen: tuple[str, ...] = option(
        (), kinds.NAMES, "category columns whose values may nearly all be new to the model"
    )


@dataclass(frozen=True)
class DataConfig(Options):
    """Data"""

    data: tuple[str, ...] = option(
        ("synthetic",),
        kinds.SOURCES,
        "CSV, JSON Lines or Parquet files; HDF5, NetCDF, .npz or .npy files; an IDX folder; "
        "a folder of class folders of images; two parallel text files; text, for gpt; "
        "or synthetic[:ROWS]",
    )
    target: tuple[str, ...] = option(
        (),
        kinds.NAMES,
        "the columns or arrays to predict, by name or glob, or a position such as -1",
    )
    inputs: tuple[str, ...] = option(
        (), kinds.NAMES, "the columns or arrays to predict from; by default all the rest"
    )
    row_per_file: bool = option(
        False, kinds.SWITCH, "arrays: each file is one row, though its arrays are equally long"
    )
    valid: tuple[str, ...] = option((), kinds.SOURCES, "validation data")
    valid_fraction: float | None = option(
        None,
        kinds.FRACTION,
        "the share of rows to hold out; by default a folder's own test part, or else 0.1",
    )
    split_time: str | None = option(
        None, kinds.COLUMN, "tables: validate on the rows that are latest by this date or number"
    )
    split_groups: str | None = option(
        None, kinds.COLUMN, "tables: keep rows with the same value here on one side of the split"
    )
    folds: int | None = option(
        None, kinds.FOLDS, "cross-validate, on groups of ranks, and save the folds' ensemble"
    )
    task: str | None = option(
        None, one_of("classification", "regression"), "by default inferred from the labels"
    )
    threshold: float | None = option(
        None, kinds.NUMBER, "predict whether the target is at least this, as 1 or 0"
    )
    categorical: tuple[str, ...] = option((), kinds.NAMES, "columns whose numbers name things")
    numeric: tuple[str, ...] = option(
        (), kinds.NAMES, "columns that are numbers, whatever they seem"
    )
    missing: tuple[str, ...] = option((), kinds.VALUES, MISSING)
    target_scale: str | None = option(
        None,
        one_of("linear", "log"),
        "by default log for a positive target that is spread over four decades",
    )
    scaling: str | None = option(
        None,
        one_of("variables", "channels", "standard", "none"),
        "arrays: by default each of the variables by itself, or resnet20's channels",
    )
    ramps: int | None = option(
        None,
        kinds.WHOLE,
        "tables: the most parts of a number's range; by default 48, or none for surrogate",
    )
    ignore: tuple[str, ...] = option((), kinds.NAMES, "columns or arrays to leave out")
    weight: str | None = option(None, kinds.COLUMN, "the column of the rows' weights in the loss")
    class_weight: str | None = option(None, kinds.CLASS_WEIGHTS, "the classes' weights in the loss")
    embed: str | None = option(
        None,
        one_of("large", "all"),
        "the columns that get embeddings; by default all for deepfm and wide-deep",
    )
    hash_buckets: int = option(
        1_000_000, kinds.BUCKETS, "hash a column of more values into so many rows"
    )
    image_size: int | None = option(
        None, kinds.COUNT, "the longer side; by default the images' own, up to 64"
    )
    tokens: str | None = option(
        None,
        one_of("subwords", "words", "characters"),
        "text: by default subwords, or for gpt on a small text characters",
    )
    context: int | None = option(None, kinds.COUNT, "gpt: the tokens that it sees; by default 128")
    vocabulary: int | None = option(
        None, kinds.COUNT, "text: the tokens of each language; by default it grows with the text"
    )
    cache_dir: Path | None = option(
        None, kinds.PATH, "where encoded data goes, for all nodes to see; by default ~/.cache/hpcnn"
    )
    spelling: SpellingConfig = SpellingConfig()

    def refuse_columns(self, what: str) -> None:
        named = self.target, self.inputs, self.categorical, self.numeric, self.ignore, self.weight
        if any(named) or self.row_per_file:
            raise UserError(f"{what} has no columns for options to name")
