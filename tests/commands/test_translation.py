import gzip
import json
import os
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest

import hpcnn
from hpcnn.data.text.lines import lines_of
from hpcnn.errors import UserError
from tests.support import NUMBERS, corpus_from, python, refusal, save_text, succeed, train

SMALL = [
    "--model",
    "seq2seq",
    "--hidden",
    64,
    "--embedding",
    32,
    "--batch-size",
    100,
    "--lr",
    0.01,
    "--dropout",
    0,
]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("text")):
        data = [
            "--data",
            *save_text(),
            "--valid",
            *save_text("valid", 30, seed=1),
            "--cache-dir",
            ".",
        ]
        train(*SMALL, *data, "--strategy", "allreduce", ranks=2)
        return Path("run").absolute()


def test_it_learns_and_evaluate_repeats_validation(run):
    valid = json.loads((run / "summary.json").read_text())["valid"]
    assert valid["bleu"] > 95
    scores = json.loads(succeed("evaluate", run, *save_text("valid", 30, seed=1), ranks=3))
    assert scores == pytest.approx({**valid, "rows": 30}, abs=1e-4)


def test_empty_long_and_unknown_lines_keep_their_places(run):
    Path("in").write_text(f"one two.\n\nqqq jjj \N{PILE OF POO}\n{'one two ' * 2500}\nsix.")
    result = python("-m", "hpcnn.predict", run, "in", "--precision", "int8", ranks=3)
    lines = result.stdout.split("\n")
    assert (result.returncode, len(lines), lines[:2], lines[4]) == (
        0,
        6,
        ["eins zwei.", ""],
        "sechs.",
    )
    assert "\N{PILE OF POO}" in lines[2] and not {"<", "\N{DOUBLE QUESTION MARK}"} & set(lines[2])
    assert hpcnn.load(run).translate(["two oné."])[0].endswith(" oné")
    assert "line 4 is cut" in result.stderr


def test_standard_input_is_answered_line_by_line(run):
    command = [sys.executable, "-m", "hpcnn.predict", run]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=os.environ
    ) as process:
        for line, wanted in [("two six.", "zwei sechs.\n"), ("five.", "fünf.\n")]:
            print(line, file=process.stdin, flush=True)
            assert process.stdout.readline() == wanted


@pytest.mark.parametrize("precision", ["fp32", "int8"])
@pytest.mark.parametrize("full", [False, True])
def test_a_translation_does_not_depend_on_its_batch_mates(run, precision, full):
    random = np.random.default_rng(0)
    lines = [" ".join(random.choice(list(NUMBERS), n)) for n in (3, 60, 9, 14, 30)]
    for model in (hpcnn.load(run, precision), hpcnn.load([run, run], precision)):
        alone = [model.translate([line], full_vocabulary=full)[0] for line in lines]
        assert model.translate(lines, full_vocabulary=full) == alone


def test_words_gru_depth_and_ensembles(run):
    data = ["--data", *save_text(), "--tokens", "words", "--cell", "gru", "--hidden", "32,32"]
    train(*SMALL, *data, "--epochs", 20)
    assert (
        succeed("predict", "run,run", "--beam", 2, "text.en").splitlines()[:9]
        == list(lines_of(Path("text.de")))[:9]
    )
    assert "other vocabularies" in refusal("predict", f"{run},run", "text.en")
    assert "not of text" in refusal("export", "run", "model.onnx")


def test_alignments_find_the_translations():
    encoding = corpus_from(save_text(), tokens="words").encoding
    for word, wanted in NUMBERS.items():
        assert (
            encoding.shortlists[encoding.source.numbers([word])[0], 0]
            == encoding.target.numbers([wanted])[0]
        )


def test_lines_stay_in_step():
    source, target = map(Path, save_text(pairs=100))
    lines = source.read_text().splitlines()
    clean = corpus_from([source, target], tokens="words", valid_fraction=0)
    for number, odd in enumerate(["\r", "\0", "\u2028", "\x85", "\t"]):
        lines[number] = f"{odd} {lines[number]}"
    Path("odd.gz").write_bytes(gzip.compress(("\ufeff" + "\r\n".join(lines) + "\r\n\r\n").encode()))
    found = corpus_from(["odd.gz", target], tokens="words", valid_fraction=0)
    assert (
        len(found.train) == 100
        and found.train.source.words.tolist() == clean.train.source.words.tolist()
    )
    Path("mac").write_bytes(b"a\r\rb\r")
    assert list(lines_of(Path("mac"))) == ["a", "", "b"]
    source.write_text("a\n" * 99)
    with pytest.raises(UserError, match=r"has 99 lines, but text\.de has 100"):
        corpus_from([source, target], tokens="words")
    source.write_bytes("ä\n".encode() * 99 + b"\xfc\n")
    assert list(lines_of(source)) == ["ä"] * 99 + ["ü"]


def test_translations_and_copied_words_keep_their_spelling():
    source, target = save_text()
    spelt = Path(target).read_text().replace("zwei", "x²").replace(".", "\xa0\uff01")
    Path(target).write_text(spelt)
    train(*SMALL, "--data", source, target)
    plain, copied = hpcnn.load("run").translate(["two six.", "one ¾."])
    assert (plain, copied[-2:]) == ("x² sechs\xa0\uff01", " ¾")
