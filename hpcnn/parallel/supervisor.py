"""Runs a command so that a failure on any rank ends all of them, and is told once."""

import signal
import sys
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, NoReturn

from hpcnn import launcher
from hpcnn.errors import UserError, describe

if TYPE_CHECKING:
    from mpi4py import MPI

    from hpcnn.parallel.world import World

GRACE_SECONDS = 3.0  # for the other ranks to reach the same failure


def _say(message: str) -> None:
    sys.stdout.flush()
    sys.stderr.write(message)
    sys.stderr.flush()


def _all_have_failed(failures: "MPI.Intracomm") -> bool:
    request = failures.Ibarrier()
    # Rank 0 gives up first, so that a failure that many ranks share is still told once.
    deadline = time.monotonic() + GRACE_SECONDS * (1 if failures.rank == 0 else 1.5)
    while not request.Test():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.002)
    return True


def _fail(error: BaseException, failures: "MPI.Intracomm") -> NoReturn:
    message, status = describe(error)
    if not _all_have_failed(failures):
        _say(message and f"rank {failures.rank}: {message}")
        time.sleep(0.2)  # the launcher drops output that it has not forwarded yet
        failures.Abort(status)
    if failures.rank == 0:
        _say(message)
    # srun -K sends TERM once the first rank exits, which would replace the others' status.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    failures.Barrier()
    sys.exit(status)


def supervise(work: "Callable[[World], None]") -> NoReturn:
    try:
        from hpcnn.parallel.world import World

        world = World.start()
    except UserError as error:
        # The tasks cannot talk to each other, so the launcher's numbering picks who speaks.
        if launcher.rank() == 0:
            _say(describe(error)[0])
        else:
            time.sleep(1)
        sys.exit(error.status)
    failures = world.comm.Dup()
    try:
        work(world)
        sys.stdout.flush()
    except BaseException as error:
        _fail(error, failures)
    sys.exit(0)
