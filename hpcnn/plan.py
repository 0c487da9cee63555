"""Predict a run's time, memory and efficiency by rank count, and give the line that launches it.

  hpcnn plan --data digits.npz --hidden 4096,4096 --bandwidth 100
  srun -N 2 -n 2 hpcnn plan --data digits.npz      # measures the network too

It takes the options of train, with one thread a rank by default.
"""

import json
import sys
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from hpcnn import cli
from hpcnn.config import PlanConfig

if TYPE_CHECKING:
    from hpcnn.parallel.world import World


def _plan(flags: Sequence[str], config: PlanConfig, world: "World") -> None:
    from hpcnn.study.forecast import forecast

    found = forecast(config, world)
    if world.is_root:
        print(json.dumps(found.as_json(flags)) if config.json else found.as_text(flags))


def main(arguments: Sequence[str] | None = None) -> None:
    flags = sys.argv[1:] if arguments is None else arguments
    cli.run("plan", __doc__, PlanConfig, partial(_plan, flags), flags)


if __name__ == "__main__":
    main()
