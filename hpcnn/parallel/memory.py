"""How much memory a rank may use."""

import os
import resource
from contextlib import suppress
from pathlib import Path

from hpcnn.parallel.world import World


def _node_limit() -> int:
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    # SLURM and containers both enforce theirs through a control group, or one of its parents.
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controller, name = line.split(":", 2)
        file = "memory.limit_in_bytes" if controller else "memory.max"
        for group in (Path(name), *Path(name).parents):
            with suppress(OSError, ValueError):
                limits.append(int(Path(f"/sys/fs/cgroup/{controller}{group}", file).read_text()))
    each_cpu, cpus = (int(os.environ.get(f"SLURM_{n}", 0)) for n in ("MEM_PER_CPU", "CPUS_ON_NODE"))
    megabytes = int(os.environ.get("SLURM_MEM_PER_NODE", each_cpu * cpus))
    return min(*limits, megabytes << 20 or limits[0])


def memory_of_a_rank(world: World) -> int:
    """In bytes, on the rank that has least."""
    share = _node_limit() // world.ranks_on_node
    own = resource.getrlimit(resource.RLIMIT_AS)[0]
    return int(world.min(share if own == resource.RLIM_INFINITY else min(share, own)))
