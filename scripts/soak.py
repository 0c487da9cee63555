"""Kill a random rank of a run at a random moment, again and again, under every strategy.

Each rerun must take up a checkpoint at least as late as the last, and each run must finish with an
unbroken history, and leave nothing in /dev/shm.
Checkpoints are written after every round, so that many kills land within one.

Under scripts/cached-mounts, the ranks take turns between its two nodes.
"""

import argparse
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

STRATEGIES = ["allreduce", "cannon", "gossip --compress sign", "average", "server", "hogwild"]
STRATEGIES += ["auto", "gossip --worker node"]
RANKS = 3


def start(folder: Path, strategy: str, epochs: int) -> subprocess.Popen[str]:
    train = [sys.executable, "-m", "hpcnn.train", "--model", "npt-1", "--data", "synthetic:1200"]
    train += [
        "--lr",
        "0.02",
        "--epochs",
        str(epochs),
        "--checkpoint-every",
        "0.001",
        "--out",
        "run",
    ]
    script = "echo $$ > pid$PMI_RANK"
    if "NODE0" in os.environ:
        node = f"$(printenv NODE$(((PMI_RANK + {random.randrange(2)}) % 2)))"
        script += f'; cd "{node}/{folder.name}"'
    launch = ["mpiexec", "-n", str(RANKS), "sh", "-c", f'{script}; exec "$@"', "sh"]
    command = [*launch, *train, "--strategy", *strategy.split()]
    return subprocess.Popen(
        command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def last_step(folder: Path) -> int:
    return max((int(path.name[11:]) for path in folder.glob("run/checkpoint-*")), default=0)


def soak(folder: Path, strategy: str, kills: int) -> int:
    """Returns how many of the kills cut a save short."""
    during_saves = 0
    for _ in range(kills):
        before, job = last_step(folder), start(folder, strategy, 10**6)
        said = []
        for line in job.stdout or ():
            said.append(line)
            if line.startswith("epoch"):
                break
        if job.poll() is not None or (before and f"resuming at step {before:,}\n" not in said):
            sys.exit(f"{strategy} did not resume at step {before}:\n{''.join(said)}")
        time.sleep(random.uniform(0, 0.15))
        os.kill(int((folder / f"pid{random.randrange(RANKS)}").read_text()), signal.SIGKILL)
        job.communicate(timeout=10)
        during_saves += any(folder.glob("run/.*.partial"))
    epochs = last_step(folder) // 2 + 3
    job = start(folder, strategy, epochs)
    output = job.communicate(timeout=200)[0]
    history = (folder / "run/history.jsonl").read_text().splitlines()
    if job.returncode or [json.loads(line)["epoch"] for line in history] != [*range(1, epochs + 1)]:
        sys.exit(f"{strategy} did not finish whole:\n{output}")
    return during_saves


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=17, help="under each strategy")
    kills = parser.parse_args().kills
    before = set(Path("/dev/shm").iterdir())
    for strategy in STRATEGIES:
        with tempfile.TemporaryDirectory(dir=os.environ.get("SERVER")) as folder:
            during_saves = soak(Path(folder), strategy, kills)
        if left := set(Path("/dev/shm").iterdir()) - before:
            sys.exit(f"{strategy} left {sorted(map(str, left))}")
        print(
            f"{strategy}: whole after {kills} kills, {during_saves} of them during a save",
            flush=True,
        )


if __name__ == "__main__":
    main()
