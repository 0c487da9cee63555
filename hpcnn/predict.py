"""Write one prediction for each row of a file, in order.

hpcnn predict runs/digits test.npz --out predictions.csv
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from hpcnn import cli
from hpcnn.config import PredictConfig

if TYPE_CHECKING:
    from hpcnn.parallel.world import World


def _predict(config: PredictConfig, world: "World") -> None:
    from hpcnn.tasks.files import predict_files

    predict_files(config, world)


def main(arguments: Sequence[str] | None = None) -> None:
    cli.run("predict", __doc__, PredictConfig, _predict, arguments)


if __name__ == "__main__":
    main()
