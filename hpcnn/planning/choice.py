"""Whether a strategy fits in memory, and which one --strategy auto means."""

from dataclasses import replace

from hpcnn.config import OptimizerConfig, ParallelConfig
from hpcnn.errors import UserError
from hpcnn.models.network import Network
from hpcnn.parallel.memory import memory_of_a_rank
from hpcnn.parallel.world import World
from hpcnn.planning.loads import Case, Load
from hpcnn.planning.machine import TYPICAL_PRICES, Machine
from hpcnn.planning.measuring import measure_links
from hpcnn.planning.outline import Outline

MEASURING_SECONDS = 0.004
MARGIN = 0.97  # so that noise seldom changes the choice, and with it the rounding of the result


def _is_faster(world: World, cannon: Load, allreduce: Load) -> bool:
    if cannon.messages.bytes >= allreduce.messages.bytes:  # and it has the smaller products too
        return False
    # Both do the same arithmetic, so only the network is worth the time to measure.
    machine = Machine(TYPICAL_PRICES, *measure_links(world, MEASURING_SECONDS))
    return machine.step_seconds(cannon) < MARGIN * machine.step_seconds(allreduce)


def choose(world: World, network: Network, update: OptimizerConfig, earlier: str | None) -> str:
    """allreduce or cannon, which both give the one-rank result.

    `earlier` is the strategy of the checkpoint that the run will resume.
    """
    if world.size == 1:
        return "cannon" if earlier == "cannon" else "allreduce"
    case = Case(Outline.of(network), update, ParallelConfig("allreduce"), world.size)
    allreduce, cannon = case.load(), replace(case, parallel=ParallelConfig("cannon")).load()
    if not (allreduce and cannon):
        return "allreduce"
    if allreduce.memory > max(memory_of_a_rank(world), cannon.memory):
        return "cannon"
    if earlier in ("allreduce", "cannon"):
        return earlier
    return "cannon" if _is_faster(world, cannon, allreduce) else "allreduce"


def check_memory(
    world: World, network: Network, update: OptimizerConfig, parallel: ParallelConfig
) -> None:
    """Linux grants more memory than there is, and later kills the job without a word."""
    outline, room = Outline.of(network), memory_of_a_rank(world)
    load = Case(outline, replace(update, batch_size=1), parallel, world.size).load()
    if load and 4 * load.kept > room:
        remedy = (
            "use --strategy cannon, on enough nodes" if outline.suits_cannon else "ask for more"
        )
        raise UserError(
            f"{outline.parameters.count:,} parameters do not fit a rank's memory, "
            f"needing {4e-9 * load.kept:.3g} GB of {room / 1e9:.3g}: {remedy}"
        )
