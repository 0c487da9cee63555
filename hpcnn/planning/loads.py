"""What one step asks of a rank under each strategy."""

import math
from collections.abc import Callable
from dataclasses import replace

from hpcnn.parallel.grid.shape import GridShape
from hpcnn.parallel.local_steps import pieces_in
from hpcnn.parallel.mixers.compressors import compressor_for
from hpcnn.parallel.mixers.topology import neighbours
from hpcnn.planning.counts import Case, Load, Messages, Work
from hpcnn.planning.exact import exact_load
from hpcnn.system.arithmetic import ceil_div


def _allreduce(case: Case) -> Load:
    return exact_load(case, GridShape(1, 1))


def _cannon(case: Case) -> Load | None:
    grid = GridShape(*case.parallel.grid) if case.parallel.grid else GridShape.squarest(case.ranks)
    is_possible = case.suits_cannon and case.outline.layers
    return exact_load(case, grid) if is_possible and case.ranks % math.prod(grid) == 0 else None


def _workers(case: Case) -> int:
    return case.nodes if case.parallel.worker == "node" else case.ranks


def _local_steps(case: Case, exchange: Messages, mixed: float, copies: int = 0) -> Load:
    """`exchange` is that of a whole worker."""
    period, workers = case.parallel.period or 1, _workers(case)
    team, update = (
        case.ranks // workers,
        replace(case.update, batch_size=ceil_div(case.batch, workers)),
    )
    load = _allreduce(replace(case, update=update, ranks=team))
    # Mixing is about one more pass of the optimizer.
    work = load.work._replace(updates=load.work.updates + (workers > 1) * mixed / period / team)
    sent, turns, leaving = (count / period for count in exchange[:3])
    messages = Messages(sent / team, turns, leaving, *exchange[3:])
    kept = load.kept + (2 + copies) * case.outline.parameters.size / team
    return replace(load, work=work, messages=messages, kept=kept)


def _average(case: Case) -> Load:
    rows, workers = case.batch * (case.parallel.period or 1), _workers(case)
    mixed = case.outline.parameters.dense_size + int(case.table_values(rows))
    sent, leaving = (8 * mixed * (1 - 1 / count) for count in (workers, case.nodes))
    return _local_steps(case, Messages(sent, 2 * math.log2(workers), leaving), mixed)


def _gossip(case: Case) -> Load:
    parameters, settings, workers = case.outline.parameters, case.parallel, _workers(case)
    together = ceil_div(workers, case.nodes)
    links = [neighbours(str(settings.topology), worker, workers) for worker in range(together)]
    degree, leaving = len(links[0]), sum(other >= together for each in links for other in each)
    span, rows = range(parameters.size), 0.0
    if settings.mix_rows != "all":
        span = span[parameters.table_size :]
        rows = case.table_values(2 * case.batch / workers * (settings.period or 1))
    sent, is_compressed = len(span) + rows, settings.compress != "none"
    if is_compressed:
        sent = compressor_for(settings, len(span), pieces_in(parameters, span)[1]).message_size
        sent += rows / 4
    overlap = (0, 1) if is_compressed else (1, 0)
    exchange = Messages(4 * degree * sent, min(degree, 1), 4 * leaving * sent, *overlap)
    return _local_steps(case, exchange, len(span) + degree * rows, max(degree, 2) * is_compressed)


def _all_shares(share: Work, shares: int) -> Work:
    return Work(*(shares * count for count in share))


def _hogwild(case: Case) -> Load | None:
    if case.nodes > 1:
        return None
    shares, p = min(case.ranks, case.batch), case.outline.parameters
    work = case.whole_model(case.batch / shares)
    looks_ahead = case.ranks > 1  # which is about one more pass of the optimizer, and two copies
    work = work._replace(updates=work.updates + looks_ahead * p.dense_size)
    kept = (3 + case.moments) * p.size + 2 * looks_ahead * p.dense_size + work.activations
    return Load(_all_shares(work, shares), Messages(), kept, workers=case.ranks)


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
    remote = (case.ranks - case.on_a_node) / workers  # the share of them on other nodes
    served = Messages(
        sent / servers, 4 * shares, min(remote, 1) * sent / ceil_div(servers, case.node_size)
    )
    return Load(
        _all_shares(work, shares),
        Messages(sent / case.ranks, 4 * shares, remote * sent / case.nodes),
        (3 + case.moments) * p.size + max(work.activations, forecast),
        workers=workers,
        serial=(Work(updates=passes * values / servers), served),
    )


LOADS: dict[str, Callable[[Case], Load | None]] = {
    "allreduce": _allreduce,
    "cannon": _cannon,
    "gossip": _gossip,
    "average": _average,
    "server": _server,
    "hogwild": _hogwild,
}


def load_of(case: Case) -> Load | None:
    """None where the strategy cannot run, or has no counts here."""
    load = LOADS.get(str(case.parallel.strategy))
    return load(case) if load else None
