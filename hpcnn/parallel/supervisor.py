"""Runs work so that a failure on any rank ends all of them, and is told once."""

import faulthandler
import os
import signal
import socket
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, NoReturn

from hpcnn.errors import Terminated, describe, tell
from hpcnn.system import launcher

if TYPE_CHECKING:
    from hpcnn.parallel.world import World

GRACE_SECONDS = 3.0  # for the other ranks to reach the same failure
LEAST_START_SECONDS = 20.0


def _all_have_failed(world: "World") -> bool:
    request = world.side_channel.Ibarrier()
    # Rank 0 gives up first, so that a failure that many ranks share is still told once.
    deadline = time.monotonic() + GRACE_SECONDS * (1 if world.is_root else 1.5)
    while not request.Test():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.002)
    return True


@contextmanager
def failing_together(world: "World") -> Iterator[None]:
    """An exception passes only if all ranks have one. Otherwise it ends the job, with its cause."""
    try:
        yield
    except BaseException as error:
        if world.size > 1 and not _all_have_failed(world):
            message, status = describe(error)
            tell(message and f"rank {launcher.rank()}: {message}")
            world.abort(status)
        raise


def _fail_before_mpi(error: Exception) -> NoReturn:
    """The tasks cannot talk to each other. Of a launcher's children on a node, the first speaks."""
    message, status = describe(error)
    with socket.socket(socket.AF_UNIX) as floor:
        with suppress(OSError):
            if launcher.size() > 1:
                floor.bind(f"\0hpcnn-{os.getppid()}")
            tell(message)
        time.sleep(2 if launcher.size() > 1 else 0)
    if "PMI_FD" in os.environ and "mpi4py.MPI" not in sys.modules and launcher.size() > 1:
        # Hydra does not notice a task that ends before MPI_Init, where the others wait for it.
        os.write(int(os.environ["PMI_FD"]), f"cmd=abort exitcode={status}\n".encode())
    sys.exit(status)


def _start(stall_limit: float) -> "World":
    if launcher.size() > 1:  # MPI_Init holds the interpreter's lock, so no thread of ours can watch
        faulthandler.dump_traceback_later(max(stall_limit, LEAST_START_SECONDS), exit=True)
    try:
        from hpcnn.parallel.world import World

        return World.start()
    except Exception as error:
        _fail_before_mpi(error)
    finally:
        faulthandler.cancel_dump_traceback_later()


def _terminate(number: int, frame: object) -> None:
    signal.signal(number, signal.SIG_IGN)  # a second one must not cut the tidying short
    raise Terminated(f"ended by {signal.Signals(number).name}")


def supervise(work: "Callable[[World], None]", stall_limit: float) -> NoReturn:
    world = _start(stall_limit)
    signal.signal(signal.SIGTERM, _terminate)
    try:
        with failing_together(world):
            work(world)
            sys.stdout.flush()
    except BaseException as error:
        message, status = describe(error)
        if world.is_root:
            tell(message)
        # srun -K sends TERM once the first rank exits, which would replace the others' status.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        if world.size > 1:
            world.side_channel.Barrier()
        sys.exit(status)
    sys.exit(0)
