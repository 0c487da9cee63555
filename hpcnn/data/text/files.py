"""From parallel text files to a cache entry, and from there to data sets."""

import base64
import json
from array import array
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import compress, islice
from pathlib import Path

import numpy as np

from hpcnn.config import DataConfig
from hpcnn.data.cache import Folder
from hpcnn.data.splits import held_out_rows
from hpcnn.data.text.alignment import likeliest_translations
from hpcnn.data.text.encoding import TextEncoding, fit_vocabulary
from hpcnn.data.text.lines import count_pairs, lines_of
from hpcnn.data.text.pairs import ByLength, Pairs, Side
from hpcnn.data.text.spelling import require, would_be_respelt
from hpcnn.errors import UserError
from hpcnn.kernels import Array
from hpcnn.system.arithmetic import ceil_div

MOST_WORDS = 512  # in a sentence
FITTED_LINES, USUAL_MOST_VALID = 500_000, 2000
SIDES = ("source", "target")


def _pairs(paths: list[Path], chosen: Array) -> Iterator[tuple[str, ...]]:
    return compress(zip(*map(lines_of, paths), strict=False), chosen)


def _write(
    stem: Path, pairs: Iterable[tuple[str, ...]], encoding: TextEncoding, with_text: bool
) -> int:
    """Returns the pairs left out, for having an empty or a very long side."""
    starts, texts, skipped = [array("q", [0]) for _ in SIDES], [], 0
    with ExitStack() as stack:
        files = [stack.enter_context(Path(f"{stem}.{side}.words").open("wb")) for side in SIDES]
        for pair in pairs:
            sentences = [
                v.numbers(v.split(line))
                for v, line in zip((encoding.source, encoding.target), pair, strict=True)
            ]
            if not all(1 < len(words) <= MOST_WORDS for words in sentences):
                skipped += any(pair)
                continue
            if with_text:
                texts.append(pair)
            for file, ends, words in zip(files, starts, sentences, strict=True):
                file.write(array("i", words))
                ends.append(ends[-1] + len(words))
    for side, ends in zip(SIDES, starts, strict=True):
        np.save(f"{stem}.{side}.starts.npy", np.asarray(ends))
    for name, values in ByLength.of(np.diff(starts[-1]))._asdict().items():
        np.save(f"{stem}.{name}.npy", values)
    Path(f"{stem}.json").write_text(json.dumps(texts))
    return skipped


def open_pairs(entry: Folder, part: str) -> Pairs:
    source, target = (
        Side.mapped(entry / f"{part}.{side}.words", entry / f"{part}.{side}.starts.npy")
        for side in SIDES
    )
    by_length = (np.load(entry / f"{part}.{name}.npy", mmap_mode="r") for name in ByLength._fields)
    texts = json.loads((entry / f"{part}.json").read_text())
    return Pairs(source, target, texts, ByLength(*map(np.asarray, by_length)))


def _with_other_characters(sample: list[str], lines: Iterable[str]) -> list[str]:
    """The first line to have each character that the sample lacks."""
    alphabet, found = set[str]().union(*sample), []
    for line in lines:
        if not alphabet.issuperset(line):
            alphabet.update(line)
            found.append(line)
    return found


def _fit(config: DataConfig, paths: list[Path], training: Array) -> TextEncoding:
    stride = ceil_div(int(training.sum()), FITTED_LINES)
    if not (sample := list(filter(all, islice(_pairs(paths, training), 0, None, stride)))):
        raise UserError(f"{paths[0]} and {paths[1]} have no pair of sentences to train on")
    tokens, size = str(config.tokens), config.vocabulary
    sources, targets = map(list, zip(*sample, strict=True))
    verbatim = would_be_respelt((target for _, target in _pairs(paths, training)), tokens)
    if verbatim and stride > 1:
        targets += _with_other_characters(targets, (line for _, line in _pairs(paths, training)))
    # A source's subwords then keep their spelling too, so that "10²" and "102" stay apart.
    return TextEncoding(
        fit_vocabulary(sources, tokens, size, verbatim and tokens != "words"),
        fit_vocabulary(targets, tokens, size, verbatim),
    )


def encode_text(
    config: DataConfig,
    seed: int,
    paths: list[Path],
    valid_paths: list[Path],
    fraction: float,
    given: TextEncoding | None,
    entry: Path,
) -> tuple[TextEncoding, int]:
    """Write both parts into a folder. Returns the encoding, and the pairs left out."""
    require("sacrebleu")
    config.refuse_columns("parallel text")
    count, valid_count = count_pairs(paths), count_pairs(valid_paths) if valid_paths else 0
    if config.valid_fraction is None:  # each epoch translates them all
        fraction = min(fraction, USUAL_MOST_VALID / max(count, 1))
    held_out = held_out_rows(count, fraction, seed)
    encoding = given or _fit(config, paths, ~held_out)
    valid = (
        _pairs(valid_paths, np.ones(valid_count, bool)) if valid_paths else _pairs(paths, held_out)
    )
    skipped = _write(entry / "train", _pairs(paths, ~held_out), encoding, False)
    skipped += _write(entry / "valid", valid, encoding, True)
    if not len(train := open_pairs(entry, "train")):
        raise UserError(f"no pair has from 1 to {MOST_WORDS - 1} words on both sides")
    if not given:
        table = likeliest_translations(train, len(encoding.source))
        encoding = replace(encoding, translations=base64.b64encode(table.tobytes()).decode())
    return encoding, skipped
