"""Running a command, and turning its failure into one line and an exit status.

Imports nothing heavy, so that --help answers at once.
"""

import os
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NoReturn

from hpcnn import launcher
from hpcnn.errors import UserError, describe
from hpcnn.flags import parse
from hpcnn.options import Group

if TYPE_CHECKING:
    from hpcnn.parallel.world import World


class _WithoutPandas:
    """No command has a data frame, yet Arrow would spend 0.3 s importing pandas to look for one."""

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def _supervise(work: "Callable[[World], None]") -> NoReturn:
    # BLAS does none of a command's work, yet would start a thread for each core in every rank.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    sys.meta_path.insert(0, _WithoutPandas())
    from hpcnn.parallel.supervisor import supervise

    supervise(work)


def refuse(error: UserError) -> NoReturn:
    """Exit on every rank, with one line from one of them."""

    def fail(world: "World") -> None:
        raise error

    _supervise(fail)


def run(
    name: str,
    about: str,
    group: type[Group],
    command: "Callable[[Group, World], None]",
    arguments: Sequence[str] | None,
) -> NoReturn:
    try:
        config = parse(name, about, group, arguments)
    except UserError as error:
        refuse(error)
    _supervise(lambda world: command(config, world))


def run_alone(work: Callable[[], None]) -> NoReturn:
    """For a command that must not start MPI. Of several tasks, only the first does it."""
    try:
        if launcher.rank() == 0:
            work()
            sys.stdout.flush()
    except (Exception, KeyboardInterrupt) as error:
        message, status = describe(error)
        sys.stderr.write(message)
        sys.exit(status)
    sys.exit(0)
