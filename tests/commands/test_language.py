import gzip
import json
import math
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import hpcnn
from hpcnn.data.text import lines
from hpcnn.data.text.windows import Windows, window_schedule
from hpcnn.errors import UserError
from tests.support import corpus_from, counting, refusal, succeed, train

SMALL = ["--model", "gpt", "--context", 32, "--hidden", 32, "--layers", 2, "--batch-size", 256]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gpt")
    (folder / "train.txt").write_text(counting(600))
    (folder / "valid.txt").write_text(counting(50, seed=1))
    data = ["--data", folder / "train.txt", "--valid", folder / "valid.txt", "--cache-dir", folder]
    train(*data, *SMALL, "--epochs", 4, out=folder / "run", ranks=2)
    return folder / "run"


def test_it_learns_and_evaluate_repeats_validation(run):
    summary = json.loads((run / "summary.json").read_text())
    assert summary["valid"]["perplexity"] == pytest.approx(math.exp(summary["valid"]["loss"]))
    assert summary["valid"]["loss"] < 0.3 and summary["tokens_per_s"] > summary["samples_per_s"]
    found = json.loads(succeed("evaluate", f"{run},{run}", run.parent / "valid.txt", ranks=3))
    assert found == pytest.approx({**summary["valid"], "tokens": len(counting(50, 1)) - 1}, 1e-4)


def test_generate_goes_on_with_the_prompt_beyond_the_context(run):
    text = succeed("generate", run, "--prompt", "two thr", "--temperature", 0, ranks=2)
    assert text.startswith("two three four five six") and len(text) == 7 + 200 + 1
    assert set(text.split()[:-1]) <= set(counting(50).split())
    model = pickle.loads(pickle.dumps(hpcnn.load(run)))
    assert f"two thr{model.generate('two thr', temperature=0)}\n" == text
    draws = [model.generate("☃", seed=seed, temperature=1) for seed in (0, 0, 1)]
    assert draws[0] == draws[1] != draws[2]
    assert "use hpcnn generate" in refusal("predict", run, run.parent / "valid.txt")


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_the_cache_changes_no_logit(run, precision):
    model = hpcnn.load(run, precision)
    tokens, runs = np.int64([model.encoding.encode(counting(9)[:32])]), model.passes()
    wanted, past = model.logits(runs, tokens).copy(), model._empty_past()
    found = [model.logits(runs, part, past).copy() for part in np.split(tokens, [9, 10, 11, 14], 1)]
    assert_allclose(np.concatenate(found), wanted, atol=1e-4)


def test_a_resume_is_exact():
    Path("t.txt").write_text(counting(100))
    flags = ["--data", "t.txt", *SMALL, "--schedule", "constant", "--warmup", 2, "--dropout", 0.1]
    whole = train(*flags, "--epochs", 2, out="whole")
    train(*flags, "--steps", 5)
    assert train("--epochs", 2)["valid"] == whole["valid"]


def test_fine_tuning_may_take_another_context(run):
    Path("t.txt").write_text("three four five six\n")
    summary = train("--init", run, "--data", "t.txt", "--context", 8, "--steps", 1)
    assert hpcnn.load("run").encoding.context == 8 and summary["train_loss"] < 1


AWKWARD = "def f():\n\tif  x:\n        return 'é☃𝄞'  \n\n" + "long " * 9000 + "\n" + counting(200)


@pytest.mark.parametrize("tokens", ["characters", "subwords"])
def test_tokens_give_back_the_text_however_it_was_saved(tokens, monkeypatch):
    monkeypatch.setattr(lines, "PASSAGE", 999)
    Path("plain.txt").write_text(AWKWARD)
    Path("windows.txt").write_bytes(AWKWARD.replace("\n", "\r\n").encode("utf-16"))
    Path("packed.gz").write_bytes(gzip.compress(AWKWARD.encode("utf-8-sig")))
    for name in "plain.txt", "windows.txt", "packed.gz":
        corpus = corpus_from(name, context=8, tokens=tokens, valid_fraction=0.01)
        decode, edge = corpus.encoding.decode, len(AWKWARD) - round(len(AWKWARD) / 100)
        assert decode(corpus.train.tokens.tolist()) == AWKWARD[:edge]
        assert decode(corpus.valid.tokens.tolist()) == AWKWARD[edge:]
    new = decode(corpus.encoding.encode("one 水").tolist())
    assert new == ("one 水" if tokens == "subwords" else "one ")


@pytest.mark.parametrize(
    "content, options, message",
    [
        (b"", {}, "no text to train on"),
        (b" \n" * 99, {"tokens": "subwords"}, "no text to train on"),
        (b"too short", {}, "give a smaller --context"),
        (b"PK\3\4\24\0\0\0" * 99, {}, "not plain text"),
        (b"a b " * 99, {"tokens": "words"}, "--tokens characters, or subwords"),
        (b"a b " * 99, {"folds": 2}, "--folds is not for text"),
    ],
)
def test_what_is_no_text_to_learn_from_is_refused(content, options, message):
    Path("t.txt").write_bytes(content)
    with pytest.raises(UserError, match=message):
        corpus_from("t.txt", context=16, **options)


@given(st.integers(0, 300), st.integers(1, 20), st.integers(1, 90), st.integers(0, 3))
def test_an_epochs_windows_are_whole_and_never_overlap(spare, context, batch, epoch):
    text = Windows(np.arange(context + 1 + spare, dtype=np.int32), context)
    schedule = replace(window_schedule(text, batch, 0), total_steps=10**6)
    steps = range(epoch * schedule.steps_per_epoch, (epoch + 1) * schedule.steps_per_epoch)
    rows = text.take(
        np.concatenate([schedule.indices(s, range(schedule.batch_size(s))) for s in steps])
    )
    assert_array_equal(rows.y, rows.x + 1)
    assert rows.weights.all() and len(np.unique(rows.x)) == rows.x.size > len(text) - 2 * context
