"""From files of running text, of any size, to a cache entry and its windows."""

from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np

from hpcnn.config import DataConfig
from hpcnn.data.cache import Folder
from hpcnn.data.splits import valid_fraction
from hpcnn.data.text.lines import passages_of
from hpcnn.data.text.tokenizer import Tokenizer, subwords_of
from hpcnn.data.text.windows import Windows
from hpcnn.errors import UserError
from hpcnn.system.arithmetic import ceil_div

# These count characters.
MOST_SPELLED, FITTED, USUAL_MOST_VALID = 4_000_000, 10_000_000, 1_000_000
MOST_CONTEXT = 1 << 16


def text_of(paths: list[Path], start: int = 0, stop: int | None = None) -> Iterator[str]:
    """The passages of the files, end to end, between these places."""
    place = 0
    for passage in chain.from_iterable(map(passages_of, paths)):
        if stop is not None and place >= stop:
            return
        if part := passage[max(start - place, 0) : stop and stop - place]:
            yield part
        place += len(passage)


def _fit(config: DataConfig, paths: list[Path], length: int) -> Tokenizer:
    context, text = config.context or 1, text_of(paths, stop=length)
    is_small = length <= MOST_SPELLED and not config.vocabulary
    tokens = config.tokens or ("characters" if is_small else "subwords")
    if tokens == "subwords":
        size = config.vocabulary or min(max(length // 4000, 512), 8192)
        return subwords_of(islice(text, 0, None, ceil_div(length, FITTED)), size, context)
    if tokens == "words" or config.vocabulary:
        raise UserError("gpt takes --tokens characters, or subwords with any --vocabulary")
    characters = set[str]()
    for passage in text:
        characters.update(passage)
    return Tokenizer(context, "".join(sorted(characters)))


def encode_running_text(
    config: DataConfig,
    paths: list[Path],
    valid_paths: list[Path],
    given: Tokenizer | None,
    entry: Path,
) -> Tokenizer:
    """Write both parts into a folder. Validation has the end, so that training sees none of it."""
    config.refuse_columns("running text")
    if (config.context or 0) > MOST_CONTEXT:
        raise UserError(f"--context can be at most {MOST_CONTEXT:,}")
    if given and config.tokens not in (None, "subwords" if given.splitter else "characters"):
        raise UserError("--tokens differs from that of the trained model")
    length = sum(map(len, text_of(paths)))
    held = round(length * valid_fraction(config, bool(valid_paths)))
    edge = length - (min(held, USUAL_MOST_VALID) if config.valid_fraction is None else held)
    if not any(passage.strip() for passage in text_of(paths, stop=edge or 1)):
        raise UserError(f"{paths[0]} has no text to train on")
    tokenizer = given or _fit(config, paths, edge)
    valid = text_of(valid_paths) if valid_paths else text_of(paths, edge)
    for part, text in ("train", text_of(paths, stop=edge)), ("valid", valid):
        with (entry / f"{part}.words").open("wb") as file:
            file.writelines(tokenizer.encode(passage).data for passage in text)
    if (count := len(open_windows(entry, "train", tokenizer))) < tokenizer.context:
        raise UserError(f"the text has only {count:,} tokens to train on: give a smaller --context")
    if valid_paths and not len(open_windows(entry, "valid", tokenizer)):
        raise UserError(f"{valid_paths[0]} has no text to validate on")
    return tokenizer


def open_windows(entry: Folder, part: str, tokenizer: Tokenizer) -> Windows:
    path = entry / f"{part}.words"
    tokens = np.memmap(path, np.int32, "r") if path.stat().st_size else np.empty(0, np.int32)
    return Windows(np.asarray(tokens), tokenizer.context)
