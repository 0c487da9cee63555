"""Vocabularies, lines and BLEU."""

import gzip
import os
import pickle
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sacrebleu import corpus_bleu

from hpcnn.data.encoding import to_json
from hpcnn.data.text import files, lines
from hpcnn.data.text.encoding import fit_vocabulary
from hpcnn.inference.translation.bleu import bleu, tokenizer_for
from hpcnn.inference.translation.translator import _word_around
from tests.support import corpus_from

PLAIN = ["the first file", "a café of 102 seats", "two more lines"]
SPELT = [
    "\uff08好\uff09\uff0c是\uff01",
    "10² cm³ ¾ … \N{LATIN SMALL LIGATURE FI}n",
    "کتاب\u200cخوب",
    "Oui\u202f! 5\xa0km, 東\u3000京 \xa0x",
    "cre\u0300me",
]


def encoding_of(sources, targets, tokens="subwords"):
    for name, own in ("source", sources), ("target", targets):
        Path(name).write_text("".join(f"{own[n % len(own)]}\n" for n in range(30)))
    return corpus_from(["source", "target"], tokens=tokens, valid_fraction=0).encoding


@pytest.mark.parametrize("tokens", ["subwords", "words"])
@pytest.mark.parametrize("line", SPELT)
def test_a_target_is_given_back_as_it_was_spelt(tokens, line):
    target = pickle.loads(pickle.dumps(encoding_of(PLAIN, [line, *PLAIN], tokens).target))
    assert set(target.split(line)) <= set(target.words)
    assert target.join(target.split(line)) == line


def test_a_spelling_outside_the_sample_of_lines_is_kept(monkeypatch):
    monkeypatch.setattr(files, "FITTED_LINES", 10)
    target = encoding_of(PLAIN, ["one", "5 m²", "two"]).target
    assert "²" in target.words


@pytest.mark.parametrize("tokens", ["subwords", "words"])
def test_only_the_targets_decide_whether_spelling_is_kept(tokens):
    assert "verbatim" not in to_json(encoding_of(SPELT, PLAIN, tokens))


def test_a_source_keeps_what_it_knows_apart_and_normalises_the_rest():
    source = encoding_of([*PLAIN, "10²"], SPELT).source
    assert source.split("10²") != source.split("102")
    odd = "the\xa0\N{LATIN SMALL LIGATURE FI}rst cafe\u0301 \uff11\uff10²"
    assert source.split(odd) == source.split("the first café 10²")
    assert source.join(source.split("x³ ی\u200cر")) == "x³ ی\u200cر"


@pytest.mark.parametrize("name", ["text", "text.gz"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_files_are_read_in_their_own_encoding(name, encoding, monkeypatch):
    monkeypatch.setattr(lines, "CHUNK", 5)
    wanted = ["plain words first", "", "Grüße für 5\xa0€"]
    data = "\r\n".join(wanted).encode(encoding)
    Path(name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    assert list(lines.lines_of(Path(name))) == wanted


def test_a_pipe_gives_whole_lines_as_they_come():
    reading, writing = os.pipe()
    chunks = lines.chunks_of(Path(f"/dev/fd/{reading}"))
    os.write(writing, b"one\nf\xc3")
    assert next(chunks) == ["one"]
    os.write(writing, b"\xbcnf\n")
    assert next(chunks) == ["fünf"]
    os.write(writing, b"f\xfcnf\n")
    assert next(chunks) == ["fünf"]
    os.close(reading)
    os.close(writing)


@given(st.text("abé ", min_size=1, max_size=3).filter(str.strip), st.text("abé ", max_size=12))
def test_a_copied_piece_takes_the_letters_around_it(piece, text):
    match = re.search(f"[ab]*{piece}[ab]*", text)
    assert _word_around(piece, text) == (match[0].strip() if match else "")


@pytest.mark.parametrize(
    ("reference", "near", "tokenizer"),
    [
        ("我今天用 Python 写了一个程序。", "我昨天用 Python 写了一个程序。", "zh"),
        ("私は毎朝コーヒーを飲みます。", "私は毎晩コーヒーを飲みます。", "char"),
        ("ฉันชอบกินข้าวผัด", "เขาชอบกินข้าวผัด", "char"),
        ("We flew to 北京 in May, by night.", "We flew to 北京 in May, by day.", "13a"),
        ("나는 오늘 아침에 학교에 걸어서 갔다", "그는 오늘 아침에 학교에 걸어서 갔다", "13a"),
    ],
)
def test_bleu_suits_the_script(reference, near, tokenizer):
    assert tokenizer_for([reference]) == tokenizer
    assert bleu([reference], [reference]) == pytest.approx(100)
    wanted = corpus_bleu([near], [[reference]], lowercase=True, tokenize=tokenizer).score
    assert 50 < bleu([near], [reference]) == pytest.approx(wanted)


def test_short_chinese_sentences_can_score_in_full():
    assert bleu(["你好", "谢谢"], ["你好", "谢谢"]) == pytest.approx(100)


@pytest.mark.parametrize("tokens", ["words", "subwords"])
def test_too_large_a_vocabulary_is_refused(tokens):
    with pytest.raises(ValueError, match="at most 500,000"):
        fit_vocabulary(["one two"], tokens, 500_001)
