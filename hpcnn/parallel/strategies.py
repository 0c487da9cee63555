"""The strategies that --strategy names."""

from collections.abc import Callable

from hpcnn.parallel.allreduce import Allreduce
from hpcnn.parallel.average import Average
from hpcnn.parallel.cannon import Cannon
from hpcnn.parallel.gossip import gossip
from hpcnn.parallel.hogwild import Hogwild
from hpcnn.parallel.server import Server
from hpcnn.parallel.strategy import Job, Strategy
from hpcnn.parallel.world import World

STRATEGIES: dict[str, Callable[[World, Job], Strategy]] = {
    "allreduce": Allreduce,
    "cannon": Cannon,
    "gossip": gossip,
    "server": Server,
    "hogwild": Hogwild,
    "average": Average,
}
