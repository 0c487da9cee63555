"""The run folder of a command that names none."""

import os
import re
import time
import zlib
from itertools import count, takewhile
from pathlib import Path

from hpcnn.system import launcher
from hpcnn.system.files import replacing

LAUNCH = ".hpcnn-launch"  # how often the job had been requeued, and the ranks
SUMMARY = "summary.json"  # which only a finished run has


def _numbered(name: str, number: int) -> Path:
    return Path("runs", name if number == 1 else f"{name}.{number}")


def new_folder(name: str = "") -> Path:
    name = name or time.strftime("%Y-%m-%d-%H%M%S")
    for number in count(1):
        try:
            _numbered(name, number).mkdir(parents=True)
        except FileExistsError:
            continue
        break
    return _numbered(name, number)


def of_job(command: str, ranks: int) -> Path | None:
    """Each rank count has its own, but a requeued job takes up an unfinished run on any ranks."""
    if not (job := launcher.slurm_job()):
        return None
    name = f"{os.environ.get('SLURM_JOB_NAME', 'job')}-{job}-{zlib.crc32(command.encode()):08x}"
    name = re.sub(r"[^\w-]", "_", name)
    folders = takewhile(Path.exists, (_numbered(name, number) for number in count(1)))
    notes = [folder / LAUNCH for folder in folders if (folder / LAUNCH).exists()]
    launches = {  # the last first
        note.parent: list(map(int, note.read_text().split()))
        for note in sorted(notes, key=lambda note: note.stat().st_mtime_ns)[::-1]
    }
    same = [folder for folder, (_, earlier) in launches.items() if earlier == ranks]
    left = [folder for folder, (restarts, _) in launches.items() if restarts < launcher.restarts()]
    unfinished = [folder for folder in left if not (folder / SUMMARY).exists()]
    folder = next(iter(same + unfinished), None) or new_folder(name)
    with replacing(folder / LAUNCH) as file:
        file.write(f"{launcher.restarts()} {ranks}\n".encode())
    return folder
