"""Keeping two jobs out of one run folder."""

import errno
import fcntl
import json
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from hpcnn.errors import UserError
from hpcnn.system import launcher
from hpcnn.system.files import is_running, this_host

LOCK, LEASE = ".lock", ".hpcnn-lease"
LEASE_SECONDS = 120
NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.EINVAL)


def _in_use(folder: Path) -> UserError:
    return UserError(f"another job is training in {folder}: give another --out")


def _is_held(lease: Path) -> bool:
    with lease.open() as file:  # which, unlike a bare stat, makes NFS ask the server
        is_fresh = time.time() - os.fstat(file.fileno()).st_mtime < LEASE_SECONDS
        with suppress(ValueError):
            host, pid, job, restarts = json.load(file)
            if job and job == launcher.slurm_job() and restarts < launcher.restarts():
                return False
            return is_running(pid) if host == this_host() else is_fresh
    return is_fresh


@contextmanager
def _leased(folder: Path) -> Iterator[None]:
    """A file that says who is at work, and that runs out unless it is touched."""
    lease, released = folder / LEASE, threading.Event()
    with suppress(FileNotFoundError):
        if not _is_held(lease):
            lease.unlink()
    try:
        with lease.open("x") as file:
            json.dump([this_host(), os.getpid(), launcher.slurm_job(), launcher.restarts()], file)
    except FileExistsError:
        raise UserError(f"{_in_use(folder)}, or if it was killed, wait {LEASE_SECONDS} s") from None

    def renew() -> None:
        while not released.wait(LEASE_SECONDS / 6):
            with suppress(OSError):
                os.utime(lease)

    threading.Thread(target=renew, daemon=True).start()
    try:
        yield
    finally:
        released.set()
        lease.unlink(missing_ok=True)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """By a POSIX lock, which ends with its process, or by a lease where there are no locks."""
    with (folder / LOCK).open("a") as file:
        try:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            has_locks = True
        except (BlockingIOError, PermissionError):
            raise _in_use(folder) from None
        except OSError as error:
            if has_locks := error.errno not in NO_LOCKS:
                raise
        with nullcontext() if has_locks else _leased(folder):
            yield


def check_idle(folder: Path) -> None:
    if (folder / LOCK).exists():
        with locked(folder):
            pass
