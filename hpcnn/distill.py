"""Train a student on the answers of a teacher, or of several.

  hpcnn distill runs/large --data digits.npz --hidden 128 --out runs/small

It takes the options of train, and resumes in the same way.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from hpcnn import cli
from hpcnn.config import DistillConfig

if TYPE_CHECKING:
    from hpcnn.parallel.world import World


def _distill(config: DistillConfig, world: "World") -> None:
    from hpcnn.training.distillation import taught_corpus
    from hpcnn.training.launch import train

    train(config, world, taught_corpus)


def main(arguments: Sequence[str] | None = None) -> None:
    cli.run("distill", __doc__, DistillConfig, _distill, arguments)


if __name__ == "__main__":
    main()
