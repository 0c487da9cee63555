"""The built-in models, losses and optimizers against PyTorch in float64.

The references share no code with hpcnn. They take its weights by name.
"""

from functools import partial

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch.nn import functional as F

from hpcnn import ops
from hpcnn.config import OptimizerConfig
from hpcnn.data.array_features import ArrayFeatures
from hpcnn.data.corpus import Corpus
from hpcnn.data.encoding import Encoding
from hpcnn.data.rows import Rows, StoredRows
from hpcnn.data.table.columns import Category, TableFeatures
from hpcnn.data.target import Classes, Values
from hpcnn.kernels import cpu
from hpcnn.optim.optimizer import optimizer_named
from hpcnn.tasks.task import task_of
from tests.ops.test_gradients import Step, table_gradient
from tests.support import network_for, normal, text_corpus

ACTIVATIONS = {
    "relu": F.relu,
    "leaky-relu": F.leaky_relu,
    "tanh": torch.tanh,
    "sigmoid": torch.sigmoid,
    "gelu": F.gelu,
    "silu": F.silu,
}
MEAN, SCALE = [4.0, 0.5, 30.0], [2.0, 0.7, 11.0]
TARGETS = {
    "two classes": Classes(["y"], [0, 1]),
    "three classes": Classes(["y"], [0, 1, 2]),
    "one value": Values(["a"], MEAN[:1], SCALE[:1]),
    "three values": Values(list("abc"), MEAN, SCALE),
}


def double(array):
    return torch.tensor(np.asarray(array), dtype=torch.float64)


def labelled(target, x, ids=None):
    count = len(x)
    if isinstance(target, Classes):
        y = np.arange(count, dtype=np.int32) % target.width
    else:
        y = 2 * normal(count, target.width, seed=1)
    return Rows(x, y, np.abs(normal(count, seed=2)), ids)


def arrays(target="three classes", shape=(5,), count=21):
    encoding = Encoding(ArrayFeatures(list(shape), [0], [1]), TARGETS[target])
    return encoding, labelled(encoding.target, normal(count, int(np.prod(shape))))


def columns(target="three classes"):
    """A one-hot column, and three embedded ones whose ids repeat."""
    categories = [Category(name, list("xyz"), False, name != "d") for name in "abcd"]
    encoding = Encoding(TableFeatures([], [], categories, []), TARGETS[target])
    codes = np.random.default_rng(0).integers(1, 4, (21, 4))
    ids = np.int32(codes[:, :3] + [0, 4, 8])
    return encoding, labelled(encoding.target, np.float32(codes[:, 3:]), ids)


def step_of(encoding, rows, **options):
    """Gains, shifts and embeddings leave their first values, which would hide mistakes."""
    corpus = Corpus(encoding, StoredRows(rows), None)
    step = Step(task_of(encoding)(network_for(encoding, dropout=0, **options), corpus), cpu, rows)
    for seed, p in enumerate(step.parameters):
        if p.name.endswith((".gain", ".shift", "embedding")):
            p.values += 0.3 * normal(*p.shape, seed=seed)
    return step


def weights_of(step):
    return {p.name: double(p.values).requires_grad_() for p in step.parameters}


def assert_agrees(step, reference, error=2e-5):
    """`reference` gives the mean loss, and perhaps a penalty that only the gradient has."""
    weights = weights_of(step)
    loss, *penalty = found if isinstance(found := reference(weights), tuple) else [found]
    sum(penalty, loss).backward()
    mean = step.loss() * step.size / step.task.terms(step.rows)
    assert mean == pytest.approx(loss.item(), rel=1e-5)
    step.gradient()
    for table in step.parameters.tables:
        table.gradient = table.view(table_gradient(step.parameters))
    for p in step.parameters:
        if weights[p.name].grad is None:
            assert p.name.endswith((".mean", ".variance")) and not p.gradient.any(), p.name
        else:
            wanted = weights[p.name].grad.numpy()
            allowed = error * np.abs(wanted).max() + 1e-8
            assert_allclose(p.gradient, wanted, rtol=0, atol=allowed, err_msg=p.name)


def linear(w, name, x):
    return x @ w[f"{name}.weight"] + w[f"{name}.bias"][0]


def stack(w, x, layers, activation=F.relu, prefix=""):
    for number in range(1, layers + 1):
        x = activation(linear(w, f"{prefix}hidden{number}", x))
    return linear(w, f"{prefix}output", x)


def inputs(w, rows, factors=None):
    if rows.ids is None:
        return double(rows.x)
    vectors = w["embedding"][torch.tensor(rows.ids).long()]
    return torch.cat([double(rows.x == [1, 2, 3]), vectors[..., :factors].flatten(1)], 1)


def mean_loss(outputs, rows):
    if rows.y.ndim == 1:
        each = F.cross_entropy(outputs, torch.tensor(rows.y).long(), reduction="none")
    else:
        each = F.mse_loss(outputs, double(rows.y), reduction="none").mean(1)
    return (each * double(rows.weights)).mean()


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("target", ["three classes", "three values"])
@pytest.mark.parametrize("data", [arrays, columns])
def test_mlp(data, target, activation):
    encoding, rows = data(target)
    step = step_of(encoding, rows, hidden=(19, 6), activation=activation)
    assert_agrees(
        step, lambda w: mean_loss(stack(w, inputs(w, rows), 2, ACTIVATIONS[activation]), rows)
    )


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("model", ["deepfm", "wide-deep"])
def test_factorised_models(model, target):
    encoding, rows = columns(target)

    def reference(w):
        found = w["embedding"][torch.tensor(rows.ids).long()]
        deep, shallow = stack(w, inputs(w, rows, 5), 2), found[..., 5:].sum(1)
        if model == "deepfm":
            vectors = found[..., :5]
            shallow = torch.cat([(vectors.sum(1) ** 2 - (vectors**2).sum(1)) / 2, shallow], 1)
        if target.startswith("three"):
            return mean_loss(deep + linear(w, "shallow", shallow), rows)
        return mean_loss(deep + F.pad(shallow.sum(1, True), (deep.shape[1] - 1, 0)), rows)

    assert_agrees(step_of(encoding, rows, model=model, hidden=(9, 6), embedding=5), reference)


@pytest.mark.parametrize("experts, chosen", [(4, 1), (4, 2), (4, 4), (25, 1)])
@pytest.mark.parametrize("data", [arrays, columns])
def test_moe_with_its_balancing_loss(data, experts, chosen):
    """With more experts than rows, some are idle."""
    encoding, rows = data()

    def reference(w):
        x = F.relu(linear(w, "shared", inputs(w, rows)))
        gate = F.softmax(linear(w, "gate", x) / 9**0.5, 1)
        picks = F.one_hot(gate.topk(chosen).indices, experts).sum(1).double()
        results = torch.stack([stack(w, x, 1, prefix=f"expert{n + 1}.") for n in range(experts)], 1)
        balance = 0.05 * experts * (picks.mean(0) / chosen) @ gate.mean(0)
        return mean_loss(((gate * picks)[..., None] * results).sum(1), rows), balance

    options = {"hidden": (9, 6), "experts": experts, "active_experts": chosen}
    step = step_of(encoding, rows, model="moe", **options)
    step.parameters["gate.weight"].values *= 10
    assert_agrees(step, reference)


@pytest.mark.parametrize("shape, widths", [((9, 8, 3), (4, 6, 9)), ((8, 7, 1), (16, 32))])
def test_resnet20(shape, widths):
    encoding, rows = arrays(shape=shape, count=5)

    def reference(w):
        def layer(name, x, stride=1):
            kernel = w[f"{name}.kernel"].reshape(3, 3, x.shape[1], -1).permute(3, 2, 0, 1)
            z = F.conv2d(x, kernel.contiguous(), stride=stride, padding=1)
            return F.batch_norm(z, None, None, w[f"{name}.gain"][0], w[f"{name}.shift"][0], True)

        x = F.relu(layer("stem", double(rows.x).reshape(-1, *shape).permute(0, 3, 1, 2)))
        for stage, width in enumerate(widths, 1):
            for block in (1, 2, 3):
                name, stride = f"stage{stage}.block{block}", 2 if stage > 1 and block == 1 else 1
                new = width - x.shape[1]
                around = F.pad(x[..., ::stride, ::stride], (0, 0, 0, 0, new // 2, new - new // 2))
                inner = F.relu(layer(f"{name}.first", x, stride))
                x = F.relu(layer(f"{name}.second", inner) + around)
        return mean_loss(linear(w, "output", x.mean((2, 3))), rows)

    step = step_of(encoding, rows, model="resnet20", hidden=widths, augment="none")
    assert_agrees(step, reference, error=3e-4)


def recur(w, name, cell, xs, h=None):
    """torch's own cells, with 1 added to the gate that keeps the state."""
    width, gates = w[f"{name}.recurrent"].shape
    bias = w[f"{name}.bias"][0] + (torch.arange(gates) // width == 1)
    weights = w[f"{name}.weight"].T, w[f"{name}.recurrent"].T, bias, torch.zeros_like(bias)
    c, hs = xs.new_zeros(1, width), []
    h = c if h is None else h
    for x in xs.split(1):
        if cell == "lstm":
            h, c = torch.lstm_cell(x, (h, c), *weights)
        else:
            h = torch.gru_cell(x, h, *weights)
        hs.append(h)
    return torch.cat(hs)


@pytest.mark.parametrize("cell", ["lstm", "gru"])
def test_seq2seq(cell):
    corpus = text_corpus()
    rows, words = corpus.train.take(np.arange(6)), len(corpus.encoding.target)

    def word_losses(w, source, target):
        vectors = w["embedding"] * 9**0.5
        x = vectors[words + source]
        for layer in (1, 2):
            forward = recur(w, f"encoder{layer}.forward", cell, x)
            backward = recur(w, f"encoder{layer}.backward", cell, x.flip(0)).flip(0)
            x = torch.cat([forward, backward], 1)
        y = vectors[F.pad(target[:-1], (1, 0))]
        for layer in (1, 2):
            y = recur(w, f"decoder{layer}", cell, y, linear(w, f"bridge{layer}", x[:1]).tanh())
        read = F.softmax(y @ linear(w, "keys", x).T, 1) @ linear(w, "values", x)
        logits = (linear(w, "output", y) + read).tanh() @ w["embedding"][:words].T
        return F.cross_entropy(logits, target, reduction="none")

    def reference(w):
        sides = ([torch.tensor(s[s >= 0]).long() for s in side] for side in (rows.x, rows.y))
        return torch.cat([word_losses(w, *pair) for pair in zip(*sides, strict=True)]).mean()

    options = {"model": "seq2seq", "hidden": (6, 20), "embedding": 9, "cell": cell}
    assert_agrees(step_of(corpus.encoding, rows, **options), reference, error=1e-4)


def pinball(level, outputs, y):
    return torch.maximum(level * (y - outputs), (level - 1) * (y - outputs))


def half_deviance(outputs, y):
    """Rates and counts are over the mean count, and a rate is at least 1e-5 of that."""
    counts = (y * double(SCALE) / double(MEAN) + 1).clamp(min=0)
    loss = F.poisson_nll_loss(outputs.exp() + 1e-5, counts, False, eps=0, reduction="none")
    return loss - (counts - torch.xlogy(counts, counts))


LOSSES = {
    "mse": partial(F.mse_loss, reduction="none"),
    "mae": partial(F.l1_loss, reduction="none"),
    "huber": partial(F.huber_loss, reduction="none"),
    "quantile:0.1": partial(pinball, 0.1),
    "quantile:0.75": partial(pinball, 0.75),
    "poisson": half_deviance,
}


@pytest.mark.parametrize("loss", LOSSES)
def test_named_losses(loss):
    encoding, rows = arrays("three values")
    if loss == "poisson":
        counts = np.random.default_rng(0).poisson(MEAN, rows.y.shape)
        assert (counts == 0).any()
        rows = rows._replace(y=np.float32((counts - MEAN) / SCALE))

    def reference(w):
        each = LOSSES[loss](stack(w, double(rows.x), 1), double(rows.y))
        mean = (each.mean(1) * double(rows.weights)).mean()
        # Training doubles a gradient whose size is about a half, as the quantile's is.
        return mean, mean * loss.startswith("quantile")

    assert_agrees(step_of(encoding, rows, hidden=(7,), loss=loss), reference)


def normalised(tape, x, outputs):
    x = ops.layer_norm(tape, ops.dense(tape, x, "hidden", 7, "tanh"), "norm")
    return ops.dense(tape, x, "output", outputs)


@pytest.mark.parametrize("clip", [None, 0.05])
@pytest.mark.parametrize("name", ["sgd", "adam", "adamw"])
def test_optimizers(name, clip):
    """Rows of the table that no step uses stay as they are, where torch's would decay."""
    encoding, rows = columns()
    step = step_of(encoding, rows, forward=normalised)
    w, p = weights_of(step), step.parameters
    config = OptimizerConfig(name, lr=0.02, momentum=0.8, weight_decay=0.3, clip=clip)
    ours = optimizer_named(name)(config, 5, p)
    is_spared = {n: name == "adamw" and n.endswith(("bias", "gain", "shift")) for n in w}
    groups = [{"params": [w[n]], "weight_decay": 0 if is_spared[n] else 0.3} for n in w]
    theirs = {
        "sgd": partial(torch.optim.SGD, momentum=0.8),
        "adam": partial(torch.optim.Adam, betas=(0.8, 0.999)),
        "adamw": partial(torch.optim.AdamW, betas=(0.8, 0.999)),
    }[name](groups, lr=0.02)
    unused = np.setdiff1d(np.arange(len(w["embedding"])), rows.ids)
    first = double(p["embedding"].values[unused])
    assert len(unused)
    for number in range(5):
        step.gradient()
        ours.apply(
            p.dense,
            p.gradient,
            number,
            ours.clip_scale(p.gradient, p.table_gradients),
            p.table_gradients,
        )
        theirs.zero_grad()
        x = linear(w, "hidden", inputs(w, rows)).tanh()
        x = F.layer_norm(x, [7], w["norm.gain"][0], w["norm.shift"][0])
        mean_loss(linear(w, "output", x), rows).backward()
        if clip:
            assert torch.nn.utils.clip_grad_norm_(w.values(), clip) > clip
        theirs.step()
        w["embedding"].data[unused] = first
    for each in p:
        assert_allclose(each.values, w[each.name].detach(), atol=1e-5, err_msg=each.name)


def shared_and_unused(tape, x, outputs):
    ops.dense(tape, x, "unused first", 3)
    x = ops.dense(tape, x, "in", 6, "relu")
    scale = ops.parameter(tape, "scale", (6,))
    for number in range(3):
        x = x + ops.layer_norm(tape, ops.dense(tape, x, "shared", 6, "gelu"), "norm")
        ops.dense(tape, x, f"unused{number}", 2)
        x = ops.dense(tape, x, f"own{number}", 6, "tanh") * (scale + 1)
    y = ops.dense(tape, x, "out", outputs)
    ops.dense(tape, y, "unused last", 2)
    return y


def sentences():
    corpus = text_corpus()
    return corpus.encoding, corpus.train.take(np.arange(6))


REPORTING = {
    "shared and unused": (arrays, {"forward": shared_and_unused}),
    "deepfm": (columns, {"model": "deepfm", "hidden": (9, 6)}),
    "moe": (arrays, {"model": "moe", "hidden": (9, 6), "experts": 25}),
    "resnet20": (partial(arrays, shape=(6, 6, 1)), {"model": "resnet20", "hidden": (2, 4)}),
    "seq2seq": (sentences, {"model": "seq2seq", "hidden": (6, 8), "embedding": 5}),
    "own loss": (partial(arrays, "three values"), {"hidden": (9, 6), "loss": "huber"}),
}


@pytest.mark.parametrize("parts", [1, 2])
@pytest.mark.parametrize("least", [1, 100, 1 << 16])
@pytest.mark.parametrize("name", REPORTING)
def test_each_bucket_is_awaited_before_its_use_and_reported_once_when_final(
    monkeypatch, name, least, parts
):
    monkeypatch.setattr("hpcnn.autodiff.parameters.SHARD_VALUES", least)
    data, options = REPORTING[name]
    encoding, rows = data()
    step, reports = step_of(encoding, rows, **options), []
    run, gradient = step.run, step.parameters.gradient

    def backward():
        for p in step.parameters.dense_ones:
            p.gradient[...] = 99  # left over from an earlier step
        run.begin(range(rows.size), rows.size, key=11)
        totals = step.task.totals(run, rows, rows.size)
        for part in range(parts):
            places = range(rows.size * part // parts, rows.size * (part + 1) // parts)
            run.go_on(places, range(rows.size), 11, is_last=part == parts - 1)
            step.task.loss(run, rows.select(slice(places.start, places.stop)), totals)
            run.backward()

    class Buckets:
        spans = step.parameters.buckets(1)

        def before_use(self, number):
            values[self.spans[number]] = trained[self.spans[number]]

        def on_complete(self, number):
            reports.append((span := self.spans[number], gradient[span].copy()))
            gradient[span], values[span] = -7, np.nan  # as an exchange would change them

    backward()
    wanted, values, run.buckets = gradient.copy(), step.parameters.dense, Buckets()
    trained, values[...] = values.copy(), np.nan
    backward()
    covered = [place for span, _ in reversed(reports) for place in span]
    assert covered == list(range(step.parameters.dense_size))
    for span, values in reports:
        assert_array_equal(values, wanted[span])
    assert (gradient == -7).all(), "written after its report"
    assert all(len(span) >= least for span, _ in reports[:-1])
    assert len(reports) > 2 or least > 1
