"""Ensembles, distillation, cascades and mixtures of experts."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import hpcnn
from hpcnn.data.corruption import corrupted
from hpcnn.errors import UserError
from hpcnn.inference.cascade import for_accuracy, for_recall
from tests.support import (
    blobs,
    corpus_from,
    customers,
    everything,
    history,
    normal,
    python,
    refusal,
    save_blobs,
    succeed,
    table,
    train,
)


def saved(name, x, y, kind=hpcnn.Classifier, **options):
    kind(**{"hidden": [8], "epochs": 3, **options}).fit(x, y).save(name)
    return hpcnn.load(name)


def shares(output):
    return np.array(
        [[float(v) for k, v in row.items() if k.startswith("p_")] for row in table(output)]
    )


def test_members_train_on_groups_of_ranks_as_they_would_alone():
    flags = ["--data", save_blobs(), "--valid", "blobs.npz", "--hidden", 8, "--epochs", 2]
    summary = train(*flags, "--members", 2, ranks=3)
    train(*flags, "--seed", 1, out="alone")
    x, y = blobs(300)
    first, second = (hpcnn.load(f"run/member-{n}").predict_proba(x) for n in (1, 2))
    assert_allclose(second, hpcnn.load("alone").predict_proba(x), atol=1e-5)
    assert summary["valid"]["loss"] == pytest.approx(
        -np.log((first + second)[range(300), y] / 2).mean(), abs=1e-5
    )
    assert [(line["member"], line["epoch"]) for line in history()] == [
        (1, 1),
        (1, 2),
        (2, 1),
        (2, 2),
    ]
    Path("run/model.safetensors").rename("whole")
    assert_allclose(
        shares(succeed("predict", "whole", "blobs.npz", ranks=3)), (first + second) / 2, atol=1e-5
    )
    assert "holds another model" in refusal("train", *flags, "--members", 2, "--out", "alone")


def test_a_stopped_ensemble_resumes():
    flags = ["--data", save_blobs(), "--hidden", 8, "--epochs", 3, "--members", 3]
    result = python("-m", "hpcnn.train", *flags, "--out", "run", "--time-limit", 0.001, ranks=2)
    assert (result.returncode, result.stderr) == (
        75,
        "hpcnn: stopped: the same command with --out run resumes\n",
    )
    assert train(*flags, ranks=2)["valid"] == pytest.approx(
        train(*flags, out="whole")["valid"], abs=1e-6
    )


def test_members_that_were_encoded_apart():
    frame = customers()
    loyal, spent = frame.pop("loyal"), frame.pop("spent")
    models = [
        saved(f"m{seed}", frame, loyal, seed=seed, model=m)
        for seed, m in enumerate(["mlp", "deepfm", "moe"])
    ]
    assert_allclose(
        hpcnn.load("m0,m1,m2").predict_proba(frame),
        np.mean([m.predict_proba(frame) for m in models], 0),
        atol=1e-6,
    )
    votes = np.sum([model.predict(frame) == "yes" for model in models], axis=0)
    assert {1, 2} & set(votes)
    assert_array_equal(hpcnn.load("m0,m1,m2", combine="vote").predict(frame) == "yes", votes >= 2)
    values = [
        saved(f"r{seed}", frame, spent, hpcnn.Regressor, seed=seed).predict(frame)
        for seed in (0, 1)
    ]
    assert_allclose(hpcnn.load(["r0", "r1"]).predict(frame), np.mean(values, axis=0), atol=1e-3)
    saved("fewer", frame.drop(columns="age"), loyal)
    saved("other", frame, loyal.replace("yes", "maybe"))
    for names, cause in [
        ("m0,r0", "r0 predicts the values"),
        ("m0,fewer", "fewer takes the columns city"),
        ("m0,other", "classes maybe, no"),
    ]:
        with pytest.raises(UserError, match=cause):
            hpcnn.load(names)


def test_a_student_follows_its_teacher_and_not_the_labels():
    x, y = blobs(600)
    teachers = [saved(f"t{seed}", x, (y + 1) % 3, epochs=20, seed=seed) for seed in (0, 1)]
    np.savez("more.npz", x=x[:100])
    flags = [
        "--data",
        save_blobs(),
        "--unlabelled",
        "more.npz",
        "--hidden",
        8,
        "--steps",
        45,
        "--lr",
        0.03,
    ]
    succeed("distill", "t0,t1", *flags, "--out", "run", ranks=3)
    assert json.loads(Path("run/summary.json").read_text())["train_rows"] == 2 * (270 + 100)
    assert np.mean(hpcnn.load("run").predict(x) == teachers[0].predict(x)) > 0.95
    np.savez("two.npz", x=x, y=y % 2)
    assert "the student predicts the classes 0, 1," in refusal(
        "distill", "t0", "--data", "two.npz", ranks=2
    )


def test_a_regression_student_on_a_table():
    frame = customers()
    frame.to_csv("data.csv", index=False)
    train(
        "--data",
        "data.csv",
        "--target",
        "spent",
        "--ignore",
        "loyal",
        "--epochs",
        9,
        "--seed",
        5,
        out="teacher",
    )
    succeed(
        "distill", "teacher", "--data", "data.csv", "--hidden", 16, "--epochs", 9, "--out", "run"
    )
    student, teacher = (
        hpcnn.load(name).predict(frame.drop(columns="loyal")) for name in ("run", "teacher")
    )
    assert np.std(student - teacher) < 0.2 * np.std(teacher)


def test_corruption_moves_whole_columns():
    customers(4000).to_csv("data.csv", index=False)
    corpus = corpus_from("data.csv", target="loyal")
    rows, names = everything(corpus.train), np.array(corpus.features.origins[0])
    changed = corrupted(corpus.features, rows, 0.3, 1).x != rows.x
    income = changed[:, names == "income"]
    assert income.shape[1] == 2 and income.any(axis=1).mean() == pytest.approx(0.3, abs=0.03)
    assert (income[:, 0] == income[:, 1]).mean() > 0.99


def test_a_cascade_gives_each_row_one_models_answer():
    x, y = normal(900, 6), np.arange(900) % 3
    x[:, 0] += y
    np.savez("data.npz", x=x, y=y)
    cheap, costly = saved("cheap", x, y, epochs=2, seed=1), saved("costly", x, y, epochs=20)
    summary = json.loads(
        succeed(
            "cascade",
            "cheap",
            "costly",
            "--data",
            "data.npz",
            "--accuracy-loss",
            0.02,
            "--out",
            "both",
            ranks=2,
        )
    )
    found = shares(succeed("predict", "both", "data.npz", ranks=3))
    passed = np.abs(found - costly.predict_proba(x)).max(axis=1) < 1e-5
    assert_allclose(found[~passed], cheap.predict_proba(x)[~passed], atol=1e-5)
    assert 0 < passed.mean() == pytest.approx(summary["passed_on"]) and passed.mean() < 1
    assert (
        np.mean(found.argmax(axis=1) == y)
        == summary["accuracy"]
        >= summary["costly_accuracy"] - 0.02
    )
    summary = json.loads(
        succeed(
            "cascade",
            "cheap",
            "costly",
            "--data",
            "data.npz",
            "--valid-fraction",
            0.5,
            "--recall",
            0.9,
            "--positive",
            2,
            "--out",
            "both",
        )
    )
    assert summary["rows"] == 450 and 0.9 <= summary["recall"] < 0.92
    assert (costly.predict(x)[hpcnn.load("both").predict(x) == 2] == 2).all()
    Path("both/model.safetensors").write_bytes(Path("cheap").read_bytes())
    assert "holds a trained model" in refusal(
        "cascade", "cheap", "costly", "--data", "data.npz", "--out", "both"
    )


def test_a_tuned_recall_holds_on_unseen_rows_on_average():
    random, recalls = np.random.default_rng(0), []
    for _ in range(300):
        seen, unseen = random.normal(size=(2, 199, 2))
        rule = for_recall(seen, np.ones(199), 1, 0.95)
        recalls.append(np.mean(rule.doubt(unseen) >= rule.threshold))
    assert np.mean(recalls) == pytest.approx(0.95, abs=0.004)


@given(st.integers(0, 99), st.floats(0, 0.3))
def test_a_tuned_cascade_loses_no_more_than_was_asked(seed, loss):
    logits, y, right = normal(80, 3, seed=seed), np.arange(80) % 3, normal(80, seed=seed) > -0.5
    rule = for_accuracy(logits, y, right, loss)
    assert (
        np.where(rule.doubt(logits) >= rule.threshold, right, logits.argmax(1) == y).sum()
        >= right.sum() - loss * 80
    )


@pytest.mark.parametrize("active", [1, 4])
def test_experts_share_the_rows_and_export(active):
    flags = [
        "--model",
        "moe",
        "--experts",
        4,
        "--active-experts",
        active,
        "--hidden",
        "16,8",
        "--lr",
        0.01,
        "--epochs",
        20,
    ]
    summary = train("--data", save_blobs(rows=1500), *flags, ranks=2)
    assert sum(summary["expert_shares"]) == pytest.approx(1) and summary["valid"]["accuracy"] > 0.95
    succeed("export", "run", "model.onnx")
    x = blobs(50)[0]
    assert_allclose(
        onnxruntime.InferenceSession("model.onnx").run(None, {"x": x})[1],
        hpcnn.load("run").predict_proba(x),
        atol=1e-5,
    )


@pytest.mark.parametrize("labels", [("0.0", "1.0"), ("-1", "+1")])
def test_a_student_reads_its_teachers_file_in_the_same_way(labels):
    Path("t.csv").write_text("a,y\n" + "".join(f"{n},{labels[n % 2]}\n" for n in range(60)))
    train("--data", "t.csv", "--target", "y", "--steps", 1)
    succeed("distill", "run", "--data", "t.csv", "--steps", 1, "--out", "student")
    assert hpcnn.load("student").classes == hpcnn.load("run").classes
