"""The default model of tables: its gradient, its other forms, and its chances."""

import math

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.special import expit, logit
from sklearn.metrics import log_loss
from torch.nn import functional as F

import hpcnn
from hpcnn.config import ExportConfig
from hpcnn.data.encoding import Encoding
from hpcnn.data.rows import Rows
from hpcnn.data.table.columns import Category, Number, TableFeatures
from hpcnn.inference.temperature import best_temperature, losses_by_temperature
from hpcnn.interop.onnx_model import export
from tests.inference.surrogates import frame_of, numbers_of, runs
from tests.inference.test_c_export import assert_agrees as assert_c_agrees
from tests.inference.test_c_export import library_of
from tests.ops.test_against_torch import (
    TARGETS,
    assert_agrees,
    double,
    labelled,
    linear,
    mean_loss,
    step_of,
)
from tests.support import customers, normal


def mixed_columns(target, count):
    """Three numbers, of which one has two ramps; a one-hot column; and an embedded one."""
    numbers = [Number(n, 0, 0, 1, 0, 1, [0, 1, 2] * (n == "a"), False) for n in "abc"]
    categories = [Category(name, list("xyz"), False, name == "e") for name in "de"]
    encoding = Encoding(TableFeatures([], numbers, categories, []), TARGETS[target])
    random = np.random.default_rng(0)
    x = np.c_[normal(count, 3), 2 * random.random(count), random.integers(1, 4, count)]
    ids = random.integers(4, size=(count, 1), dtype=np.int32)
    return encoding, labelled(encoding.target, np.float32(x), ids)


def branch(w, number, rows):
    x = double(rows.x)
    numbers, ramps = x[:, :3], (x[:, 3:4] - torch.arange(2)).clip(0, 1) - 0.5
    categories = [double(rows.x[:, 4:] == [1, 2, 3]), w["embedding"][rows.ids[:, 0].tolist()]]
    views = [torch.cat([numbers, ramps, *categories], 1)]
    if number % 2 == 0:
        f, phase, mix = (
            w[f"waves{number}.{part}"].reshape(3, -1, 16)
            for part in ("frequencies", "phases", "mixes")
        )
        waves = torch.sin(math.tau * (numbers[..., None] * f[:, 0] + phase[:, 0]))
        embedded = torch.cat([torch.einsum("rnk,nmk->rnm", waves, mix), numbers[..., None]], 2)
        views = [embedded.flatten(1), torch.cat(categories, 1)]
    h = sum(
        linear(w, f"stem{number}.{n}", view * (1 + 12 * w[f"gain{number}.{n}"]))
        for n, view in enumerate(views, 1)
    )
    for name in (f"{number}.1", f"{number}.2"):
        product = F.silu(linear(w, f"gate{name}", h)) * linear(w, f"hidden{name}", h)
        h = linear(w, f"linear{name}", h) if name.endswith("2") else h
        h = h + 16 * torch.tanh(product / 16)
    return linear(w, f"output{number}", h)


@pytest.mark.parametrize("target, count", [("three classes", 21), ("three values", 35)])
def test_each_branch_learns_from_its_own_loss(path, target, count):
    encoding, rows = mixed_columns(target, count)
    rows = Rows(rows.x, rows.y, np.ones(count, np.float32), rows.ids)
    options = {"hidden": (9, 5), "activation": "silu", "branches": 3}
    step = step_of(encoding, rows, model="tabular", **options)

    def reference(w):
        answers = [branch(w, number, rows) for number in (1, 2, 3)]
        together = mean_loss(sum(answers) / 3, rows)
        return together, sum(mean_loss(each, rows) for each in answers) / 3 - together

    assert_agrees(step, reference)


def test_it_is_the_default_unless_the_options_speak_of_a_plain_network():
    frame = customers(100)

    def model(**options):
        fitted = hpcnn.Classifier(steps=1, **options).fit(frame[["income", "city"]], frame.loyal)
        return fitted.summary_["model"]["model"]

    assert model() == model(dropout=0.3) == model(branches=1) == "tabular"
    assert model(hidden=8) == model(optimizer="adam") == model(strategy="gossip") == "mlp"
    with pytest.raises(ValueError, match="--branches does not apply to --model mlp"):
        model(hidden=8, branches=2)
    with pytest.raises(ValueError, match="--longest-side is for --optimizer soap"):
        model(optimizer="adam", longest_side=8)


def test_its_jacobian_its_c_and_its_onnx_agree_with_it():
    x, y = runs(600)
    frame = frame_of(x).drop(index=range(5, 600, 17))
    fitted = hpcnn.Regressor(steps=40, threads=1).fit(frame, y[frame.index, 0])
    fitted.save("m.safetensors")
    new = frame[:50]
    answers, jacobian = fitted.predict(new), fitted.jacobian(new)
    above, below = (fitted.predict(new.assign(tilt=new.tilt + step)) for step in (1e-3, -1e-3))
    slopes = (above - below) / 2e-3
    assert np.median(np.abs(jacobian[:, 0, 2] - slopes)) < 0.01 * slopes.std()
    assert_c_agrees(library_of(), answers, jacobian, numbers_of(new))
    export(ExportConfig("m.safetensors", "m.onnx"))
    feed = dict(zip(new, np.ascontiguousarray(numbers_of(new).T), strict=True))
    (found,) = onnxruntime.InferenceSession("m.onnx").run(None, feed)
    assert_allclose(found[:, 0], answers, atol=1e-4 * answers.std())


def test_the_saved_model_has_the_temperature_that_validation_found():
    """It trains on clean labels, so it is far too sure of noisy ones."""
    x = pd.DataFrame(normal(3000, 3), columns=list("abc"))
    noisy = np.random.default_rng(0).random(3000) < expit(3 * x.a)
    fitted = hpcnn.Classifier(branches=1, epochs=1, batch_size=25, lr=0.003, threads=1)
    fitted.fit(x[:1000], x.a[:1000] > 0, valid=(x[1000:2000], noisy[1000:2000]))
    valid, test = slice(1000, 2000), slice(2000, None)
    loss = log_loss(noisy[valid], fitted.predict_proba(x[valid]))
    assert loss == pytest.approx(fitted.summary_["valid"]["loss"], 1e-4)
    logits = logit(np.float64(fitted.predict_proba(x[test])[:, 1]))
    losses = [log_loss(noisy[test], expit(logits * gain)) for gain in (0.5, 1, 2)]
    assert np.argmin(losses) == 1


def test_under_class_weights_the_epoch_is_chosen_by_its_auc():
    x = pd.DataFrame(normal(600, 3), columns=list("abc"))
    rare = np.random.default_rng(0).random(600) < expit(2 * x.a - 3)
    options = {"branches": 1, "hidden": 8, "epochs": 30, "valid_fraction": 0.3}
    fitted = hpcnn.Classifier(model="tabular", class_weight="balanced", **options).fit(x, rare)
    assert fitted.summary_["valid"]["auc"] == max(one["valid"]["auc"] for one in fitted.history_)


@pytest.mark.parametrize("sharpness", [0.6, 1, 3])
def test_the_temperature_undoes_too_much_or_too_little_confidence(sharpness):
    logits = 2 * normal(4000, 3)
    labels = np.int32((logits + np.random.default_rng(0).gumbel(size=(4000, 3))).argmax(1))
    found, _ = best_temperature(losses_by_temperature(logits * np.float32(sharpness), labels))
    assert found == pytest.approx(sharpness, rel=0.1)


def test_a_few_right_answers_do_not_sharpen_the_chances():
    logits = np.float32([[0, 3]] * 10)
    assert best_temperature(losses_by_temperature(logits, np.ones(10, np.int32)))[0] == 1
