import numpy as np
import pytest
from numpy.testing import assert_allclose

import hpcnn
from hpcnn.errors import UserError
from tests.inference.surrogates import (
    every_operation,
    fitted,
    fitted_with_every_operation,
    frame_of,
    numbers_of,
    runs,
    saved,
)
from tests.support import customers


def tamed(x, median, origin, spread, mean, scale):
    return ((np.arcsinh((x - origin) / spread) - mean) / scale).clip(-6, 6)


def inputs_in_float64(features, x):
    if not hasattr(features, "numbers"):
        z = (x - features.mean) / features.scale
        for place, *fit in features.tamed:
            z[:, place] = tamed(x[:, place], *fit)
        return z
    plain, ramps = [], []
    for n, column in zip(features.numbers, x.T, strict=True):
        plain += [tamed(column, n.median, n.origin, n.spread, n.mean, n.scale)]
        plain += [0 * column] * n.has_gaps
        plain += [f(2 * np.pi * (column % t) / t) for t in n.periods for f in (np.sin, np.cos)]
        ramps += [
            np.interp(column, n.knots[k : k + 2], [-0.5, 0.5]) for k in range(len(n.knots) - 1)
        ]
    return np.array(plain + ramps).T


def in_float64(model, x):
    """What a saved mlp with one silu layer, or an ensemble of them, should answer."""
    answers = []
    for one in model.singles():
        w, target = one.tensors, one.encoding.target
        h = inputs_in_float64(one.encoding.features, x) @ w["hidden1.weight"] + w["hidden1.bias"]
        y = h / (1 + np.exp(-h)) @ w["output.weight"] + w["output.bias"]
        if hasattr(target, "labels"):
            answers.append(np.exp(y) / np.exp(y).sum(1, keepdims=True))
        else:
            answers.append(y * target.scale + target.mean)
    mean = np.mean(answers, 0)
    return np.exp(mean, out=mean, where=getattr(target, "is_log", False))


def assert_is_slope(jacobian, function, x, steps):
    for column, step in enumerate(np.diag(steps)):
        above, below = x + step, x - step
        wanted = (function(above) - function(below)) / (above - below)[:, column, None]
        size = np.abs(wanted).max(0)
        assert_allclose(jacobian[..., column] / size, wanted / size, 0, 1e-4)


@pytest.mark.parametrize("kind", ["array", "table", "ensemble", "classes"])
def test_it_agrees_with_finite_differences_in_float64(kind):
    (x, y), new = runs(1500), runs(150, seed=1)[0]
    new[:3] *= [3, 1, -2, 50]  # beyond the ramps
    given, steps = new, [1e-15, 1e-6, 1e-6, 1e-7]
    if kind == "table":
        x, given, steps = frame_of(x), frame_of(new).dropna(), [*steps, 1]
        new = numbers_of(given)
    if kind == "classes":
        estimator = fitted(x, np.digitize(x[:, 2], [0, 0.5]), kind=hpcnn.Classifier, members=2)
    else:
        estimator = fitted(x, y, members=1 + (kind == "ensemble"))
        assert estimator.model_.encoding.target.is_log.tolist() == [False, True]
    features = estimator.model_.encoding.features
    assert (
        features.numbers[4].periods and features.expansion.ramps
        if kind == "table"
        else features.tamed
    )
    model = saved()
    assert_is_slope(estimator.jacobian(given), lambda x: in_float64(model, x), new, steps)
    assert estimator.jacobian(given[:0]).shape == (0, 2 + (kind == "classes"), len(steps))


def test_every_operation_agrees_with_pytorch():
    import torch

    from tests.ops.twins import Torch

    x, estimator = fitted_with_every_operation()
    m, scale = Torch(saved().tensors), np.array(saved().encoding.target.scale)
    wanted = torch.autograd.functional.jacobian(
        lambda x: every_operation(m, x, 2).sum(0), m.array(x)
    )
    assert_allclose(estimator.jacobian(x) / scale[:, None], wanted.swapaxes(0, 1), 0, 1e-5)


@pytest.mark.parametrize("active", [2, 3])
def test_the_weights_of_experts_have_derivatives_too(active):
    x, y = np.random.default_rng(0).normal(size=(2, 30, 2))
    fitted(x, y, model="moe", hidden=(6, 5), experts=3, active_experts=active, scaling="none")
    w, target = saved().tensors, saved().encoding.target

    def layer(x, name, is_hidden=False):
        h = x @ w[f"{name}.weight"] + w[f"{name}.bias"]
        return h / (1 + np.exp(-h)) if is_hidden else h

    def mixture(x):
        h = layer(x, "shared", True)
        shares = np.exp(layer(h, "gate") / 6**0.5)
        shares *= (shares >= np.sort(shares)[:, -active, None]) / shares.sum(1, keepdims=True)
        each = [layer(layer(h, f"expert{n}.hidden1", True), f"expert{n}.output") for n in (1, 2, 3)]
        return np.einsum("re,ero->ro", shares, each) * target.scale

    assert_is_slope(hpcnn.load("m.safetensors").jacobian(x), mixture, x, [1e-6] * 2)


def test_members_that_were_trained_apart_line_up_by_name_whatever_their_scales():
    frame = customers(200).dropna().drop(columns=["loyal", "joined"])
    x, y = frame.drop(columns="spent"), np.exp(frame.spent / 100)
    first = fitted(x, y, "a", ignore="age", target_scale="linear", embed="all", hash_buckets=64)
    second = fitted(x, y, "b", target_scale="log")
    both = hpcnn.load("a.safetensors,b.safetensors")
    assert both.input_names[:2] == ["age", "income"] and "city" not in both.input_names
    assert not first.jacobian(x).any()  # bins are flat
    step = x.assign(age=x.age + 0.05), x.assign(age=x.age - 0.05)
    wanted = (second.predict(step[0]) - second.predict(step[1])) / 0.1 / 2
    assert_allclose(both.jacobian(x)[:, 0, 0], wanted, 0, 1e-2 * np.abs(wanted).max())


def test_what_has_none_says_so():
    frame = customers(60)
    with pytest.raises(UserError, match="no numeric inputs"):
        fitted(frame[["city"]], frame.loyal, kind=hpcnn.Classifier).jacobian(frame)
    with pytest.raises(UserError, match="a vote has no Jacobian"):
        hpcnn.load(["m.safetensors"] * 2, combine="vote").jacobian(frame)
