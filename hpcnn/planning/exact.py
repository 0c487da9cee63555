"""What one step asks of a rank under allreduce, which is a grid of 1 x 1, and under cannon."""

import math
from dataclasses import replace

import numpy as np

from hpcnn.autodiff.layer import precision_of
from hpcnn.parallel.grid.shape import GridShape
from hpcnn.planning.counts import Case, Load, Messages, Sharing
from hpcnn.system.arithmetic import ceil_div

POSTING = 0.25  # of a latency, for each further node that a rank sends to at once
GRID_COVER = 0.4  # the first panel of a product has nothing to send yet


def _moved(case: Case, grid: GridShape, width: int, axis: int, phase: int) -> int:
    """The values that change rank between whole rows and windows."""
    places = np.arange(case.ranks) // (case.ranks // math.prod(grid))
    rows = np.diff(case.batch * np.arange(case.ranks + 1) // case.ranks)
    columns = np.diff(width * np.arange(grid[axis] + 1) // grid[axis])[grid.coords(places)[axis]]
    stay = rows * columns * grid.holds_share(phase, axis, places, places)
    return case.batch * width - int(stay.sum())


def _grid_traffic(case: Case, grid: GridShape) -> tuple[Messages, Sharing]:
    layers, size = case.outline.layers, math.prod(grid)
    together = size if case.nodes == 1 else max(case.node_size * size // case.ranks, 1)
    is_shared = together >= size, together % grid.width == 0  # the ring along each axis
    leaving = min(grid.width / together, 1), 1 / together  # the share of its hops that leave a node
    sent = crossing = shared = turns = 0.0
    moved, axis, phase = _moved(case, grid, layers[0].inputs, 0, 0), 0, 0
    for number, layer in enumerate(layers):
        hops, is_fp32 = grid[1 - axis] - 1, precision_of(layer[:2], case.precision) == "fp32"
        # x goes out and all but its last hop back, dx comes back, and y and dy go one way each.
        x = layer.inputs * (hops + max(hops - 1, 0) + (hops if number else 0))
        for ring, width in (1 - axis, x), (axis, layer.outputs * 2 * (grid[axis] - 1)):
            if is_shared[ring]:
                shared += case.batch * layer.rows * width
            elif width:
                sent += (payload := case.batch * layer.rows * width * (4 if is_fp32 else 2))
                crossing, turns = crossing + payload * leaving[ring], turns + 2 * (grid[ring] - 1)
        axis, phase = 1 - axis, grid.result_phase(phase, axis)
    moved += 2 * _moved(case, grid, layers[-1].outputs, axis, phase)
    # Between the layers of a sequence are attention and norms, which need whole rows.
    moved += sum(round(2 * case.batch * n * (k + m)) for k, m, n in layers if n > 1)
    if together >= size:
        shared += moved
        moved = 0
    barriers = bool(shared) * 2 * len(layers) * (grid.panels + 1)
    sharing = Sharing(shared / case.ranks, barriers * math.log2(min(together, size)))
    shifts = Messages(sent / case.ranks, turns, crossing / case.nodes, 0.1, GRID_COVER)
    return shifts + Messages(
        4 * moved / case.ranks, 3 * bool(moved), 4 * moved / case.nodes
    ), sharing


def _lanes(case: Case, replicas: int) -> int:
    """The size of the smallest team."""
    return replicas % case.node_size or case.node_size


def _sum_traffic(case: Case, size: float, replicas: int) -> tuple[Messages, Sharing]:
    """Of the gradient of so many dense values, and of the tables."""
    team, nodes = min(replicas, case.node_size), ceil_div(replicas, case.node_size)
    parameters, rows = case.outline.parameters, case.table_values(case.batch)
    buckets = parameters.buckets(replicas) if nodes > 1 else [range(parameters.dense_size)]
    summed = size * team / _lanes(case, replicas)
    others = (size + summed + 3 * rows / team) * (1 - 1 / team)
    sharing = Sharing(others, 2 * len(buckets) * math.log2(team))
    if nodes == 1:
        return Messages(), sharing
    width = (4 if case.precision == "fp32" else 2) * (1 - 1 / nodes)
    first, last = (len(buckets[end]) / max(parameters.dense_size, 1) for end in (0, -1))
    dense, tables = 2 * width * size, width * (case.table_values(case.batch / nodes) + rows)
    turns = 2 * (math.log2(nodes) + (nodes - 2) * POSTING)
    # The first bucket is complete last, and needed first. The last one's work hides nothing.
    messages = Messages(dense / team, turns * len(buckets), dense, first, 1 - last)
    return messages + Messages(tables / team, turns * bool(tables), tables), sharing


def exact_load(case: Case, grid: GridShape) -> Load:
    p, blocks = case.outline.parameters, math.prod(grid)
    replicas, size = case.ranks // blocks, p.dense_size / blocks
    team = min(replicas, case.node_size)
    messages, sharing = _sum_traffic(case, size, replicas)
    rows, updates = (
        ceil_div(case.batch, replicas),
        size / (_lanes(case, replicas) * ceil_div(replicas, team)),
    )
    work = case.work(rows, updates + case.table_values(case.batch) / team, grid)
    activations = work.activations
    if blocks > 1:
        shifts, more = _grid_traffic(case, grid)
        messages, sharing = messages + shifts, Sharing(*np.add(sharing, more))
        widths = sum((layer.inputs + layer.outputs) * layer.rows for layer in case.outline.layers)
        activations = 2 * case.batch * widths / case.ranks
    whole = (size + p.table_size) / team  # the weights, and while they are saved one moment
    boxes = 2 * size / team * (replicas > team)
    state = case.moments * (updates + p.table_size / team)
    return Load(work, messages, 2 * whole + size + boxes + state + activations, sharing)


def one_rank_load(case: Case) -> Load:
    return exact_load(replace(case, ranks=1), GridShape(1, 1))
