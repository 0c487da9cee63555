import numpy as np
import pytest
from numpy.testing import assert_allclose

from hpcnn import ops
from hpcnn.autodiff.layout import Layout
from hpcnn.autodiff.passes import Pass
from hpcnn.data.array_features import ArrayFeatures
from hpcnn.data.corpus import Corpus
from hpcnn.data.encoding import Encoding
from hpcnn.data.rows import Rows
from hpcnn.data.target import Values
from hpcnn.kernels import cpu
from hpcnn.models.mlp import Mlp
from hpcnn.tasks.task import task_of
from tests import oracle
from tests.support import DIVISIONS, network_for, normal

ENCODING = Encoding(ArrayFeatures([5], [0], [1]), Values(list("abc"), [0] * 3, [1] * 3))


def residual_with_shared_layer(tape, x, outputs):
    x = ops.dense(tape, x, "in", 6, "relu")
    ops.dense(tape, x, "unused", 2)
    for _ in range(2):
        x = ops.add(tape, x, ops.dropout(tape, ops.dense(tape, x, "shared", 6, "leaky-relu"), 0.2))
    return ops.dense(tape, ops.activate(tape, x, "leaky-relu"), "out", outputs, "relu")


FORWARDS = {name: Mlp((7, 4), name, 0.3) for name in ("relu", "leaky-relu", "tanh", "sigmoid")}
FORWARDS |= {"linear": Mlp((), "relu", 0), "residual": residual_with_shared_layer}


def task_for(encoding, temperature=1, **options):
    corpus = Corpus(encoding, None, None, temperature=temperature)
    return task_of(encoding)(network_for(encoding, **options), corpus)


def table_gradient(parameters):
    (table,), gradient = parameters.tables, np.zeros(parameters.table_size)
    rows, values = parameters.table_gradients[table.name]
    table.view(gradient)[rows] = values
    return gradient


class Step:
    def __init__(self, model, kernels, rows, layout=None, places=None):
        layout, self.places = layout or Layout(), range(rows.size) if places is None else places
        self.task, self.size, network = model, rows.size, model.network
        self.rows = rows.select(slice(self.places.start, self.places.stop))
        self.parameters = p = network.declare(kernels, layout)
        p.place(p.zeros(p.size))
        p.initialise(seed=3)
        self.run = Pass(p, layout)

    def loss(self):
        self.run.begin(self.places, self.size, key=11)
        return (
            self.task.loss(self.run, self.rows, self.task.totals(self.run, self.rows, self.size))
            / self.size
        )

    def gradient(self):
        for _, gradient in self.parameters.views(self.parameters.gradient, dense_only=True):
            gradient[...] = 99  # left over from an earlier step
        self.loss()
        self.run.backward()
        return self.parameters.gradient


def finite_differences(run):
    values, derivatives = run.parameters.values, []
    for index, value in enumerate(values.copy()):
        losses = []
        for change in (1e-7, -1e-7, 0):
            values[index] = value + change
            losses.append(run.loss())
        derivatives.append((losses[0] - losses[1]) / 2e-7)
    return derivatives


@pytest.mark.parametrize(
    "y", [normal(9, 3), np.arange(9, dtype=np.int32) % 3], ids=["l2", "softmax"]
)
@pytest.mark.parametrize("name", FORWARDS)
def test_gradients_agree_with_float64_and_finite_differences(name, y):
    network, rows = (
        task_for(ENCODING, forward=FORWARDS[name]),
        Rows(normal(9, 5), y, np.abs(normal(9))),
    )
    exact = Step(network, oracle, rows)
    assert_allclose(exact.gradient(), finite_differences(exact), atol=1e-7)
    assert_allclose(Step(network, cpu, rows).gradient(), exact.parameters.gradient, atol=1e-6)


@pytest.mark.mpi
@pytest.mark.parametrize("rows", [1, 23])
@pytest.mark.parametrize("name", FORWARDS)
def test_gradients_on_every_grid_agree_with_float64(divided, name, rows):
    from hpcnn.parallel.grid.layout import GridLayout
    from hpcnn.parallel.grid.shifts import Grid

    network, batch = (
        task_for(ENCODING, forward=FORWARDS[name]),
        Rows(normal(rows, 5), normal(rows, 3)),
    )
    world = divided(list(DIVISIONS)[(list(FORWARDS).index(name) + rows) % 2])
    exact = Step(network, oracle, batch)
    exact.gradient()
    for p in (p for p in range(1, world.size + 1) if world.size % p == 0):
        layout = GridLayout(Grid(world, (p, world.size // p)))
        ours = Step(network, cpu, batch, layout, world.share(rows))
        ours.gradient()
        for part, whole in zip(ours.parameters, exact.parameters, strict=True):
            assert_allclose(
                part.gradient, whole.gradient[np.ix_(part.rows, part.columns)], atol=2e-6
            )
            assert world.sum(part.size) == whole.size


def test_a_step_allocates_no_large_array():
    import tracemalloc

    rows = Rows(normal(500, 5), normal(500, 3))
    run = Step(task_for(ENCODING, hidden=(300, 300), dropout=0.1), cpu, rows)
    run.gradient()
    tracemalloc.start()
    run.gradient()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30_000
