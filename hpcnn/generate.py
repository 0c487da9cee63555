"""Go on with a text, by a language model.

hpcnn generate runs/plays --prompt 'ROMEO:' --max-length 500
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from hpcnn import cli
from hpcnn.config import GenerateConfig

if TYPE_CHECKING:
    from hpcnn.parallel.world import World


def _generate(config: GenerateConfig, world: "World") -> None:
    from hpcnn.tasks.files import generate_text

    generate_text(config, world)


def main(arguments: Sequence[str] | None = None) -> None:
    cli.run("generate", __doc__, GenerateConfig, _generate, arguments)


if __name__ == "__main__":
    main()
