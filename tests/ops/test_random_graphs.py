"""Random networks, which use their tensors and their weights several times."""

import math
from dataclasses import replace
from pathlib import Path
from random import Random

import numpy as np
import pytest
from numpy.testing import assert_allclose

import hpcnn
from hpcnn.config import ExportConfig
from hpcnn.data.rows import Rows, StoredRows
from hpcnn.formats import model_file
from tests.ops.ours import Ours
from tests.support import DIVISIONS, blobs, corpus_of, train_to_the_end, trainer_for, whole_weights

WIDTH, CLASSES, IDS = 8, 3, 5
ACTIVATIONS = ("relu", "leaky-relu", "tanh", "gelu", "silu", "sigmoid", "softplus", "sin")


def examples(rows, seed=0):
    """The last two columns are ids."""
    x, y = blobs(rows, WIDTH, CLASSES, seed)
    x[:, -2:] = np.random.default_rng(seed).integers(IDS, size=(rows, 2))
    x[:, :-2] /= 2
    return x, y


class Growth:
    """A pool of matrices. Each move makes another from some of them, and few names are in use."""

    def __init__(self, m, x, seed):
        self.m, self.x, self.random, self.pool = m, x, Random(seed), [x]

    def pick(self, *options):
        return self.random.choice(options)

    def name(self, *traits):
        return "-".join(map(str, (*traits, self.pick("a", "a", "b"))))

    def tensor(self, width=None):
        found = [x for x in self.pool if width in (None, x.shape[1])]
        return self.pick(*found, *found[-2:] * 2)

    def lines(self, x):
        return self.m.reshape(x, (-1, x.shape[1] // 2, 2))

    def flat(self, x):
        x = self.m.reshape(x, (-1, math.prod(x.shape[1:])))
        return self.m.concatenate([x, x]) if x.shape[1] % 2 else x

    def dense(self, x):
        width, activation = self.pick(2, 6, 8), self.pick(None, "relu", "relu", *ACTIVATIONS)
        name = self.name("dense", x.shape[-1], width)
        return self.m.dense(x, name, width, activation, self.pick(True, True, False))

    def dense_on_lines(self, x):
        return self.flat(self.m.mean(self.dense(self.lines(x)), 1))

    def function(self, x):
        return self.m.activate(x, self.pick(*ACTIVATIONS))

    def arithmetic(self, x):
        m, other = self.m, self.tensor(x.shape[1])
        shape = self.pick((), (x.shape[1],))
        free = m.parameter(self.name("free", *shape), shape, 0.5, 0.3)
        other = self.pick(other, other, other, free, free, m.mean(other, 1, True), 0.7)
        a, b = self.pick((x, other), (other, x))
        return self.pick(
            lambda: a + b,
            lambda: a - b,
            lambda: a * m.tanh(m.constant(b)),
            lambda: a / (1 + b**2),
            lambda: m.maximum(a, b + 0.01),
        )()

    def formula(self, x):
        """A run of elementwise operations, which go back to earlier ones."""
        terms = [x, self.tensor(x.shape[1])]
        for _ in range(self.random.randint(2, 12)):
            a, b = terms[-1], self.pick(*terms, 0.3, -1.5)
            a, b = self.pick((a, b), (b, a))
            term = self.pick(a + b, a - b, a * b, a / (2 + b * b))
            terms.append(self.pick(term / 2, self.m.activate(term, self.pick("tanh", "sin"))))
        return terms[-1]

    def norm(self, x):
        kind = self.pick("layer_norm", "rms_norm")
        return getattr(self.m, kind)(x, self.name(kind, x.shape[1]), 0.1)

    def softmax(self, x):
        return self.pick(self.m.softmax, self.m.log_softmax)(x)

    def splice(self, x):
        return self.m.concatenate([x[:, -2:], self.tensor()[:, :4]])

    def product(self, x):
        w = self.m.parameter(self.name("matrix", x.shape[1]), (x.shape[1], 6))
        return x @ w if self.pick(True, False) else x @ w @ self.m.transpose(w)

    def attention(self, x):
        x = self.lines(x)
        return self.flat(self.m.softmax(x @ self.m.transpose(self.m.tanh(x))) @ x)

    def convolution(self, x):
        y = self.m.convolution(self.lines(x), self.name("filter"), 2, 3, self.pick(1, 2), "tanh")
        pool = self.pick(self.m.max_pool, self.m.average_pool)
        return self.flat(pool(y) if y.shape[1] > 1 else y)

    def embedding(self, _):
        ids = self.pick(self.x[:, -1], self.x[:, -2:])
        return self.flat(self.m.embedding(ids, self.name("table"), 4, IDS))

    def dropout(self, x):
        return self.m.dropout(x, 0.2)


MOVES = (
    *[Growth.dense] * 5,
    *[Growth.arithmetic] * 4,
    Growth.function,
    Growth.formula,
    Growth.dense_on_lines,
    Growth.norm,
    Growth.softmax,
    Growth.splice,
    Growth.product,
    Growth.attention,
    Growth.convolution,
)
EMBEDDINGS, DROPOUT = [Growth.embedding] * 3, [Growth.dropout] * 2


def network(seed, *extra_moves):
    """Some of its tensors lead nowhere."""

    def function(m, x):
        growth = Growth(m, x, seed)
        for _ in range(growth.random.randint(6, 18)):
            growth.pool.append(growth.pick(*MOVES, *extra_moves)(growth, growth.tensor()))
        ends = [growth.pool[-1], growth.tensor(), growth.tensor()]
        a, b, c = (m.dense(end, f"out-{end.shape[1]}", CLASSES) for end in ends)
        return a + b - c / 2

    return function


def forward_of(function):
    return lambda tape, x, outputs: function(Ours(tape), x)


@pytest.mark.parametrize("seed", range(100))
def test_gradients_agree_with_pytorch(seed):
    from tests.ops.twins import Twins

    twins = Twins(network(seed, *EMBEDDINGS), (WIDTH,))
    for rows in (13, 0, 3):
        twins.check(examples(rows)[0])


@pytest.mark.parametrize("seed", range(20))
def test_the_saved_and_the_exported_model_give_the_same_answers(seed):
    import onnxruntime

    from hpcnn.interop.onnx_model import export
    from tests.ops.twins import Torch

    function, (x, y) = network(seed, *EMBEDDINGS, *DROPOUT), examples(40)
    fitted = hpcnn.Classifier(forward=forward_of(function), steps=3, scaling="none").fit(x, y)
    fitted.save("m.safetensors")
    export(ExportConfig("m.safetensors", "m.onnx"))
    m = Torch(model_file.read(Path("m.safetensors")).tensors)
    m.dropout = lambda x, rate: x
    wanted = function(m, m.array(x)).softmax(1).detach().numpy()
    assert_allclose(fitted.predict_proba(x), wanted, atol=1e-5)
    loaded, session = hpcnn.load("m.safetensors"), onnxruntime.InferenceSession("m.onnx")
    assert np.array_equal(loaded.predict_proba(x), fitted.predict_proba(x))
    assert_allclose(loaded.predict_proba(x[:1]), wanted[:1], atol=1e-5)
    assert_allclose(session.run(["probabilities"], {"x": x})[0], wanted, atol=1e-5)


@pytest.mark.mpi
@pytest.mark.parametrize(
    ("first", "options"),
    [
        (0, {}),
        (100, {"accumulate": 3}),
        (200, {"clip": 0.1}),
        (300, {"accumulate": 3, "clip": 0.1}),
    ],
    ids=["plain", "accumulate", "clip", "both"],
)
@pytest.mark.parametrize("strategy", ["allreduce", "cannon"])
def test_several_ranks_give_the_weights_of_one(
    divided, alone, strategy, first, options, monkeypatch
):
    # So that parts of even these gradients are sent while the backward pass goes on.
    monkeypatch.setattr("hpcnn.autodiff.parameters.SHARD_VALUES", 1)
    train, valid = (StoredRows(Rows(*examples(rows, rows))) for rows in (24, 7))
    corpus = replace(corpus_of(1, width=WIDTH), train=train, valid=valid)
    moves = DROPOUT + EMBEDDINGS * (strategy == "allreduce")
    for seed in range(first, first + 3):
        # An epoch's last batch has two rows, which leaves ranks idle.
        usual = {"optimizer": "sgd", "lr": 0.05, "batch_size": 11, "epochs": 2}
        usual |= {"forward": forward_of(network(seed, *moves)), "clip": options.get("clip")}
        world = divided(list(DIVISIONS)[(seed + first // 100) % len(DIVISIONS)])
        ours = trainer_for(world, corpus, **usual | options, strategy=strategy)
        reference, where = trainer_for(alone, corpus, **usual), f"seed {seed}"
        losses = train_to_the_end(ours), train_to_the_end(reference)
        assert_allclose(*losses, atol=2e-5, equal_nan=False, err_msg=where)
        assert_allclose(whole_weights(ours), whole_weights(reference), atol=2e-5, err_msg=where)
        assert ours.validate() == pytest.approx(reference.validate(), abs=1e-4), where
