"""A rank's peak memory with a large model, above that with a tiny one. Shared pages are divided."""

import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path


def peak_megabytes(ranks: int, *flags: str) -> float:
    peak = 0
    with tempfile.TemporaryDirectory() as out:
        command = ["mpiexec", "-n", str(ranks), sys.executable, "-m", "hpcnn.train", *flags]
        job = subprocess.Popen([*command, "--out", out], stdout=subprocess.DEVNULL)
        while job.poll() is None:
            for process in Path("/proc").glob("[0-9]*"):
                with suppress(OSError):  # it has just ended
                    if out.encode() in (process / "cmdline").read_bytes():
                        usage = (process / "smaps_rollup").read_text()
                        sizes = re.findall(r"Pss_(?:Anon|Shmem):\s*(\d+)", usage)
                        peak = max(peak, sum(map(int, sizes)))
            time.sleep(0.05)
    if job.returncode:
        sys.exit(job.returncode)
    return peak / 1024


def main() -> None:
    common = ["--strategy", "cannon", "--threads", "1", "--steps", "3", "--data", "synthetic:8192"]
    above_idle = {}
    for ranks in (1, 4):
        idle = peak_megabytes(ranks, *common, "--hidden", "1")
        above_idle[ranks] = peak_megabytes(ranks, *common, "--hidden", "4096,4096,4096") - idle
        print(f"{ranks} ranks: {above_idle[ranks]:.0f} MB above {idle:.0f} MB")
    print(f"ratio {above_idle[4] / above_idle[1]:.2f}")


if __name__ == "__main__":
    main()
