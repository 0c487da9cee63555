"""The predicted time, memory and efficiency of a run, by strategy and rank count."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from hpcnn.config import SETTINGS_OF, ClusterConfig, ParallelConfig, PlanConfig, settings_for
from hpcnn.config.catalogue import EXACT
from hpcnn.config.flags import without
from hpcnn.config.options import all_options
from hpcnn.errors import UserError
from hpcnn.kernels import cpu
from hpcnn.models.recording import network_of
from hpcnn.parallel.cores import set_threads
from hpcnn.parallel.memory import memory_of_a_rank
from hpcnn.parallel.world import World
from hpcnn.planning.choice import exact_cases, fastest
from hpcnn.planning.counts import Case, Load
from hpcnn.planning.exact import one_rank_load
from hpcnn.planning.loads import LOADS, load_of
from hpcnn.planning.machine import Machine
from hpcnn.planning.outline import Outline
from hpcnn.study.basis import machine_for, node_size
from hpcnn.study.columns import aligned
from hpcnn.system import launcher
from hpcnn.system.arithmetic import ceil_div
from hpcnn.training import defaults, preparation

MOST_RANKS = 4096
LEAST_EFFICIENCY = 0.7


class Prediction(NamedTuple):
    strategy: str
    grid: str | None
    ranks: int
    step_seconds: float
    seconds: float
    speedup: float
    efficiency: float
    bytes_a_step: float
    memory: float
    fits: bool

    def as_cells(self) -> list[str]:
        figures = (1e3 * self.step_seconds, self.seconds, self.speedup, self.efficiency)
        sizes = f"{self.bytes_a_step / 1e6:.3f}", f"{self.memory / 1e6:,.0f}"
        name, note = f"{self.strategy} {self.grid or ''}", "" if self.fits else "does not fit"
        return [name, str(self.ranks), *(f"{x:,.2f}" for x in figures), *sizes, note]


def _advised(rows: Sequence[Prediction]) -> Prediction | None:
    """The fastest that is efficient enough, or else the smallest that fits."""
    fitting = [row for row in rows if row.fits]
    efficient = [row for row in fitting if row.efficiency >= LEAST_EFFICIENCY]
    return min(efficient or fitting[:1], key=lambda row: row.seconds, default=None)


@dataclass(frozen=True)
class Forecast:
    basis: list[str]
    rows: list[Prediction]
    best: list[Prediction]  # for each count, of the strategies that the options allow
    alone: Prediction
    node_size: int
    model: str | None  # one that train would choose only if it were given no strategy

    @property
    def advised(self) -> Prediction | None:
        """Never a slowdown, unless one rank cannot hold the model."""
        found = _advised(self.best)
        return self.alone if self.alone.fits and not (found and found.speedup > 1) else found

    def _by_strategy(self) -> Iterator[Prediction]:
        for strategy in LOADS:
            found = _advised([row for row in self.rows if row.strategy == strategy])
            if found and (found.speedup > 0.99 or not self.alone.fits):
                yield found

    def launch(self, flags: Sequence[str]) -> str | None:
        """From the flags that plan was given."""
        if not (row := self.advised):
            return None
        words = ["srun", "-N", ceil_div(row.ranks, self.node_size), "-n", row.ranks]
        own = SETTINGS_OF.get(row.strategy, [])
        others = {name for names in SETTINGS_OF.values() for name in names if name not in own}
        dropped = {"strategy", "grid", "json", *all_options(ClusterConfig), *others}
        flags = without(flags, PlanConfig, dropped)
        words += ["-c", cpu.threads(), "python", "-m", "hpcnn.train", *flags]
        words += ["--model", self.model] if self.model else []
        words += ["--strategy", row.strategy, *(["--grid", row.grid] if row.grid else [])]
        return shlex.join(map(str, words))

    def as_json(self, flags: Sequence[str]) -> dict[str, object]:
        return {
            "predicted": True,
            "basis": self.basis,
            "rows": [row._asdict() for row in self.rows],
            "advised_ranks": {row.strategy: row.ranks for row in self._by_strategy()},
            "advised": self.advised and self.advised._asdict(),
            "launch": self.launch(flags),
        }

    def as_text(self, flags: Sequence[str]) -> str:
        """It leaves out the counts that are far beyond any use."""
        row, header = self.advised, ["strategy", "P", "step, ms", "T_P, s", "S_P", "efficiency"]
        shown = [each for each in self.best if not row or each.ranks <= 8 * row.ranks] or self.best
        table = [[*header, "MB sent a step", "MB a rank", ""], *(r.as_cells() for r in shown[-12:])]
        verdict = ["No count of ranks fits: ask for more memory a rank, or give more --ranks."]
        if row:
            rule = f"the fastest with an efficiency of {LEAST_EFFICIENCY} or more"
            if row.efficiency < LEAST_EFFICIENCY:
                rule = (
                    "the fewest that fit"
                    if not self.alone.fits
                    else "the fewest that were asked for"
                )
            elif row.ranks == 1:
                rule = f"as no row above has an efficiency of {LEAST_EFFICIENCY} on more"
            verdict = [f"Use P = {row.ranks}, {rule}. It takes about {row.seconds:,.1f} s:"]
            verdict.append(str(self.launch(flags)))
        lines = ["Predictions, not measurements, from:", *self.basis, "", aligned(table), ""]
        return "\n".join(lines + verdict)


def _cases(case: Case, given: ParallelConfig, machine: Machine, room: float) -> Iterator[Case]:
    """One for each strategy that the options allow. Unless named, cannon has its best grid."""
    named = given.strategy or ("cannon" if given.grid else None)
    for strategy in EXACT if named == "auto" else [named] if named else LOADS:
        own = replace(case, parallel=defaults.parallel_defaults(settings_for(strategy, given)))
        if strategy == "cannon" and not (given.grid or named == "cannon"):
            grids = list(exact_cases(case))[1:]
            fitting = [pair for pair in grids if pair[1].memory <= room] or grids[-1:]
            timed = [(machine.step_seconds(load), each) for each, load in fitting]
            own = fastest(timed)[1] if timed else own
        yield own


def forecast(config: PlanConfig, world: World) -> Forecast:
    given, named, members = config.cluster, config.parallel.strategy, config.members
    if max(given.ranks, default=0) > MOST_RANKS:
        raise UserError(f"plan predicts up to {MOST_RANKS:,} ranks, not {max(given.ranks):,}")
    inherited, encoding = preparation.inherit(config, world)
    corpus = preparation.load_corpus(inherited, world, encoding)
    with_strategy = defaults.with_model(
        replace(inherited, parallel=ParallelConfig("allreduce")), corpus
    )
    inherited = defaults.with_model(inherited, corpus)
    model = None if inherited.network == with_strategy.network else inherited.network.model
    alone = defaults.resolve(replace(inherited, parallel=ParallelConfig("allreduce")), corpus, 1)
    schedule = preparation.schedule_of(alone, corpus)
    outline = Outline.of(network_of(alone.network, corpus.encoding, alone.code))
    set_threads(world, config.compute.threads or launcher.thread_limit() or 1)
    update, each = replace(alone.update, batch_size=schedule.full_batch), node_size(world, given)
    one_rank = Case(outline, update, alone.parallel, 1, each, config.compute.precision)
    room: float = memory_of_a_rank(world)
    machine, basis = machine_for(inherited, corpus, one_rank, int(room), world)
    room = 1e9 * (given.memory or 0) or room * world.ranks_on_node / max(each, world.ranks_on_node)
    steps, t_1 = schedule.total_steps, machine.step_seconds(one_rank_load(one_rank))
    basis.append(f"  memory: {room / 1e9:.3g} GB a rank")
    basis.append(f"  run: {steps:,} steps of {schedule.full_batch:,} rows, with no early stop")

    def predicted(case: Case, load: Load, ranks: int) -> Prediction:
        """The case is that of one member, and so many ranks take all the members."""
        step = machine.step_seconds(load) * ceil_div(members, min(members, ranks))
        grid, speedup = "x".join(map(str, case.parallel.grid or ())) or None, members * t_1 / step
        figures = step, step * steps, speedup, speedup / ranks, load.messages.bytes, load.memory
        return Prediction(str(case.parallel.strategy), grid, ranks, *figures, load.memory <= room)

    powers = [1 << power for power in range(MOST_RANKS.bit_length())]
    usual = {members * n for p in powers for n in (min(p, each), p * each)} | {1}
    rows, best = [], []
    for ranks in sorted(set(given.ranks) or {n for n in usual if n <= MOST_RANKS}):
        member = replace(one_rank, ranks=max(ranks // members, 1))
        cases = _cases(member, config.parallel, machine, room)
        found = [predicted(case, load, ranks) for case in cases if (load := load_of(case))]
        allowed = [row for row in found if named or row.strategy in EXACT]
        rows += found
        best += sorted(allowed, key=lambda row: (not row.fits, row.step_seconds))[:1]
    if not best:
        raise UserError(f"--strategy {named or 'cannon'} cannot train this model on those --ranks")
    return Forecast(basis, rows, best, predicted(one_rank, one_rank_load(one_rank), 1), each, model)
