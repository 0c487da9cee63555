"""Writing files: whole or not at all, over nothing of the user's, and leaving no drafts behind."""

import os
import re
import secrets
import shutil
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import BinaryIO

from hpcnn.errors import UserError

DRAFT = re.compile(r"\..*\.hpcnn-(?P<host>[0-9a-f]{8})-(?P<pid>\d+)-[0-9a-f]{8}\.partial", re.S)
ABANDONED_SECONDS = 24 * 3600


@cache
def this_host() -> str:
    """Names the processes that this one can see."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_text()
    namespace = Path("/proc/self/ns/pid").readlink()
    return f"{zlib.crc32(f'{boot}{namespace}'.encode()):08x}"


def is_running(pid: int) -> bool:
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


def draft_of(path: Path) -> Path:
    """A name that says whose it is, and that no file system can have cached."""
    owner = f"hpcnn-{this_host()}-{os.getpid()}-{secrets.token_hex(4)}"
    return path.with_name(f".{path.name[:50]}.{owner}.partial")


def remove(path: Path) -> None:
    """As far as it can be: NFS keeps a file that is open, and a later sweep gets that."""
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()


def drafts_in(folder: Path) -> list[Path]:
    with suppress(OSError):
        return [folder / name for name in os.listdir(folder) if DRAFT.fullmatch(name)]  # noqa: PTH208
    return []


def sweep(folder: Path) -> None:
    """Remove the drafts of processes that were killed."""
    for draft in drafts_in(folder):
        owner = DRAFT.fullmatch(draft.name)
        assert owner
        with suppress(OSError):  # another job may be sweeping too
            if owner["host"] == this_host():
                is_abandoned = not is_running(int(owner["pid"]))
            else:
                written = max(path.stat().st_mtime for path in (draft, *draft.glob("*")))
                is_abandoned = time.time() - written > ABANDONED_SECONDS
            if is_abandoned:
                remove(draft)


@contextmanager
def scratch_folder(beside: Path) -> Iterator[Path]:
    """A private one, which is removed unless it has been renamed."""
    sweep(beside.parent)
    folder = draft_of(beside)
    try:
        folder.mkdir(0o700)
        yield folder
    finally:
        remove(folder)


def is_stream(path: Path) -> bool:
    """A pipe or a device, which can only be written to as it is."""
    is_descriptor = re.match(r"/(dev/(std(out|err)$|fd/)|proc/\w+/fd/)", str(path))
    return bool(is_descriptor) or (path.exists() and not (path.is_file() or path.is_dir()))


def _take_permissions(file: BinaryIO, earlier: Path) -> None:
    with suppress(OSError):  # there is none, or the file system has no such thing
        status = earlier.stat()
        os.fchmod(file.fileno(), status.st_mode & 0o7777)
        os.fchown(file.fileno(), -1, status.st_gid)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A reader sees the old file or the whole new one, with the same mode and links to it."""
    final = Path(os.path.realpath(path))
    draft = draft_of(final)
    try:
        if is_stream(path):
            with path.open("ab") as file:
                yield file
            return
        sweep(final.parent)
        with draft.open("xb") as file:
            _take_permissions(file, final)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(final)
    except OSError as error:
        if error.filename in (None, str(draft)):
            error.filename = str(path)
        raise
    finally:
        remove(draft)


def protect(inputs: Iterable[Path], outputs: Iterable[Path], option: str = "--out") -> None:
    """Refuse to write over a file that the command reads."""
    existing = [path for path in outputs if path.is_file()]
    for path in inputs if existing else ():
        if path.exists() and (clash := next(filter(path.samefile, existing), None)):
            raise UserError(f"writing {clash} would overwrite the input: give another {option}")


def refuse_others(folder: Path, patterns: Iterable[str]) -> None:
    """For a folder that holds no earlier work of the command, which writes files of these names."""
    if found := next((path for pattern in patterns for path in folder.glob(pattern)), None):
        raise UserError(f"{found} is in the way, and would be overwritten: give another --out")


def sync_folder(path: Path) -> None:
    """Make the names in a folder survive a power cut, where the file system has a way."""
    descriptor = os.open(path, os.O_RDONLY)
    with suppress(OSError):
        os.fsync(descriptor)
    os.close(descriptor)
