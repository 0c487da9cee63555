"""What one step asks of a rank under each strategy. These are counts, and hold on any machine."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from hpcnn.autodiff.parameters import padded
from hpcnn.config import OptimizerConfig, ParallelConfig
from hpcnn.optim.optimizer import optimizer_named
from hpcnn.parallel.compressors import compressor_for
from hpcnn.parallel.grid.shape import GridShape
from hpcnn.parallel.topology import neighbours
from hpcnn.planning.outline import Outline
from hpcnn.system.arithmetic import block_range, ceil_div

INTERPRETER_BYTES = 80 << 20


class Work(NamedTuple):
    """Computing, in the units whose prices are fitted to a machine."""

    steps: float = 0
    calls: float = 0
    multiplications: float = 0
    weights: float = 0  # read by products
    activations: float = 0
    updates: float = 0


class Messages(NamedTuple):
    bytes: float = 0  # sent, as a mean over the ranks
    turns: float = 0  # that follow one another
    summed: bool = False  # MPI also adds them up, which makes them slower


@dataclass(frozen=True)
class Load:
    work: Work
    messages: Messages
    kept: float  # the most values in a rank's memory, which is while it saves a checkpoint
    workers: int = 1  # that divide the work and the messages among them
    serial: tuple[Work, Messages] = Work(), Messages()  # what a server does for each step

    @property
    def memory(self) -> float:
        return INTERPRETER_BYTES + 4 * self.kept


@dataclass(frozen=True)
class Case:
    outline: Outline
    update: OptimizerConfig
    parallel: ParallelConfig
    ranks: int

    @property
    def batch(self) -> int:
        return self.update.batch_size or 1

    @property
    def moments(self) -> int:
        return len(optimizer_named(self.update.optimizer).moment_names)

    def load(self) -> Load | None:
        """None where the strategy cannot run, or has no counts here."""
        load = LOADS.get(str(self.parallel.strategy))
        return load(self) if load else None

    def table_values(self, rows: float) -> float:
        """At most this many of the embedding tables are in use for so many examples."""
        outline, tables = self.outline, self.outline.parameters.tables
        share = (rows * outline.ids + outline.shared_ids) / max(sum(t.shape[0] for t in tables), 1)
        return min(share, 1) * sum(table.size for table in tables)

    def work(self, rows: float, updates: float, grid: GridShape | None = None) -> Work:
        """On a grid, a rank has a block of each layer, and sees all the rows a panel at a time."""
        grid = grid or GridShape(1, 1)
        calls = multiplications = weights = 0.0
        activations = rows * self.outline.values / math.prod(grid)
        for number, layer in enumerate(self.outline.layers):
            inputs = math.ceil(layer.inputs / grid[number % 2])
            outputs = padded(math.ceil(layer.outputs / grid[1 - number % 2]), 8)
            products = 3 if number or self.outline.ids else 2  # the data needs no gradient
            calls += products * grid.panels
            multiplications += products * rows * layer.rows * inputs * outputs
            weights += products * grid.panels * inputs * outputs
            activations += rows * layer.rows * (inputs + outputs)
        return Work(1, calls, multiplications, weights, activations, updates)

    def whole_model(self, rows: float) -> Work:
        return self.work(rows, self.outline.parameters.dense_size + self.table_values(rows))


def _allreduce_messages(size: int, ranks: int) -> Messages:
    return Messages(8 * padded(ceil_div(size, ranks)) * (ranks - 1), 2 * math.log2(ranks), True)


def _allreduce(case: Case) -> Load:
    p, ranks, rows = case.outline.parameters, case.ranks, math.ceil(case.batch / case.ranks)
    work = case.work(rows, p.dense_size / ranks + case.table_values(case.batch))
    dense = _allreduce_messages(p.dense_size, ranks)
    messages = dense._replace(bytes=dense.bytes + 4 * case.table_values(rows) * (ranks - 1))
    state = case.moments * (p.table_size + p.dense_size / ranks)
    return Load(work, messages, 2 * p.size + p.dense_size + state + work.activations)


def _moved(grid: GridShape, batch: int, width: int, axis: int, phase: int) -> int:
    """The values that change rank between whole rows and windows."""
    ranks = math.prod(grid)
    return batch * width - sum(
        len(block_range(batch, ranks, rank)) * len(grid.columns(width, axis, rank))
        for rank in range(ranks)
        if grid.holds_share(phase, axis, rank, rank)
    )


def _cannon(case: Case) -> Load | None:
    ranks, batch, layers = case.ranks, case.batch, case.outline.layers
    grid = GridShape(*case.parallel.grid) if case.parallel.grid else GridShape.squarest(ranks)
    if not (case.outline.suits_cannon and layers) or math.prod(grid) != ranks:
        return None
    values, axis, phase = _moved(grid, batch, layers[0].inputs, 0, 0), 0, 0
    for number, layer in enumerate(layers):
        hops = grid[1 - axis] - 1
        # x goes out and all but its last hop back, dx comes back, and y and dy go one way each.
        values += batch * layer.inputs * (hops + max(hops - 1, 0) + (hops if number else 0))
        values += batch * layer.outputs * 2 * (grid[axis] - 1)
        axis, phase = 1 - axis, grid.result_phase(phase, axis)
    values += 2 * _moved(grid, batch, layers[-1].outputs, axis, phase)
    turns = 2 * len(layers) * (grid.panels - 1) + 3 * (ranks > 1)
    size = case.outline.parameters.size / ranks
    activations = batch * sum(layer.inputs + layer.outputs for layer in layers) / ranks
    work = case.work(batch, size, grid)
    return Load(
        work, Messages(4 * values / ranks, turns), (2 + case.moments) * size + 2 * activations
    )


def _local_steps(case: Case, exchange: Messages, mixed: float, copies: int = 0) -> Load:
    period, size = case.parallel.period or 1, case.outline.parameters.size
    work = case.whole_model(math.ceil(case.batch / case.ranks))
    if case.ranks > 1:  # mixing is about one more pass of the optimizer
        work = work._replace(updates=work.updates + mixed / period)
    messages = Messages(exchange.bytes / period, exchange.turns / period, exchange.summed)
    return Load(work, messages, (5 + copies + case.moments) * size + work.activations)


def _average(case: Case) -> Load:
    rows = case.batch * (case.parallel.period or 1)
    mixed = case.outline.parameters.dense_size + int(case.table_values(rows))
    return _local_steps(case, _allreduce_messages(mixed, case.ranks), mixed)


def _gossip(case: Case) -> Load:
    parameters, settings = case.outline.parameters, case.parallel
    degree = len(neighbours(str(settings.topology), 0, case.ranks))
    whole, rows = parameters.size, 0.0
    if settings.mix_rows != "all":
        whole = parameters.dense_size
        rows = case.table_values(2 * case.batch / case.ranks * (settings.period or 1))
    compressor = compressor_for(settings, parameters)
    sent = compressor.message_size + rows / 4 if compressor else whole + rows
    exchange = Messages(4 * degree * sent, min(degree, 1))
    return _local_steps(case, exchange, whole + degree * rows, max(degree, 2) * bool(compressor))


def _all_shares(share: Work, shares: int) -> Work:
    return Work(*(shares * count for count in share))


def _hogwild(case: Case) -> Load:
    shares, p = min(case.ranks, case.batch), case.outline.parameters
    work = case.whole_model(case.batch / shares)
    looks_ahead = case.ranks > 1  # which is about one more pass of the optimizer, and two copies
    work = work._replace(updates=work.updates + looks_ahead * p.dense_size)
    kept = (3 + case.moments) * p.size + 2 * looks_ahead * p.dense_size + work.activations
    return Load(_all_shares(work, shares), Messages(), kept, case.ranks)


def _server(case: Case) -> Load | None:
    servers, p = case.parallel.servers or 1, case.outline.parameters
    if (workers := case.ranks - servers) < 1:
        return None
    shares = min(workers, case.batch)
    values = p.dense_size + case.table_values(case.batch / shares)
    work, sent = case.work(case.batch / shares, values / servers), 8 * values * shares
    # The update, each forecast with its copies, and the sums, which are far lighter.
    passes = 1 + 2 * (shares - 1).bit_length() + (shares - 1) / 4
    forecast = (shares > 1) * (2 + case.moments) * p.dense_size / servers
    return Load(
        _all_shares(work, shares),
        Messages(sent / case.ranks, 4 * shares),
        (3 + case.moments) * p.size + max(work.activations, forecast),
        workers,
        (Work(updates=passes * values / servers), Messages(sent / servers, 4 * shares)),
    )


LOADS: dict[str, Callable[[Case], Load | None]] = {
    "allreduce": _allreduce,
    "cannon": _cannon,
    "gossip": _gossip,
    "average": _average,
    "server": _server,
    "hogwild": _hogwild,
}
