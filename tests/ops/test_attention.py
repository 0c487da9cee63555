"""Attention and gpt, against PyTorch in float64."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from torch.nn import functional as F

from hpcnn import ops
from hpcnn.autodiff.layout import Layout
from hpcnn.autodiff.operation import Spec
from hpcnn.autodiff.parameters import Parameters
from hpcnn.autodiff.passes import Pass
from hpcnn.autodiff.program import Program
from hpcnn.autodiff.tape import spelled_out
from hpcnn.autodiff.values import Value
from hpcnn.errors import UserError
from hpcnn.kernels import cpu
from hpcnn.tasks.task import task_of
from tests.ops.test_against_torch import assert_agrees, double, linear
from tests.ops.test_gradients import Step
from tests.support import network_for, normal, running_text


def turned(x):
    """[..., length, width], as complex numbers."""
    length, half = x.shape[-2], x.shape[-1] // 2
    angles = torch.outer(double(range(length)), 10_000 ** -(double(range(half)) / half))
    z = torch.complex(x[..., :half], x[..., half:]) * torch.exp(1j * angles)
    return torch.cat([z.real, z.imag], -1)


def attention(q, k, v, heads, causal, rotary):
    """Fewer queries than keys are the last rows of a square attention."""
    extra = k.shape[1] - q.shape[1] if causal or rotary else 0
    q, k, v = (
        x.unflatten(2, (heads, -1)).transpose(1, 2) for x in (F.pad(q, (0, 0, extra, 0)), k, v)
    )
    q, k = map(turned, (q, k)) if rotary else (q, k)
    y = F.scaled_dot_product_attention(q, k, v, is_causal=causal)
    return y.transpose(1, 2).flatten(2)[:, extra:]


def graph_of(shapes, *settings):
    tape = ops.Tape(
        **{n: Spec((-1, *s[1:]), "examples") for n, s in zip("qkv", shapes, strict=True)}
    )
    return tape.finish(ops.attention(tape, *tape.inputs.values(), *settings))


LENGTHS = st.sampled_from([1, 2, 7, 16, 33, 64, 65, 150])


@settings(max_examples=30)
@given(
    st.integers(1, 3), LENGTHS, LENGTHS, st.integers(1, 3), st.sampled_from([2, 6, 32, 72]),
    st.booleans(), st.booleans(), st.integers(1, 3),
)  # fmt: skip
def test_attention_and_its_gradients(
    path, count, queries, keys, heads, width, causal, rotary, threads
):
    cpu.use_threads(threads)
    queries = min(queries, keys) if causal or rotary else queries
    arrays = [
        2 * normal(count, n, heads * width, seed=s) for s, n in enumerate((queries, keys, keys))
    ]
    tensors, dy = [double(x).requires_grad_() for x in arrays], normal(*arrays[0].shape, seed=9)
    wanted = attention(*tensors, heads, causal, rotary)
    wanted.backward(double(dy))
    graph = graph_of([x.shape for x in arrays], heads, causal, rotary)
    for form in graph, spelled_out(graph):
        run, values = Pass(Parameters(cpu), Layout()), [Value(x) for x in arrays]
        run.begin(range(count), count, key=1)
        y = Program(form)(run, **dict(zip("qkv", values, strict=True)))
        assert_allclose(y.data, wanted.detach(), atol=1e-4)
        run.add_gradient(y, dy.copy())
        run.backward()
        for value, tensor in zip(values, tensors, strict=True):
            assert_allclose(value.grad, tensor.grad, atol=3e-4)


@pytest.mark.parametrize(
    "shapes, settings, message",
    [
        ([(1, 8)] * 3, [], "needs shapes such as"),
        ([(1, 4, 8), (1, 4, 6), (1, 4, 6)], [], "cannot take the shapes"),
        ([(1, 4, 8), (1, 4, 8), (1, 5, 8)], [], "cannot take the shapes"),
        ([(1, 4, 8)] * 3, [3], "3 heads cannot share a width of 8"),
        ([(1, 4, 6)] * 3, [2, False, True], "an even width each"),
        ([(1, 5, 8), (1, 4, 8), (1, 4, 8)], [1, True], "more queries than keys"),
    ],
)
def test_shapes_that_do_not_fit_are_named(shapes, settings, message):
    with pytest.raises(UserError, match=message):
        graph_of(shapes, *settings)


def test_the_loss_and_gradients_of_gpt():
    corpus = running_text(context=19)
    rows = corpus.train.take(np.array([0, 5, 77]))
    options = {"hidden": (24,), "layers": 2, "heads": 3, "activation": "gelu"}
    network = network_for(corpus.encoding, model="gpt", **options)
    step = Step(task_of(corpus.encoding)(network, corpus), cpu, rows)

    def reference(w):
        def norm(x, name):
            return F.rms_norm(x, (24,), w[f"{name}_norm.gain"][0], 1e-5)

        x = w["embedding"][torch.tensor(rows.x)]
        for b in "block1", "block2":
            three = norm(x, f"{b}.attention") @ w[f"{b}.attention_in.weight"]
            x = x + attention(*three.chunk(3, -1), 3, True, True) @ w[f"{b}.attention_out.weight"]
            wide = F.gelu(linear(w, f"{b}.feed_in", norm(x, f"{b}.feed")))
            x = x + wide @ w[f"{b}.feed_out.weight"]
        logits = linear(w, "output", norm(x, "last"))
        return F.cross_entropy(logits.flatten(0, 1), torch.tensor(rows.y).long().flatten())

    assert_agrees(step, reference)
