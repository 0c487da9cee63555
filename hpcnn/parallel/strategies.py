"""The strategies that --strategy names."""

from collections.abc import Callable

from hpcnn.parallel.allreduce import Allreduce
from hpcnn.parallel.cannon import Cannon
from hpcnn.parallel.strategy import Job, Strategy
from hpcnn.parallel.world import World

STRATEGIES: dict[str, Callable[[World, Job], Strategy]] = {
    "allreduce": Allreduce,
    "cannon": Cannon,
}
