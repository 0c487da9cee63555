"""The machine that a plan is for: what this launch measures, or what the options give."""

import os
import statistics
from dataclasses import replace
from time import perf_counter

from hpcnn import kernels
from hpcnn.config import ClusterConfig, ParallelConfig, PlanConfig
from hpcnn.data.corpus import Corpus
from hpcnn.parallel.world import LoneWorld, World
from hpcnn.planning.counts import Case
from hpcnn.planning.exact import one_rank_load
from hpcnn.planning.machine import TYPICAL_MEMORY, TYPICAL_NETWORK, Link, Machine
from hpcnn.planning.measuring import measure_memory, measure_network, measure_prices
from hpcnn.training.setup import settle, trainer_of

LINK_SECONDS = 0.3
TRIAL_SECONDS, LONGEST_TRIAL_STEP = 2.0, 1.0


def node_size(world: World, given: ClusterConfig) -> int:
    launched = round(world.max(world.node.size))
    fitting = (
        int(os.environ.get("SLURM_CPUS_ON_NODE", os.cpu_count() or 1)) // kernels.cpu.threads()
    )
    usual = world.broadcast(launched if world.node_count > 1 else max(launched, fitting))
    return given.ranks_per_node or usual


def _network(world: World, given: ClusterConfig) -> tuple[Link, str]:
    link, origin = TYPICAL_NETWORK, "assumed: run this on two nodes to measure"
    if world.node_count > 1 and not (given.latency and given.bandwidth):
        link, origin = measure_network(world, LINK_SECONDS), f"measured on {world.node_count} nodes"
    if not (given.latency or given.bandwidth):
        return link, origin
    latency = 1e-6 * (given.latency or 0) or link.latency
    bandwidth = 1e9 / 8 * (given.bandwidth or 0) or link.bandwidth
    origin = "given" if given.latency and given.bandwidth else f"one given, the other {origin}"
    return Link.straight(latency, bandwidth), origin


def _trial(config: PlanConfig, corpus: Corpus, machine: Machine, case: Case, world: World) -> float:
    """The real network's time over the prediction, which knows nothing of its zeros."""
    predicted = machine.step_seconds(one_rank_load(case))
    if predicted > LONGEST_TRIAL_STEP:
        return 1.0

    def measure() -> float:
        alone, lone = replace(config, parallel=ParallelConfig("allreduce"), out=None), LoneWorld()
        trainer, start, paces = (
            trainer_of(settle(alone, corpus, lone), lone),
            perf_counter(),
            list[float](),
        )
        while len(paces) < 2 or perf_counter() - start < TRIAL_SECONDS:
            if (step := trainer.strategy.step) >= trainer.schedule.total_steps:
                break
            effort = trainer.round(
                min(step + int(0.2 / predicted) + 1, trainer.schedule.total_steps)
            )
            paces.append(effort.seconds / (trainer.strategy.step - step))
        return float(statistics.median(paces[len(paces) // 2 :]))

    return world.max(world.on_each(measure)) / predicted


def machine_for(
    config: PlanConfig, corpus: Corpus, case: Case, room: int, world: World
) -> tuple[Machine, list[str]]:
    """`room` is a rank's memory in this launch."""
    given, precision = config.cluster, config.compute.precision
    network, origin = _network(world, given)
    memory = (
        measure_memory(world, LINK_SECONDS) if world.min(world.node.size) > 1 else TYPICAL_MEMORY
    )
    machine = Machine(measure_prices(world, case.update.optimizer, precision), network, memory)
    if given.gflops:
        machine = machine.with_gflops(given.gflops)
    elif one_rank_load(case).memory < room / 2:
        machine = machine.slower(_trial(config, corpus, machine, case, world))
    computing = "given" if given.gflops else f"measured on {kernels.processor_name()}"
    speed = f"{machine.gflops:.0f} Gop/s in {precision} ({computing})"
    link = f"{1e6 * network.latency:.3g} microseconds, {8e-9 * network.bandwidth:.3g} Gbit/s"
    return machine, [
        f"  a rank: {kernels.cpu.threads()} threads, {speed}",
        f"  a node: {case.node_size} ranks, and a link of {link} ({origin})",
    ]
