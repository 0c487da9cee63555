"""How many threads a rank may run."""

import ctypes
import os
import zlib
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from threadpoolctl import ThreadpoolController

from hpcnn.config import MOST_THREADS
from hpcnn.errors import UserError
from hpcnn.kernels import BINDING_VARIABLES, cpu
from hpcnn.parallel.world import World
from hpcnn.system import launcher

TOPOLOGY = "/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"


class Resources(NamedTuple):
    threads: int  # of this rank
    nodes: int
    cores: int  # physical ones, that the ranks of the job may run on
    cpus: int  # that those on this rank's machine may run on


def fair_share(mine: set[int], everyones: list[set[int]]) -> int:
    """The CPUs that a rank is bound to, each divided among the ranks that are bound to it."""
    sharers = Counter(core for cores in everyones for core in cores)
    return max(1, int(sum(1 / sharers[core] for core in mine) + 1e-6))


def physical_cores(cpus: set[int]) -> set[str]:
    """A name for each. The hyperthreads of a core share its arithmetic."""

    def core_of(number: int) -> str:
        with suppress(OSError):
            return Path(TOPOLOGY.format(number)).read_text()
        return str(number)

    return set(map(core_of, cpus))


def affinity() -> set[int]:
    """Another library's OpenMP may have bound this thread to the first of the rank's places."""
    cpus = os.sched_getaffinity(0)
    if os.environ.keys() & BINDING_VARIABLES:
        for library in ThreadpoolController().select(user_api="openmp").lib_controllers:
            for place in range(library.dynlib.omp_get_num_places()):
                ids = (ctypes.c_int * library.dynlib.omp_get_place_num_procs(place))()
                library.dynlib.omp_get_place_proc_ids(place, ids)
                cpus |= set(ids)
        os.sched_setaffinity(0, cpus)
    return cpus


def set_threads(world: World, asked: int | None) -> Resources:
    """Set the threads of the kernels, and among several ranks hold any BLAS to as many."""
    if asked and asked > MOST_THREADS:
        raise UserError(f"--threads can be at most {MOST_THREADS}, not {asked}")
    mine = affinity()
    # Ranks in separate containers look like separate nodes to MPI, yet share one kernel's cores.
    machine = Path("/proc/sys/kernel/random/boot_id").read_text()
    with world.split(zlib.crc32(machine.encode()) >> 1) as nearby:
        everyones = nearby.allgather((machine, mine, physical_cores(mine)))
    everyones = [each for each in everyones if each[0] == machine]
    neighbours = [cpus for _, cpus, _ in everyones]
    share = fair_share(mine, neighbours)
    if len(neighbours) < world.ranks_on_node:  # the job's other ranks are at work of their own
        share = min(share, max(len(os.sched_getaffinity(os.getppid())) // world.ranks_on_node, 1))
    threads = asked or min(share, launcher.thread_limit() or share)
    cpu.use_threads(1 if launcher.is_forked() else threads)
    if world.size > 1:
        for library in ThreadpoolController().select(user_api="blas").lib_controllers:
            library.set_num_threads(min(threads, library.num_threads))
    cores = len(set[str]().union(*(own for _, _, own in everyones)))
    nodes, all_cores = map(round, world.sums(1 / len(neighbours), cores / len(neighbours)))
    cpus = len(set[int]().union(*neighbours))
    cpu.set_crowded(len(neighbours) * cpu.threads() > cpus)
    return Resources(cpu.threads(), nodes, all_cores, cpus)
