"""What the first release saved still opens, answers as it did, and resumes."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import hpcnn
from hpcnn.config import PredictConfig
from hpcnn.tasks.files import predict_files
from tests.stored.cases import CASES, OWN_OPTIONS, own_forward
from tests.support import history, in_turn, succeed

STORED = Path(__file__).parent / "version-1"
ANSWERS = json.loads((STORED / "runs/answers.json").read_text())
# Their results depend on the timing of ranks, or on the processor's rounding in 8 bits.
LOOSE = ("server", "int8")


@pytest.fixture(autouse=True)
def copies(private_folders):
    shutil.copytree(STORED / "runs", ".", dirs_exist_ok=True)


def last_loss(run):
    return json.loads(Path(run, "summary.json").read_text())["train_loss"]


@pytest.mark.parametrize("name", [*CASES, "cascade"])
def test_a_model_gives_its_answers(name, world):
    questions = CASES[name].questions if name in CASES else "data/blobs.npz"
    predict_files(PredictConfig(name, (questions,), out="answers.csv"), world)
    found, expected = Path("answers.csv").read_text().splitlines(), ANSWERS[name]["predictions"]
    if name.startswith("seq2seq"):
        assert found == expected
        return
    found, expected = (pd.read_csv(io.StringIO("\n".join(t[:13]))) for t in (found, expected))
    pd.testing.assert_frame_equal(found, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("ranks", sorted({case.ranks for case in CASES.values()}))
@pytest.mark.parametrize("repeats_flags", [False, True])
def test_a_run_goes_on_as_the_release_did(ranks, repeats_flags):
    cases = {n: c for n, c in CASES.items() if c.ranks == ranks and c.command == "train"}
    commands = [
        f"{case.data} {case.flags * repeats_flags} --steps {2 * case.steps} --out {name}".split()
        for name, case in cases.items()
    ]
    if repeats_flags:  # as if they had been stopped, before they saved a model
        for model in Path().glob("*-first-epoch/model.safetensors"):
            model.unlink()
    output = in_turn(*commands, ranks=ranks)
    assert output.count("resuming at step") == len(cases)
    for name in cases:
        expected = ANSWERS[name]["loss_when_resumed"]
        assert last_loss(name) == pytest.approx(expected, rel=0.05 if name in LOOSE else 1e-3), name


def test_a_student_goes_on():
    case = CASES["student"]
    succeed(*f"{case.command} {case.data} --steps {2 * case.steps} --out student".split())
    assert last_loss("student") == pytest.approx(ANSWERS["student"]["loss_when_resumed"], rel=1e-3)


def test_a_new_student_learns_the_classes_of_an_old_teacher():
    succeed(
        "distill", "table-merged-labels", "--data", "data/table.csv", "--steps", 1, "--out", "s"
    )
    assert hpcnn.load("s").classes == hpcnn.load("table-merged-labels").classes


def test_a_users_own_forward_function():
    (x, y), expected = np.load("data/blobs.npz").values(), ANSWERS["own-forward"]
    model = hpcnn.load("own-forward", forward=own_forward)
    assert_allclose(model.predict_proba(x[:12]), expected["probabilities"], atol=1e-5)
    hpcnn.Classifier(forward=own_forward, steps=40, **OWN_OPTIONS).fit(x, y)
    assert last_loss("own-forward") == pytest.approx(expected["loss_when_resumed"], rel=1e-3)


def test_compressed_gossip_with_embeddings():
    shutil.copytree(STORED / "checkpoint-30", "old/checkpoint-30")
    expected = json.loads((STORED / "expected.json").read_text())
    model = hpcnn.load("old/checkpoint-30/model.safetensors")
    assert_allclose(model.predict_proba(expected["rows"]), expected["shares"], atol=1e-5)
    flags = ["--data", STORED / "data.csv", *expected["flags"], "--out", "old", "--steps", 45]
    assert "resuming at step 30" in succeed("train", *flags, ranks=2)
    assert history("old")[-1]["train_loss"] == pytest.approx(expected["loss_at_45"], rel=0.01)
