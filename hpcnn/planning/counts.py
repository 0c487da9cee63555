"""The units in which a step is counted. They hold on any machine."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from hpcnn.autodiff.parameters import padded
from hpcnn.config import OptimizerConfig, ParallelConfig
from hpcnn.optim.optimizer import optimizer_named
from hpcnn.parallel.grid.shape import GridShape
from hpcnn.planning.outline import Outline
from hpcnn.system.arithmetic import ceil_div

INTERPRETER_BYTES = 80 << 20


class Work(NamedTuple):
    """Computing, in the units whose prices are fitted to a machine."""

    steps: float = 0
    calls: float = 0
    multiplications: float = 0
    weights: float = 0  # read by products
    activations: float = 0
    updates: float = 0


class Sharing(NamedTuple):
    """What it takes to work in the memory of a node's other ranks."""

    values: float = 0  # that another core wrote last
    barriers: float = 0  # each times the logarithm of its ranks


class Messages(NamedTuple):
    bytes: float = 0  # sent, as a mean over the ranks
    turns: float = 0  # that follow one another
    link_bytes: float = 0  # that leave a node
    exposed: float = 1  # the share of them that no computing can hide
    cover: float = 0  # the share of the computing during which they can travel

    def __add__(self, other: "Messages") -> "Messages":  # type: ignore[override]
        weight = self.link_bytes / (self.link_bytes + other.link_bytes or 1)
        pairs = list(zip(self, other, strict=True))
        shares = (weight * own + (1 - weight) * theirs for own, theirs in pairs[3:])
        return Messages(*map(sum, pairs[:3]), *shares)


@dataclass(frozen=True)
class Load:
    work: Work
    messages: Messages
    kept: float  # the most values in a rank's memory, which is while it saves a checkpoint
    sharing: Sharing = Sharing()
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
    node_size: int = 1  # the ranks that a node can hold
    precision: str = "fp32"

    @property
    def batch(self) -> int:
        return self.update.batch_size or 1

    @property
    def nodes(self) -> int:
        return ceil_div(self.ranks, self.node_size)

    @property
    def on_a_node(self) -> int:
        return min(self.ranks, self.node_size)

    @property
    def moments(self) -> int:
        return len(optimizer_named(self.update.optimizer).moment_names) + bool(self.update.ema)

    @property
    def suits_cannon(self) -> bool:
        is_by_matrix = optimizer_named(self.update.optimizer).needs_whole_matrices
        return self.outline.suits_cannon and not is_by_matrix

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
        updates *= optimizer_named(self.update.optimizer).relative_cost
        return Work(1, calls, multiplications, weights, activations, updates)

    def whole_model(self, rows: float) -> Work:
        return self.work(rows, self.outline.parameters.dense_size + self.table_values(rows))
