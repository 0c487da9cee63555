"""A translator's loss and BLEU. All ranks take part."""

from collections.abc import Sequence
from itertools import chain
from typing import TYPE_CHECKING

from hpcnn.config import SearchConfig
from hpcnn.inference.metrics import Scores
from hpcnn.inference.translation.bleu import bleu
from hpcnn.inference.translation.translator import Translator

if TYPE_CHECKING:
    from hpcnn.parallel.world import World


def score_pairs(
    translator: Translator, pairs: Sequence[Sequence[str]], settings: SearchConfig, world: "World"
) -> Scores:
    if not pairs:
        return {}
    mine = pairs[world.rank :: world.size]
    total, terms = world.sums(*translator.loss(mine))
    found = translator.translate_each([source for source, _ in mine], settings)
    parts = world.gather([(text, pair[1]) for (text, _), pair in zip(found, mine, strict=True)])
    return {
        "loss": total / terms,
        "bleu": world.on_root(lambda: bleu(*zip(*chain(*parts), strict=True))),
    }
