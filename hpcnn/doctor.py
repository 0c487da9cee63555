"""Show the MPI library, ranks, cores and kernels that a launch really gets.

Start it as you would start training:  srun -n 4 hpcnn doctor
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

from hpcnn import cli
from hpcnn.config import DoctorConfig

if TYPE_CHECKING:
    from hpcnn.parallel.world import World


class RankReport(NamedTuple):
    rank: int
    node: str
    cpus: list[int]
    cores: set[str]
    threads: int
    kernel: str


def _ranges(numbers: list[int]) -> str:
    runs = (list(run) for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]))
    return ",".join(f"{r[0][1]}-{r[-1][1]}" if len(r) > 1 else str(r[0][1]) for r in runs)


def advice(reports: list[RankReport]) -> Iterator[str]:
    nodes = defaultdict(list)
    for report in reports:
        nodes[report.node].append(report)
    for node, here in nodes.items():
        cores = len({core for report in here for core in report.cores})
        threads = sum(report.threads for report in here)
        if threads > cores:
            yield (
                f"{node} runs {threads} threads on {cores} cores, so timings say nothing about "
                "scaling: start fewer ranks, or ask for more cores with --cpus-per-task"
            )
    if len({report.kernel for report in reports}) > 1:
        yield "ranks use different kernels, and the slowest sets the pace: use sbatch --constraint"


def _examine(config: DoctorConfig, world: "World") -> None:
    from hpcnn import kernels
    from hpcnn.parallel.cores import affinity, physical_cores, set_threads

    threads = set_threads(world, config.compute.threads).threads
    cpus = affinity()
    reports = world.allgather(
        RankReport(
            world.rank,
            world.node_name,
            sorted(cpus),
            physical_cores(cpus),
            threads,
            kernels.cpu.path(),
        )
    )
    if not world.is_root:
        return
    print(f"MPI        {world.library}")
    print(f"world      {world.size} ranks on {len({report.node for report in reports})} nodes")
    print(f"processor  {kernels.processor_name()}; can run {', '.join(kernels.cpu.paths())}")
    for report in reports:
        print(
            f"rank {report.rank:<5} {report.node}: cores {_ranges(report.cpus)}, "
            f"{report.threads} threads, kernel {report.kernel}"
        )
    print("\n".join(advice(reports)) or "the launch is sound")


def main(arguments: Sequence[str] | None = None) -> None:
    cli.run("doctor", __doc__, DoctorConfig, _examine, arguments)


if __name__ == "__main__":
    main()
