"""The predicted time, memory and efficiency of a run, by strategy and rank count."""

import os
from dataclasses import dataclass, replace
from typing import NamedTuple

from hpcnn import kernels
from hpcnn.config import ClusterConfig, PlanConfig, settings_for
from hpcnn.errors import UserError
from hpcnn.models.recording import network_of
from hpcnn.parallel.cores import set_threads
from hpcnn.parallel.memory import memory_of_a_rank
from hpcnn.parallel.world import World
from hpcnn.planning.loads import LOADS, Case
from hpcnn.planning.machine import TYPICAL_LINK, Link, Machine
from hpcnn.planning.measuring import measure_links, measure_prices
from hpcnn.planning.outline import Outline
from hpcnn.study.columns import aligned
from hpcnn.system import launcher
from hpcnn.training import defaults, preparation

MOST_RANKS = 4096
LINK_SECONDS = 0.3
LEAST_EFFICIENCY = 0.7


class Prediction(NamedTuple):
    strategy: str
    ranks: int
    step_seconds: float
    seconds: float
    speedup: float
    efficiency: float
    bytes_a_step: float
    memory: float
    fits: bool


@dataclass(frozen=True)
class Forecast:
    basis: list[str]
    rows: list[Prediction]

    def advised(self, strategy: str) -> Prediction | None:
        """The fastest that is efficient enough, or else the smallest that fits."""
        rows = [row for row in self.rows if row.strategy == strategy and row.fits]
        efficient = [row for row in rows if row.efficiency >= LEAST_EFFICIENCY]
        return min(efficient or rows[:1], key=lambda row: row.seconds, default=None)

    def as_json(self) -> dict[str, object]:
        advised = filter(None, map(self.advised, LOADS))
        return {
            "predicted": True,
            "basis": self.basis,
            "rows": [row._asdict() for row in self.rows],
            "advised_ranks": {row.strategy: row.ranks for row in advised},
        }

    def as_text(self) -> str:
        table = [["strategy", "P", "step, ms", "T_P, s", "S_P", "efficiency", "MB sent a step"]]
        table[0] += ["MB a rank", ""]
        advised = set(map(self.advised, LOADS))
        for row in self.rows:
            figures = (1e3 * row.step_seconds, row.seconds, row.speedup, row.efficiency)
            note = "advised" if row in advised else "" if row.fits else "does not fit"
            sizes = f"{row.bytes_a_step / 1e6:.3f}", f"{row.memory / 1e6:,.0f}"
            table.append(
                [row.strategy, str(row.ranks), *(f"{x:,.2f}" for x in figures), *sizes, note]
            )
        return "\n".join(["Predictions, not measurements, from:", *self.basis, "", aligned(table)])


def _links(world: World, given: ClusterConfig) -> tuple[list[Link], str]:
    if world.size > 1 and not (given.latency and given.bandwidth):
        links = measure_links(world, LINK_SECONDS)
        where = "within one node" if world.node.size == world.size else "across nodes"
        origin = f"measured on {world.size} ranks {where}"
    else:
        links, origin = [TYPICAL_LINK] * 2, "assumed: run this on two nodes to measure"
    if not (given.latency or given.bandwidth):
        return links, origin
    latency = 1e-6 * (given.latency or 0) or links[0].latency
    bandwidth = 1e9 / 8 * (given.bandwidth or 0) or links[0].bandwidth
    origin = "given" if given.latency and given.bandwidth else f"one given, the other {origin}"
    return [Link.straight(latency, bandwidth)] * 2, origin


def _machine(config: PlanConfig, optimizer: str | None, world: World) -> tuple[Machine, list[str]]:
    given, precision = config.cluster, config.compute.precision
    threads = set_threads(world, config.compute.threads or launcher.thread_limit() or 1).threads
    links, origin = _links(world, given)
    machine = Machine(measure_prices(world, optimizer, precision), *links)
    machine = machine.with_gflops(given.gflops) if given.gflops else machine
    computing = "given" if given.gflops else f"measured on {kernels.processor_name()}"
    latency, bandwidth = machine.plain.latency, machine.plain.bandwidth
    return machine, [
        f"  a rank: {threads} threads, {machine.gflops:.0f} Gop/s in {precision} ({computing})",
        f"  network: {1e6 * latency:.3g} microseconds, {8e-9 * bandwidth:.3g} Gbit/s ({origin})",
    ]


def forecast(config: PlanConfig, world: World) -> Forecast:
    counts = config.cluster.ranks or [1 << power for power in range(MOST_RANKS.bit_length())]
    if max(counts) > MOST_RANKS:
        raise UserError(f"plan predicts up to {MOST_RANKS:,} ranks, not {max(counts):,}")
    named = config.parallel.strategy
    strategies = ["allreduce", "cannon"] if named == "auto" else [named] if named else list(LOADS)
    inherited, encoding = preparation.inherit(config, world)
    corpus = preparation.load_corpus(inherited, world, encoding)
    alone = defaults.resolve(
        replace(inherited, parallel=settings_for("allreduce", config.parallel)), corpus, 1
    )
    schedule = preparation.schedule_of(alone, corpus)
    outline = Outline.of(network_of(alone.network, corpus.encoding, alone.code))
    update = replace(alone.update, batch_size=schedule.full_batch)
    machine, basis = _machine(config, update.optimizer, world)
    room = 1e9 * (config.cluster.memory or 0) or memory_of_a_rank(world)
    steps = schedule.total_steps
    basis.append(f"  memory: {room / 1e9:.3g} GB a rank")
    basis.append(f"  run: {steps:,} steps of {schedule.full_batch:,} rows, with no early stop")
    one_rank = Case(outline, update, alone.parallel, 1).load()
    assert one_rank
    rows = []
    for strategy in strategies:
        parallel = defaults.parallel_defaults(settings_for(strategy, config.parallel))
        most = (os.cpu_count() or 1) if strategy == "hogwild" else MOST_RANKS
        for ranks in sorted({count for count in counts if count <= most}):
            if load := Case(outline, update, parallel, ranks).load():
                step = machine.step_seconds(load)
                speedup = machine.step_seconds(one_rank) / step
                figures = step, step * steps, speedup, speedup / ranks, load.messages.bytes
                rows.append(Prediction(strategy, ranks, *figures, load.memory, load.memory <= room))
    if not rows:
        raise UserError(f"--strategy {named} cannot train this model on those --ranks")
    return Forecast(basis, rows)
