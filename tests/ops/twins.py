"""One function `f(m, x)` runs as hpcnn or as PyTorch, depending on the `m` that it is given."""

import numpy as np
import torch
import torch.nn.functional as F
from numpy.testing import assert_allclose

from hpcnn import ops
from hpcnn.autodiff.layout import Layout
from hpcnn.autodiff.operation import ROWS, Spec
from hpcnn.autodiff.passes import Pass
from hpcnn.autodiff.program import Program
from hpcnn.autodiff.values import Value
from hpcnn.kernels import cpu
from hpcnn.models.network import Network
from hpcnn.ops.fusion import fused
from tests.ops.ours import Ours
from tests.support import normal

torch.set_num_threads(1)
FUNCTIONS = {
    **{name: getattr(torch, name) for name in ("tanh", "sigmoid", "sin", "cos", "abs", "exp")},
    **{name: getattr(F, name) for name in ("relu", "gelu", "silu", "softplus")},
    "leaky-relu": F.leaky_relu,
    "log": torch.log,
    "sqrt": torch.sqrt,
}


class Torch:
    """What the operations should do, in float64. Arrays have their channels last."""

    def __init__(self, weights, ids=None):
        self.weights = {k: self.array(v).requires_grad_() for k, v in weights.items()}
        self.ids = ids

    def __getattr__(self, name):
        if name in FUNCTIONS:
            return FUNCTIONS[name]
        binary = getattr(torch, {"power": "pow"}.get(name, name))
        return lambda a, b: binary(self.array(a), self.array(b))

    def array(self, values):
        return values if torch.is_tensor(values) else torch.tensor(np.array(values, np.float64))

    constant = array

    def parameter(self, name, shape=(), centre=0, bound=None):
        return self.weights[name].reshape(shape)

    def activate(self, x, name):
        return FUNCTIONS[name](x) if name else x

    def dense(self, x, name, width, activation=None, bias=True):
        y = x @ self.weights[f"{name}.weight"]
        return self.activate(y + self.weights[f"{name}.bias"][0] if bias else y, activation)

    def layer_norm(self, x, name, epsilon=1e-5):
        gain, shift = (self.weights[f"{name}.{part}"][0] for part in ("gain", "shift"))
        return F.layer_norm(x, x.shape[-1:], gain, shift, epsilon)

    def rms_norm(self, x, name, epsilon=1e-5):
        return F.rms_norm(x, x.shape[-1:], self.weights[f"{name}.gain"][0], epsilon)

    def sum(self, x, axis=None, keepdims=False):
        return x.sum(tuple(range(1, x.ndim)) if axis is None else axis, keepdims)

    def mean(self, x, axis=None, keepdims=False):
        return x.mean(tuple(range(1, x.ndim)) if axis is None else axis, keepdims)

    def softmax(self, x, axis=-1):
        return x.softmax(axis)

    def log_softmax(self, x, axis=-1):
        return x.log_softmax(axis)

    def reshape(self, x, shape):
        if shape[:1] != (-1,):
            return x.reshape(shape)
        return x.reshape(len(x), *np.empty(x.shape[1:]).reshape(shape[1:]).shape)

    def transpose(self, x, first=-2, second=-1):
        return x.transpose(first, second)

    def slice(self, x, start, stop, axis=-1, step=1):
        return x.index_select(axis, torch.tensor(range(x.shape[axis])[start:stop:step]))

    def concatenate(self, parts, axis=-1):
        return torch.cat(parts, axis)

    def category_ids(self):
        return torch.tensor(self.ids)

    def embedding(self, ids, name, width, count=None):
        return F.embedding(ids.long(), self.weights[name])

    def convolution(self, x, name, channels, size=3, stride=1, activation=None):
        size = (size,) * (x.ndim - 2) if isinstance(size, int) else size
        kernel = self.weights[f"{name}.kernel"].reshape(*size, x.shape[-1], channels)
        y = (F.conv1d if x.ndim == 3 else F.conv2d)(
            x.movedim(-1, 1),
            kernel.movedim((-1, -2), (0, 1)),
            self.weights[f"{name}.bias"][0],
            stride,
            [k // 2 for k in size],
        )
        return self.activate(y.movedim(1, -1), activation)

    def max_pool(self, x, size=2):
        pool = F.max_pool1d if x.ndim == 3 else F.max_pool2d
        return pool(x.movedim(-1, 1), size).movedim(1, -1)

    def average_pool(self, x, size=2):
        pool = F.avg_pool1d if x.ndim == 3 else F.avg_pool2d
        return pool(x.movedim(-1, 1), size).movedim(1, -1)


def assert_close(found, wanted, what=""):
    wanted = wanted.detach().numpy() if torch.is_tensor(wanted) else wanted
    assert found.shape == wanted.shape, what
    limit = 3e-5 * max(np.abs(wanted).max(initial=0), 1)
    assert_allclose(found, wanted, 0, limit, equal_nan=False, err_msg=what)


class Dirty(Pass):
    """Whatever is read before it is written spoils the result."""

    def buffer(self, *shape):
        array = super().buffer(*shape)
        array.fill(np.nan)
        return array


class Twins:
    """A function of rows of this shape, with its weights moved away from their tidy start."""

    def __init__(self, function, each, limit=0, fuses=True):
        specs = {"x": Spec((ROWS, *each), "examples")}
        if limit:
            specs["ids"] = Spec((ROWS, 2), "examples", kind="ids", limit=limit)
        tape, self.function = ops.Tape(**specs), function
        self.graph = tape.finish(function(Ours(tape), tape.inputs["x"]))
        self.parameters = p = Network(self.graph).declare(cpu, Layout())
        p.place(p.zeros(p.size))
        p.initialise(seed=3)
        p.values += 0.1 * normal(p.size)
        self.weights = {each.name: each.values for each in p}
        self.run = Dirty(p, Layout())
        self.program = Program(self.graph, fused(self.graph) if fuses else None)

    def ours(self, x, ids=None, key=None, needs_grad=False):
        inputs = {"x": Value(x.copy(), None, needs_grad)}
        if ids is not None:
            inputs["ids"] = Value(ids, None, False)
        self.run.begin(range(len(x)), len(x), key)
        return inputs["x"], self.program(self.run, **inputs)

    def gradient_of(self, parameter):
        if parameter not in self.parameters.tables:
            return parameter.gradient
        whole = np.zeros(parameter.shape)
        if found := self.parameters.table_gradients.get(parameter.name):
            whole[found.rows] = found.values
        return whole

    def check(self, x, ids=None):
        """The values and all the gradients. Returns PyTorch's values."""
        m = Torch(self.weights, ids)
        leaves = {"x": m.array(x).requires_grad_(), **m.weights}
        wanted = self.function(m, leaves["x"])
        dy = normal(*wanted.shape, seed=5)
        wanted.backward(m.array(dy))
        exact = {k: torch.zeros_like(v) if v.grad is None else v.grad for k, v in leaves.items()}
        assert self.graph.specs[self.graph.output].shape == (ROWS, *wanted.shape[1:])
        assert_close(self.ours(x, ids)[1].data, wanted, "inference")
        for needs_grad in (True, False):
            self.parameters.gradient.fill(np.nan)
            given, y = self.ours(x, ids, 11, needs_grad)
            assert_close(y.data, wanted, "training")
            self.run.add_gradient(y, dy.copy())
            self.run.backward()
            assert np.array_equal(given.data, x)
            if needs_grad:
                assert_close(
                    np.zeros_like(x) if given.grad is None else given.grad, exact["x"], "x"
                )
            for parameter in self.parameters:
                assert_close(self.gradient_of(parameter), exact[parameter.name], parameter.name)
        return wanted
