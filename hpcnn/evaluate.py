"""Score a model on labelled data, and print the scores as JSON.

hpcnn evaluate runs/houses test.csv
"""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING

from hpcnn import cli
from hpcnn.config import EvaluateConfig

if TYPE_CHECKING:
    from hpcnn.parallel.world import World


def _evaluate(config: EvaluateConfig, world: "World") -> None:
    from hpcnn.tasks.files import evaluate_files

    scores = evaluate_files(config, world)
    if world.is_root:
        print(json.dumps(scores))


def main(arguments: Sequence[str] | None = None) -> None:
    cli.run("evaluate", __doc__, EvaluateConfig, _evaluate, arguments)


if __name__ == "__main__":
    main()
