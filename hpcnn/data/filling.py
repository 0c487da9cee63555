"""From the data that the options name to an entry of the cache."""

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hpcnn.config import DataConfig
from hpcnn.config.options import flag
from hpcnn.data import cache
from hpcnn.data.corpus import open_corpus, write_notes
from hpcnn.data.encoding import AnyEncoding, Encoding
from hpcnn.data.extent import noting_extent
from hpcnn.data.folders import expand, has_test_part
from hpcnn.data.folds import in_folds
from hpcnn.data.formats import open_source
from hpcnn.data.gaps import joined
from hpcnn.data.image_features import ImageFeatures
from hpcnn.data.rows import Rows
from hpcnn.data.source import Source
from hpcnn.data.splits import Division, Split, refuse_split_columns, split, valid_fraction
from hpcnn.data.table.columns import TableFeatures
from hpcnn.data.target import Classes, array_names
from hpcnn.data.text.encoding import TextEncoding
from hpcnn.data.text.files import encode_text
from hpcnn.data.text.running import encode_running_text
from hpcnn.data.text.tokenizer import Tokenizer
from hpcnn.data.weighting import weight_factors
from hpcnn.data.workers import ALONE, Workers
from hpcnn.errors import UserError

Opener = Callable[[Path], AbstractContextManager[Source]]
"""Opens a source, given a folder for its temporary files."""


def encode(
    config: DataConfig,
    seed: int,
    data: Opener,
    valid: Opener | None,
    given: Encoding | Classes | None,
    entry: Path,
) -> None:
    """Write the encoding and both parts of the data into a folder. What is given is not fitted."""
    target = given.target if isinstance(given, Encoding) else given
    valid_fraction(config, valid is not None)  # refuses rival options, before any data is read
    with cache.PartWriter(entry, "train") as kept, cache.PartWriter(entry, "valid") as held:
        with data(entry.parent) as source:
            division = Division.of(config, seed, source, source.count(config, target), bool(valid))
            held_out, edges = division.held_out, list[int]()
            encoding = given if isinstance(given, Encoding) else source.fit(config, ~held_out)
            encoding = replace(encoding, target=target or encoding.target)
            chunks = noting_extent(source.chunks(encoding), encoding, entry)
            if division.folds is not None:
                chunks = in_folds(chunks, division.folds, entry)
                edges = [0, *np.bincount(division.folds).cumsum().tolist()]
            for training, validating in split(chunks, held_out):
                kept.append(training)
                held.append(validating._replace(weights=None))
            unlabelled, digests = source.unlabelled, [source.digest]
        if valid:
            with valid(entry.parent) as source:
                for rows in source.chunks(encoding):
                    held.append(rows)
                unlabelled += source.unlabelled
                digests.append(source.digest)
            if not held.rows:
                raise UserError("the validation data has no labelled rows")
    factors = weight_factors(cache.map_part(entry, "train"), encoding.target, config.class_weight)
    write_notes(entry, encoding, unlabelled, factors, digests, Split(division.kind, edges))


def cached(config: DataConfig, key: object, fill: Callable[[Path], None]) -> Path:
    with in_the_cache(config) as folder:
        return cache.entry_for(folder, key, fill)


@contextmanager
def in_the_cache(config: DataConfig) -> Iterator[Path]:
    """Its folder, which is blamed if it cannot be written to."""
    folder = (config.cache_dir or cache.default_folder()).absolute()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield folder
    except OSError as error:
        if error.filename and not (
            Path(error.filename).is_relative_to(folder) or folder.is_relative_to(error.filename)
        ):
            raise
        raise UserError(f"cannot write to {folder} ({error.strerror}): give --cache-dir") from error


def _header_names(config: DataConfig) -> list[str]:
    """Those that are neither positions nor patterns."""
    return [name for name in config.target if not re.search(r"^-?\d+$|[*?]", name)]


def like(encoding: Encoding, config: DataConfig) -> DataConfig:
    """The options with which another model's target is read. Any others are refused."""
    target, is_table = encoding.target, isinstance(encoding.features, TableFeatures)
    own: dict[str, Any] = {}
    if isinstance(target, Classes):
        own |= {"task": "classification", "threshold": target.threshold}
    else:
        own |= {"task": "regression", "threshold": None}
        if target.is_log.all() or not target.floors:
            own["target_scale"] = "log" if target.floors else "linear"
    for name, value in own.items():
        if getattr(config, name) not in (None, value):
            raise UserError(f"{flag(name)} differs from that of the trained model")
    own["missing"] = joined(encoding.features.missing, config.missing)
    return replace(config, **own, target=config.target or tuple(target.names if is_table else ()))


def like_in_files(encoding: Encoding, config: DataConfig) -> DataConfig:
    """As `like`, and with the names of the model's arrays, unless the options name others."""
    config, features = like(encoding, config), encoding.features
    if isinstance(features, TableFeatures | ImageFeatures):
        return config
    target = config.target or tuple(array_names(encoding.target))
    inputs = [array.name for array in features.arrays] or ["x"] * bool(target and not config.target)
    return replace(config, target=target, inputs=config.inputs or tuple(inputs))


def _filler(
    config: DataConfig,
    seed: int,
    paths: list[Path],
    valid_paths: list[Path],
    given: AnyEncoding | Classes | None,
    workers: Workers,
) -> Callable[[Path], None]:
    if config.tokens or config.context or isinstance(given, TextEncoding | Tokenizer):
        refuse_split_columns(config)
        if config.folds:
            raise UserError("--folds is not for text: give --members for an ensemble")
    if isinstance(given, Tokenizer) or (given is None and config.context):
        fit = partial(encode_running_text, config, paths, valid_paths, given)
        end = Split("given" if valid_paths else "end")
        return lambda entry: write_notes(entry, fit(entry), 0, split=end)
    if isinstance(given, TextEncoding) or (given is None and config.tokens):
        fraction = valid_fraction(config, bool(valid_paths))
        write = partial(encode_text, config, seed, paths, valid_paths, fraction, given)
        how = Split("given" if valid_paths else "random")
        return lambda entry: write_notes(entry, *write(entry), split=how)
    config = like_in_files(given, config) if isinstance(given, Encoding) else config
    names = _header_names(config)
    data = partial(open_source, paths, "train", config.spelling, names, workers=workers)
    valid = partial(open_source, valid_paths, "test", config.spelling, names, workers=workers)
    return partial(encode, config, seed, data, valid if valid_paths else None, given)


def _paths(config: DataConfig) -> tuple[list[Path], list[Path]]:
    """Of the data, and of any validation data."""
    paths, valid_paths = expand(config.data), expand(config.valid)
    is_open = not (valid_paths or config.folds) and config.valid_fraction is None
    if is_open and has_test_part(paths):
        return paths, paths
    return paths, valid_paths


def training_rows(config: DataConfig, seed: int, encoding: Encoding) -> Iterator[Rows]:
    """Those that a run with these options trains on, in any encoding."""
    paths, valid_paths = _paths(config)
    with open_source(paths, "train", config.spelling, _header_names(config)) as source:
        rows = source.count(config, encoding.target)
        held_out = Division.of(config, seed, source, rows, bool(valid_paths)).held_out
        yield from (kept for kept, _ in split(source.chunks(encoding), held_out))


def cache_files(
    config: DataConfig,
    seed: int,
    encoding: AnyEncoding | Classes | None = None,
    workers: Workers = ALONE,
) -> Path:
    """Encode the files that the options name, unless that has been done. The leader calls this."""
    paths, valid_paths = _paths(config)
    files = cache.fingerprint(paths), valid_paths == paths or cache.fingerprint(valid_paths)
    key = files, replace(config, data=(), valid=(), cache_dir=None), not valid_paths and seed
    fill = _filler(config, seed, paths, valid_paths, encoding, workers)
    fitted = cache.place_of(config.cache_dir or cache.default_folder(), (*key, None))
    # A resumed run finds the entry that its first job fitted.
    is_fitted = encoding and fitted.exists() and open_corpus(fitted).encoding == encoding
    return cached(config, (*key, None if is_fitted else encoding), fill)
