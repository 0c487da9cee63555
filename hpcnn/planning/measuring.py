"""Timing the ranks of this launch. All of them work at once, as they do in training."""

import math
from collections.abc import Callable
from time import perf_counter

import numpy as np

from hpcnn.autodiff.layout import Layout
from hpcnn.autodiff.passes import Pass
from hpcnn.config import OptimizerConfig, ParallelConfig
from hpcnn.data import synthetic
from hpcnn.data.corpus import Corpus
from hpcnn.kernels import Array, cpu
from hpcnn.models.mlp import Mlp
from hpcnn.models.network import Network
from hpcnn.models.rows import record
from hpcnn.optim.optimizer import optimizer_named
from hpcnn.parallel.shards import Shards
from hpcnn.parallel.world import World
from hpcnn.planning.loads import Case, Work
from hpcnn.planning.machine import Link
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

Exchange = tuple[Callable[[], object], float, float]  # something to time, its bytes and its turns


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
    optimizer = optimizer_named(update.optimizer)(update, 1, parameters, range(parameters.size))
    run = Pass(parameters, Layout(), precision)

    def step() -> None:
        rows = task.corpus.train.take(np.arange(batch))
        run.begin(range(batch), batch, 1)
        task.loss(run, rows, Totals(batch))
        run.backward()
        optimizer.descend(0)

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


def _shift(world: World, values: int) -> Exchange:
    out, back = np.zeros((2, values), np.float32)
    following, previous = ((world.rank + way) % world.size for way in (1, -1))

    def shift() -> None:
        np.negative(
            back, out=out
        )  # real messages have just been written, and are in no other cache
        world.comm.Sendrecv(out, following, recvbuf=back, source=previous)

    return shift, out.nbytes, 1


def _sum(world: World, values: int) -> Exchange:
    shards = Shards(world, values, cpu)
    flat = np.zeros(shards.total, np.float32)

    def allreduce() -> None:
        shards.reduce_scatter(flat)
        shards.all_gather(flat)

    return allreduce, 8 * shards.size * (world.size - 1), 2 * math.log2(world.size)


def _link(world: World, exchange: Callable[[World, int], Exchange], budget: float) -> Link:
    link, values = Link([], []), 0
    while True:
        work, sent, turns = exchange(world, values)
        seconds = _seconds(world, work, budget / 2)
        link.sizes.append(sent / turns)
        link.seconds.append(seconds / turns)
        # Small messages may all be latency, so the last must be clearly slower than the first.
        is_enough = seconds > budget / 4 and link.seconds[-1] > 2 * link.latency
        if is_enough or values >= LARGEST_MESSAGE:
            link.seconds[-1] = max(link.seconds[-1], 2 * link.latency)
            return link
        values = 4 * values or 1 << 11


def measure_links(world: World, budget: float) -> list[Link]:
    """For plain messages and for sums. Messages grow until one takes about `budget` seconds."""
    return [_link(world, exchange, budget) for exchange in (_shift, _sum)]
