"""Options that say how the work is shared, and on what it runs."""

from dataclasses import dataclass, replace

from hpcnn.config import options as kinds
from hpcnn.config.catalogue import STRATEGIES
from hpcnn.config.options import Options, one_of, option
from hpcnn.errors import UserError

MOST_THREADS = 1024
STRATEGY_NAMES = tuple(STRATEGIES)
SETTINGS_OF = {
    "cannon": ["grid"],
    "gossip": ["worker", "period", "compress", "topk", "gamma", "topology", "mix_rows"],
    "server": ["servers", "max_staleness"],
    "average": ["worker", "period"],
}


@dataclass(frozen=True)
class ParallelConfig(Options):
    """Parallelism"""

    strategy: str | None = option(
        None,
        one_of("auto", *STRATEGY_NAMES),
        "how ranks share the work; by default auto, and cannon for the npt models",
    )
    grid: tuple[int, ...] | None = option(
        None, kinds.GRID, "cannon: by default the squarest; several smaller grids share each batch"
    )
    worker: str | None = option(
        None,
        one_of("rank", "node"),
        "gossip and average: what has its own copy of the model; by default each rank",
    )
    period: int | None = option(
        None, kinds.COUNT, "gossip and average: the steps between exchanges; by default 1 and 8"
    )
    compress: str | None = option(
        None, one_of("none", "sign", "topk"), "gossip: how to shorten messages; by default none"
    )
    topk: float | None = option(
        None, kinds.SHARE, "gossip: the share of values that topk sends; by default 0.01"
    )
    gamma: float | None = option(
        None,
        kinds.SHARE,
        "gossip: how strongly compressed messages pull; by default 0.4, or 0.1 with topk",
    )
    topology: str | None = option(
        None, one_of("ring", "torus", "exponential", "complete"), "gossip: by default ring"
    )
    mix_rows: str | None = option(
        None,
        one_of("touched", "all"),
        "gossip: which rows of an embedding table to mix; by default touched",
    )
    servers: int | None = option(None, kinds.COUNT, "server: the ranks that serve; by default 1")
    max_staleness: int | None = option(
        None,
        kinds.WHOLE,
        "server: recompute a gradient that more others have overtaken; by default 4 a worker",
    )


def owners_of(setting: str) -> list[str]:
    return [strategy for strategy, names in SETTINGS_OF.items() if setting in names]


def settings_for(strategy: str, given: ParallelConfig) -> ParallelConfig:
    """This strategy, with those of the given settings that are its own."""
    own = {name: getattr(given, name) for name in SETTINGS_OF.get(strategy, ())}
    return replace(ParallelConfig(strategy), **own)


@dataclass(frozen=True)
class ComputeConfig(Options):
    """Hardware"""

    precision: str = option(
        "fp32", one_of("fp32", "bf16", "int16", "int8"), "of the matrix products; weights stay fp32"
    )
    threads: int | None = option(
        None, kinds.COUNT, "threads a rank; by default its share of the cores"
    )
    device: str = option("cpu", one_of("cpu", "cuda"), "this version runs only on cpu")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.device != "cpu":
            raise UserError(f"--device {self.device}: this version of hpcnn has no GPU kernels")


@dataclass(frozen=True)
class DoctorConfig(Options):
    compute: ComputeConfig = ComputeConfig()
