"""Running a command, and turning its failure into one line and an exit status.

Imports nothing heavy, so that --help answers at once.
"""

import os
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, NoReturn

from hpcnn.config import STALL_LIMIT
from hpcnn.config.flags import parse
from hpcnn.config.options import Group, flat
from hpcnn.errors import UserError, describe, tell
from hpcnn.system import launcher

if TYPE_CHECKING:
    from hpcnn.parallel.world import World


class _WithoutPandas:
    """No command has a data frame, yet Arrow would spend 0.3 s importing pandas to look for one."""

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def _fill_closed_streams() -> None:
    """Or the next file to be opened would take the place of one. Writing to it still fails."""
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        if getattr(sys, name) is None:
            os.dup2(os.open(os.devnull, os.O_WRONLY if number == 2 else os.O_RDONLY), number)
            setattr(sys, name, os.fdopen(number, "w" if number else "r"))


def _supervise(work: "Callable[[World], None]", stall_limit: float = STALL_LIMIT) -> NoReturn:
    _fill_closed_streams()
    # BLAS does none of a command's work, yet would start a thread for each core in every rank.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    sys.meta_path.insert(0, _WithoutPandas())
    from hpcnn.parallel.supervisor import supervise

    supervise(work, stall_limit)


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
    options = flat(config)

    def work(world: "World") -> None:
        world.check_same(options)
        world.on_each(lambda: import_module("hpcnn.kernels"))
        command(config, world)

    _supervise(work, options.get("stall_limit", STALL_LIMIT))


def run_alone(work: Callable[[], None]) -> NoReturn:
    """For a command that must not start MPI. Of several tasks, only the first does it."""
    _fill_closed_streams()
    try:
        if launcher.rank() == 0:
            work()
            sys.stdout.flush()
    except (Exception, KeyboardInterrupt) as error:
        message, status = describe(error)
        tell(message)
        sys.exit(status)
    sys.exit(0)
