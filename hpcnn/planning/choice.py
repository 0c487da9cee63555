"""What --strategy auto means, how threads share a step, and whether a strategy fits in memory."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from hpcnn.config import ParallelConfig
from hpcnn.errors import UserError
from hpcnn.kernels import cpu
from hpcnn.parallel.grid.shape import GridShape
from hpcnn.parallel.memory import memory_of_a_rank
from hpcnn.parallel.world import World
from hpcnn.planning.counts import Case, Load
from hpcnn.planning.loads import load_of
from hpcnn.planning.machine import TYPICAL_PRICES, Machine
from hpcnn.planning.measuring import measure_network, measure_slowness

MEASURING_SECONDS = 0.008
MARGIN = 0.95  # so that noise seldom changes the choice, and with it the rounding of the result
ROWS_A_THREAD, CACHED_VALUES = 64, 1 << 20


class Choice(NamedTuple):
    parallel: ParallelConfig
    ranks: int  # that work
    launched: int
    reason: str | None = None  # "" if auto has none to give, and None for a named strategy

    def as_json(self) -> dict[str, Any] | None:
        stored = {name: value for name, value in self._asdict().items() if name != "parallel"}
        return None if self.reason is None else stored


def exact_cases(case: Case) -> Iterator[tuple[Case, Load]]:
    """Every way to get the one-rank result from this case's ranks, allreduce first."""
    for grid in GridShape.within(case.ranks):
        named = ParallelConfig("cannon", grid) if max(grid) > 1 else ParallelConfig("allreduce")
        if load := load_of(each := replace(case, parallel=named)):
            yield each, load


def fastest(timed: list[tuple[float, Case]]) -> tuple[float, Case]:
    """The first that is within the margin of the best."""
    least = min(seconds for seconds, _ in timed)
    return next(each for each in timed if MARGIN * each[0] <= least)


def _counts(case: Case, cpus: int) -> list[int]:
    """Fewer whole nodes, and then fewer ranks of one, descending."""
    powers = [1 << power for power in range(case.ranks.bit_length())]
    counts = {*(p * case.node_size for p in powers), *(p for p in powers if p < case.node_size)}
    counts |= {max(cpus // cpu.threads(), 1), case.ranks - case.ranks % case.node_size, case.ranks}
    return sorted((count for count in counts if 0 < count <= case.ranks), reverse=True)


def _cause(case: Case, is_crowded: bool) -> str:
    if is_crowded:
        return "they outnumber the cores. Name a --strategy to use them all the same"
    if case.nodes > 1:
        return "the network is too slow. More --members, or --strategy gossip, would use the rest"
    return "each has too little to do. More --members, or a larger batch, would use the rest"


def _choose(case: Case, machine: Machine, room: int, cpus: int | None) -> Choice:
    def crowding(ranks: int) -> float:
        return max(min(ranks, case.node_size) * cpu.threads() / cpus, 1) if cpus else 1

    counts = _counts(case, cpus) if cpus else [case.ranks]
    cases = [pair for count in counts for pair in exact_cases(replace(case, ranks=count))]
    # Resting ranks leave their memory to the others, but that is not counted on.
    fitting = [pair for pair in cases if pair[1].memory <= room]
    timed = [
        (machine.step_seconds(load) * crowding(each.ranks), each)
        for each, load in fitting or [min(cases, key=lambda pair: pair[1].kept)]
    ]
    seconds, best = fastest(timed)
    if best.ranks == case.ranks:
        return Choice(best.parallel, case.ranks, case.ranks, "")
    gain = min((s for s, each in timed if each.ranks == case.ranks), default=seconds) / seconds
    told = (
        f"auto trains this model on {best.ranks} of its {case.ranks} ranks. All would take "
        f"{gain:.1f} times as long, as {_cause(case, crowding(case.ranks) > 1 and case.nodes == 1)}"
    )
    return Choice(best.parallel, best.ranks, case.ranks, told)


def choose(world: World, case: Case, cpus: int | None, earlier: Choice | None) -> Choice:
    """Among the arrangements that give the one-rank result. Without `cpus`, all ranks work."""
    room = memory_of_a_rank(world)
    if earlier:
        load = load_of(replace(case, parallel=earlier.parallel, ranks=earlier.ranks))
        if load and (load.memory <= room or world.size == 1):
            return earlier
    # On one node nothing is timed, so that the same command gives the same bits.
    machine = Machine(TYPICAL_PRICES)
    if world.node_count > 1:
        machine = machine.slower(measure_slowness(world, case.precision))
        machine = replace(machine, network=measure_network(world, MEASURING_SECONDS))
    return world.on_root(lambda: _choose(case, machine, room, cpus))


def row_threads(case: Case, threads: int) -> int:
    """All of them, if each should take its own rows through a whole step, and else 1.

    That spares them a meeting in every kernel, but each then reads all the weights, and writes a
    whole gradient.
    """
    examples = case.batch // (threads * case.ranks)
    rows_each = min((layer.rows for layer in case.outline.layers), default=1)  # a sequence's tokens
    has_rows = examples * max(rows_each, 1) >= ROWS_A_THREAD
    is_small = case.outline.parameters.size <= CACHED_VALUES
    return threads if has_rows and is_small and case.update.accumulate == 1 else 1


def check_memory(world: World, case: Case) -> None:
    """Linux grants more memory than there is, and later kills the job without a word."""
    room, outline = memory_of_a_rank(world), case.outline
    load = load_of(replace(case, update=replace(case.update, batch_size=1)))
    if load and 4 * load.kept > room:
        remedy = "use --strategy cannon, on enough nodes" if case.suits_cannon else "ask for more"
        raise UserError(
            f"{outline.parameters.count:,} parameters do not fit a rank's memory, "
            f"needing {4e-9 * load.kept:.3g} GB of {room / 1e9:.3g}: {remedy}"
        )
