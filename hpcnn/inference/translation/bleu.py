"""BLEU, by sacrebleu, with a tokenizer that suits the script of the references."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from itertools import chain

from hpcnn.data.text.spelling import require

# The scripts that put no spaces between words, as the names of their characters begin.
HAN = ("CJK UNIFIED", "CJK COMPATIBILITY")
OTHER_UNSPACED = (
    *("HIRAGANA", "KATAKANA", "HALFWIDTH KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN"),
    *("TAI ", "NEW TAI", "JAVANESE", "BALINESE", "YI "),
)


def tokenizer_for(references: Sequence[str]) -> str:
    """sacrebleu's name for it. A few foreign names in a text do not decide."""
    counts = Counter(chain.from_iterable(references))
    han, others = (
        sum(n for letter, n in counts.items() if unicodedata.name(letter, "").startswith(scripts))
        for scripts in (HAN, OTHER_UNSPACED)
    )
    if han + others < sum(len(line.split()) for line in references) / 2:
        return "13a"
    return "zh" if han > 10 * others else "char"


def bleu(translations: Sequence[str], references: Sequence[str]) -> float:
    """Lower-cased."""
    require("sacrebleu")
    from sacrebleu.metrics.bleu import BLEU

    name = tokenizer_for(references)
    # Whole Chinese sentences may be shorter than the four tokens that BLEU otherwise needs.
    metric = BLEU(lowercase=True, force=True, tokenize=name, effective_order=name != "13a")
    return float(metric.corpus_score(translations, [references]).score)
