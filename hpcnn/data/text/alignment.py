"""Each source word's likeliest translations, by IBM Model 1 (Brown and others, 1993)."""

import numpy as np

from hpcnn.data.text.pairs import Pairs
from hpcnn.kernels import Array
from hpcnn.system.arithmetic import ceil_div

ROUNDS, KEPT = 4, 48
MOST_LINKS = 20_000_000  # between words of a pair; a larger corpus is sampled evenly


def _links(pairs: Pairs) -> tuple[Array, Array, Array]:
    """Every source word beside every target word of its pair, and that target word's place."""
    source, target = pairs.source, pairs.target
    stride = ceil_div(int(source.lengths @ target.lengths), MOST_LINKS)
    chosen = np.arange(0, len(pairs), max(stride, 1))

    def places(starts: Array, lengths: Array) -> Array:
        return np.asarray(
            np.arange(lengths.sum()) + np.repeat(starts - lengths.cumsum() + lengths, lengths)
        )

    sentences = np.repeat(chosen, target.lengths[chosen])
    widths = source.lengths[sentences]
    targets = target.words[places(target.starts[chosen], target.lengths[chosen])]
    sources = source.words[places(source.starts[sentences], widths)]
    return (
        sources,
        np.repeat(targets, widths),
        np.repeat(np.arange(len(widths), dtype=np.int32), widths),
    )


def likeliest_translations(pairs: Pairs, source_words: int) -> Array:
    """A row for each source word, filled out with 0. The end marker serves as the empty word."""
    sources, targets, places = _links(pairs)
    keys, kinds = np.unique(sources.astype(np.int64) << 32 | targets, return_inverse=True)
    sources, chance = keys >> 32, np.ones(len(keys))
    for _ in range(ROUNDS):
        probabilities = chance[kinds]
        counts = np.bincount(kinds, probabilities / np.bincount(places, probabilities)[places])
        chance = counts / np.bincount(sources, counts)[sources]
    order = np.lexsort((-chance, sources))
    ranks = np.arange(len(keys)) - np.searchsorted(sources, sources)
    table, kept = np.zeros((source_words, KEPT), "<i4"), ranks < KEPT
    table[sources[kept], ranks[kept]] = keys[order][kept] & 0xFFFFFFFF
    return table
