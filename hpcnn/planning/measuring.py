"""Timing the ranks of this launch. All of them work at once, as they do in training."""

from collections.abc import Callable
from functools import partial
from time import perf_counter

import numpy as np

from hpcnn.autodiff.layout import Layout
from hpcnn.autodiff.passes import Pass
from hpcnn.autodiff.replay import Replay
from hpcnn.config import OptimizerConfig, ParallelConfig
from hpcnn.data import synthetic
from hpcnn.data.corpus import Corpus
from hpcnn.data.rows import Rows
from hpcnn.kernels import Array, cpu
from hpcnn.models.mlp import Mlp
from hpcnn.models.network import Network
from hpcnn.models.rows import record
from hpcnn.optim.optimizer import optimizer_named
from hpcnn.parallel.in_flight import InFlight
from hpcnn.parallel.nodes import Nodes
from hpcnn.parallel.team import Team
from hpcnn.parallel.world import World
from hpcnn.planning.counts import Case, Work
from hpcnn.planning.machine import TYPICAL_PRICES, Link
from hpcnn.planning.outline import Outline
from hpcnn.tasks.supervised import Supervised
from hpcnn.tasks.task import Task, Totals

PROBES = [  # the width of the data, the hidden layers, and the batch
    (16, (16,), 4),
    (24, (24,) * 6, 8),
    (48, (96,), 1536),
    (640, (40,), 768),
    (160, (160,) * 3, 96),
    (320, (448, 320), 12),
    (320, (448, 320), 384),
    (96, (1280, 1120), 6),
    (96, (1280, 1120), 192),
    (960, (1536, 1536), 48),
]
PROBE_SECONDS = 0.15
LARGEST_MESSAGE = 1 << 21  # in values
SIDE = 256  # of the product that is timed alone


def _seconds(world: World, work: Callable[[], object], budget: float) -> float:
    """The median of three rounds, which take about `budget` together."""

    def timed(calls: int) -> float:
        world.barrier()
        start = perf_counter()
        for _ in range(calls):
            work()
        return world.max(perf_counter() - start) / calls

    work()
    calls = int(budget / 3 / timed(1)) + 1
    return float(np.median([timed(calls) for _ in range(3)]))


def _training_step(task: Task, update: OptimizerConfig, precision: str) -> Callable[[], None]:
    parameters, batch = task.network.declare(cpu, Layout()), update.batch_size or 1
    parameters.place(parameters.zeros(parameters.size))
    parameters.initialise(0)
    optimizer = optimizer_named(update.optimizer)(update, 1, parameters)
    run = Pass(parameters, Layout(), precision)
    replay = Replay([run])

    def passes(rows: Rows, number: int) -> float:
        run.begin(range(batch), batch, 1)
        loss = task.loss(run, rows, Totals(batch))
        run.backward()
        return loss

    def step() -> None:
        rows = task.corpus.train.take(np.arange(batch))
        replay(batch, rows, 1, partial(passes, rows))
        optimizer.apply(parameters.dense, parameters.gradient, 0)

    return step


def measure_prices(world: World, optimizer: str | None, precision: str) -> Work:
    """Train a few networks of very different shapes, and fit the least relative error."""
    counts = []
    for width, hidden, batch in PROBES:
        encoding, data = synthetic.encoding(width), synthetic.SyntheticRows(range(batch), width, 0)
        network = Network(record(Mlp(hidden, "relu", 0), encoding))
        task = Supervised(network, Corpus(encoding, data, data))
        update = OptimizerConfig(optimizer, 1e-6, batch_size=batch)
        seconds = _seconds(world, _training_step(task, update, precision), PROBE_SECONDS)
        work = Case(Outline.of(network), update, ParallelConfig(), 1).whole_model(batch)
        counts.append(np.array(work) / seconds)
    return world.on_root(lambda: _fit(np.array(counts)))


def _fit(counts: Array) -> Work:
    from scipy.optimize import nnls

    units = counts.max(axis=0)
    return Work(*(nnls(counts / units, np.ones(len(counts)))[0] / units).tolist())


def _product(precision: str) -> Callable[[], object]:
    a, out = np.ones((2, SIDE, SIDE), np.float32)
    return partial(cpu.gemm, a, a, out, precision=precision)


def measure_slowness(world: World, precision: str) -> float:
    """Beside the typical prices, from one small product."""
    seconds = _seconds(world, _product(precision), 0.004)
    return seconds / SIDE**3 / TYPICAL_PRICES.multiplications


def _shift(ring: World | None, values: int, meanwhile: Callable[[], object]) -> Callable[[], None]:
    out, back = np.zeros((2, values), np.float32)

    def shift() -> None:
        if ring:
            np.negative(back, out=out)  # real messages are fresh, and in no other core's cache
            following, previous = ((ring.rank + way) % ring.size for way in (1, -1))
            in_flight = InFlight(ring)
            in_flight.add(0, ring.comm.Irecv(back, previous), ring.comm.Isend(out, following))
            meanwhile()
            in_flight.wait()

    return shift


def _link(world: World, ring: World | None, senders: int, budget: float) -> Link:
    """Messages grow until one takes about `budget` seconds. So many senders share the link."""
    link, values = Link([], []), 0
    while True:
        seconds = _seconds(world, _shift(ring, values, lambda: None), budget / 2)
        link.sizes.append(4 * values * senders)
        link.seconds.append(seconds)
        # Small messages may all be latency, so the last must be clearly slower than the first.
        if values >= LARGEST_MESSAGE or seconds > max(budget / 4, 2 * link.latency):
            break
        values = 4 * values or 1 << 11
    link.seconds[-1], product = max(seconds, 2 * link.latency), _product("fp32")
    count = int(1.5 * seconds / _seconds(world, product, 0.002)) + 1

    def compute() -> None:
        for _ in range(count):
            product()

    alone, both = (_seconds(world, w, budget) for w in (compute, _shift(ring, values, compute)))
    return link._replace(busy=min(max((both - alone) / seconds, 0), 1))


def measure_network(world: World, budget: float) -> Link:
    with Nodes(world, Team.on_node(world)) as nodes:
        return _link(world, nodes.lane, nodes.lanes, budget)


def measure_memory(world: World, budget: float) -> Link:
    """Messages between the ranks of a node."""
    return _link(world, world.node, 1, budget)._replace(busy=1)
