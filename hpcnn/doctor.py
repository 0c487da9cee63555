"""Show the MPI library, ranks, cores and kernels that a launch really gets.

Start it as you would start training:  srun -n 4 hpcnn doctor
"""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

from hpcnn import cli
from hpcnn.config import DoctorConfig

if TYPE_CHECKING:
    from hpcnn.parallel.world import World


class Seat(NamedTuple):
    rank: int
    node: str
    cores: list[int]
    threads: int
    kernel: str


def _ranges(numbers: list[int]) -> str:
    runs = (list(run) for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]))
    return ",".join(f"{r[0][1]}-{r[-1][1]}" if len(r) > 1 else str(r[0][1]) for r in runs)


def advice(seats: list[Seat]) -> Iterator[str]:
    nodes = defaultdict(list)
    for seat in seats:
        nodes[seat.node].append(seat)
    for node, here in nodes.items():
        cores = len({core for seat in here for core in seat.cores})
        threads = sum(seat.threads for seat in here)
        if threads > cores:
            yield (
                f"{node} runs {threads} threads on {cores} cores, so timings say nothing about "
                "scaling: start fewer ranks, or ask for more cores with --cpus-per-task"
            )
    if len({seat.kernel for seat in seats}) > 1:
        yield "ranks use different kernels, and the slowest sets the pace: use sbatch --constraint"


def _examine(config: DoctorConfig, world: "World") -> None:
    from hpcnn import kernels
    from hpcnn.parallel.cores import claim_threads

    threads = claim_threads(world, config.compute.threads).threads
    cores = sorted(os.sched_getaffinity(0))
    seats = world.allgather(Seat(world.rank, world.node_name, cores, threads, kernels.cpu.path()))
    if not world.is_root:
        return
    print(f"MPI        {world.library}")
    print(f"world      {world.size} ranks on {len({seat.node for seat in seats})} nodes")
    print(f"processor  {kernels.processor_name()}; can run {', '.join(kernels.cpu.paths())}")
    for seat in seats:
        print(
            f"rank {seat.rank:<5} {seat.node}: cores {_ranges(seat.cores)}, "
            f"{seat.threads} threads, kernel {seat.kernel}"
        )
    print("\n".join(advice(seats)) or "the launch is sound")


def main(arguments: Sequence[str] | None = None) -> None:
    cli.run("doctor", __doc__, DoctorConfig, _examine, arguments)


if __name__ == "__main__":
    main()
