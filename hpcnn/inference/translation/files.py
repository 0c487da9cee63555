"""Translating and scoring files: the root reads and writes, and all ranks compute."""

import sys
from contextlib import nullcontext
from pathlib import Path

from hpcnn.config import EvaluateConfig, PredictConfig
from hpcnn.data.folders import expand
from hpcnn.data.text.lines import STANDARD_INPUT, chunks_of, count_pairs, lines_of
from hpcnn.errors import UserError
from hpcnn.inference.translation.scoring import score_pairs
from hpcnn.inference.translation.translator import Translator, cut_warning
from hpcnn.parallel.helpers import Spread, with_helpers
from hpcnn.parallel.world import World
from hpcnn.system.files import replacing


def translate_files(translator: Translator, config: PredictConfig, world: World) -> None:
    def write(spread: Spread[list[str], list[tuple[str, bool]]]) -> None:
        if config.keep:
            raise UserError("text has no columns to --keep")
        if config.interval:
            raise UserError("--interval is for numbers, and this model translates text")
        paths = (
            [Path(STANDARD_INPUT)]
            if config.file in ((), (STANDARD_INPUT,))
            else expand(config.file)
        )
        with replacing(config.out) if config.out else nullcontext(sys.stdout.buffer) as out:
            for path in paths:
                number = 0
                for lines in chunks_of(path):
                    parts = spread([lines[rank :: world.size] for rank in range(world.size)])
                    for place in range(len(lines)):
                        text, was_cut = parts[place % world.size][place // world.size]
                        number += 1
                        out.write(f"{text}\n".encode())
                        if was_cut:
                            print(f"hpcnn: {path}: {cut_warning(number)}", file=sys.stderr)
                    out.flush()

    with_helpers(world, lambda lines: translator.translate_each(lines, config.search), write)


def score_files(
    translators: list[Translator], config: EvaluateConfig, world: World
) -> tuple[list[dict[str, float]], dict[str, int]]:
    """Each translator's scores, and the counts of rows."""

    def read() -> list[tuple[str, ...]]:
        count_pairs(paths := expand(config.file))
        if not (pairs := list(filter(all, zip(*map(lines_of, paths), strict=False)))):
            raise UserError("the data has no pair of sentences")
        return pairs

    pairs = world.on_root(read)
    return [score_pairs(t, pairs, config.search, world) for t in translators], {"rows": len(pairs)}
