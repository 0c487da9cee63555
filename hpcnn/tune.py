"""Try many settings, on all ranks at once, and save an ensemble of the best.

  srun -n 64 hpcnn tune --data houses.csv --target price --trials 128 --out runs/houses

It takes the options of train, and does not vary those that are given. It resumes in the same way.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from hpcnn import cli
from hpcnn.config import TuneConfig

if TYPE_CHECKING:
    from hpcnn.parallel.world import World


def _tune(config: TuneConfig, world: "World") -> None:
    from hpcnn.training.launch import train

    train(config, world)


def main(arguments: Sequence[str] | None = None) -> None:
    cli.run("tune", __doc__, TuneConfig, _tune, arguments)


if __name__ == "__main__":
    main()
