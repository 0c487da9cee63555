"""Train a network, alone or under mpiexec or srun.

  srun -n 64 python -m hpcnn.train
  mpiexec -n 2 python -m hpcnn.train --data digits.npz --hidden 512,512 --out runs/digits

Exit status: 0 finished, 2 bad options or data, 75 stopped and ready to resume, 1 anything else.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from hpcnn import cli
from hpcnn.config import TrainConfig

if TYPE_CHECKING:
    from hpcnn.parallel.world import World


def _train(config: TrainConfig, world: "World") -> None:
    from hpcnn.training.launch import train

    train(config, world)


def main(arguments: Sequence[str] | None = None) -> None:
    cli.run("train", __doc__, TrainConfig, _train, arguments)


if __name__ == "__main__":
    main()
