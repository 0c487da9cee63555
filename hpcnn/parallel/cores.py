"""How many threads a rank may run."""

import os
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from threadpoolctl import ThreadpoolController

from hpcnn import launcher
from hpcnn.config import MOST_THREADS
from hpcnn.errors import UserError
from hpcnn.kernels import cpu
from hpcnn.parallel.world import World


class Seating(NamedTuple):
    threads: int  # of this rank
    nodes: int
    cores: int  # that the ranks of the job may run on


def fair_share(mine: set[int], everyones: list[set[int]]) -> int:
    """The cores that a rank is bound to, each divided among the ranks that are bound to it."""
    sharers = Counter(core for cores in everyones for core in cores)
    return max(1, int(sum(1 / sharers[core] for core in mine) + 1e-6))


def claim_threads(world: World, asked: int | None) -> Seating:
    """Set the threads of the kernels, and among several ranks hold any BLAS to as many."""
    if asked and asked > MOST_THREADS:
        raise UserError(f"--threads can be at most {MOST_THREADS}, not {asked}")
    mine = os.sched_getaffinity(0)
    # Ranks in separate containers look like separate nodes to MPI, yet share one kernel's cores.
    machine = Path("/proc/sys/kernel/random/boot_id").read_text()
    seats = world.allgather((machine, mine))
    share = fair_share(mine, [cores for other, cores in seats if other == machine])
    threads = asked or min(share, launcher.thread_limit() or share)
    cpu.use_threads(threads)
    if world.size > 1:
        for library in ThreadpoolController().select(user_api="blas").lib_controllers:
            library.set_num_threads(min(threads, library.num_threads))
    cores = {(node, core) for node, own in seats for core in own}
    return Seating(threads, len({node for node, _ in seats}), len(cores))
