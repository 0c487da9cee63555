"""The options of plan and scaling."""

from dataclasses import dataclass
from pathlib import Path

from hpcnn.config import options as kinds
from hpcnn.config.data import SpellingConfig
from hpcnn.config.options import Options, one_of, option, some_of
from hpcnn.config.ranks import STRATEGY_NAMES
from hpcnn.config.training import TrainConfig


@dataclass(frozen=True)
class ClusterConfig(Options):
    """The cluster to predict for; by default what this launch measures"""

    ranks: tuple[int, ...] = option((), kinds.RANKS, "by default the powers of 2 up to 4,096")
    ranks_per_node: int | None = option(
        None, kinds.COUNT, "by default as in this launch, or on one node as its cores allow"
    )
    gflops: float | None = option(None, kinds.POSITIVE, "a rank's product rate, in Gop/s")
    latency: float | None = option(None, kinds.POSITIVE, "of a message, in microseconds")
    bandwidth: float | None = option(None, kinds.POSITIVE, "out of each node, in Gbit/s")
    memory: float | None = option(None, kinds.POSITIVE, "of a rank, in GB")


@dataclass(frozen=True)
class PlanConfig(TrainConfig):
    json: bool = option(False, kinds.SWITCH, "print JSON in place of a table")
    cluster: ClusterConfig = ClusterConfig()


@dataclass(frozen=True)
class SiteConfig(Options):
    """SLURM"""

    account: str | None = option(None, kinds.TEXT, "the account to charge")
    partition: str | None = option(None, kinds.TEXT, "the partition to run in")
    nodes: int | None = option(None, kinds.COUNT, "spread each run's ranks over so many nodes")
    time: str | None = option(None, kinds.TEXT, "each job's time limit, as sbatch takes it")
    modules: tuple[str, ...] = option((), kinds.WORDS, "modules that each job loads")
    mpi: str | None = option(None, kinds.TEXT, "srun's plugin, such as pmi2 or pmix")
    share_nodes: bool = option(
        False, kinds.SWITCH, "do not ask for whole nodes; costs less, times worse"
    )
    sbatch: str | None = option(None, kinds.TEXT, "more options, as in --sbatch='--qos=debug'")


@dataclass(frozen=True)
class ScalingConfig(Options):
    ranks: tuple[int, ...] = option((), kinds.RANKS, "the rank counts to measure")
    out: Path | None = option(None, kinds.PATH, "the study's folder")
    strategies: tuple[str, ...] = option(
        (), some_of(*STRATEGY_NAMES), "a curve for each; by default that of the train flags"
    )
    repeats: int = option(3, kinds.COUNT, "the runs at each point")
    weak: bool = option(False, kinds.SWITCH, "grow the batch and the work with the ranks")
    threads: int | None = option(None, kinds.COUNT, "threads a rank; by default 1")
    launcher: str = option(
        "auto",
        one_of("auto", "mpiexec", "srun", "sbatch"),
        "auto is srun within a job, sbatch where there is SLURM, and else mpiexec",
    )
    dry_run: bool = option(False, kinds.SWITCH, "only show what would be run or submitted")
    wait: bool = option(False, kinds.SWITCH, "return only when the submitted jobs have ended")
    site: SiteConfig = SiteConfig()


@dataclass(frozen=True)
class ReportConfig(Options):
    study: Path = option(
        Path(), kinds.PATH, "a study's folder, or a table of ranks and seconds", positional=True
    )
    json: bool = option(False, kinds.SWITCH, "print JSON in place of a table")
    out: Path | None = option(
        None, kinds.PATH, "the folder for report.html, .csv and .json; by default the study's"
    )
    spelling: SpellingConfig = SpellingConfig()
