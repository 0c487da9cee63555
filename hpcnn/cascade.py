"""Put a cheap model before a costly one, and tune which rows it passes on.

hpcnn cascade runs/small runs/large --data valid.csv --out runs/both
hpcnn predict runs/both new.csv
"""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING

from hpcnn import cli
from hpcnn.config import CascadeConfig

if TYPE_CHECKING:
    from hpcnn.parallel.world import World


def _cascade(config: CascadeConfig, world: "World") -> None:
    from hpcnn.parallel.cores import set_threads
    from hpcnn.tasks.cascade_tuning import tune

    set_threads(world, config.compute.threads)
    world.on_root(lambda: print(json.dumps(tune(config))))


def main(arguments: Sequence[str] | None = None) -> None:
    cli.run("cascade", __doc__, CascadeConfig, _cascade, arguments)


if __name__ == "__main__":
    main()
