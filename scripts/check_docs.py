"""Run the examples of the README and the docs, as they are written, on small generated data.

usage: scripts/local-slurm python scripts/check_docs.py [TRAIN_FLAG...]
The flags are added to scaling studies and batch jobs: on two cores, give --steps 4.
Commands that install hpcnn are left to check_install.sh.
"""

import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path

import numpy as np
from PIL import Image

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT))
INSTALLING = ("pip install", "module load", "venv", "activate", "scripts/")
PYTHON_START = """
import hpcnn, numpy as np, onnxruntime, pandas as pd
x, y = np.load("digits.npz").values()
images, (a, b) = np.zeros((3, 28, 28), "u1"), np.ones((2, 5, 5), "f4")
frame = pd.read_csv("new.csv", parse_dates=["joined"])
"""


def make_data() -> None:
    from tests.support import blobs, counting, customers, save_text

    random = np.random.default_rng(0)
    for seed, name in enumerate(("digits", "valid", "new", "more")):
        x, y = blobs(2000, seed=seed)
        np.savez(name, x=x, y=y)
    np.savez("runs", x=x, y=np.sin(x[:, :2]))
    houses = customers().rename(columns={"spent": "price"}).drop(columns=["age", "loyal"])
    for name in ("houses", "test", "new"):
        houses.assign(id=[f"house {n}" for n in houses.index]).to_csv(f"{name}.csv", index=False)
    rows = random.integers(1, 6, (3000, 4))
    np.savetxt(
        "ratings.csv", rows, "%d", ",", header="userId,movieId,rating,timestamp", comments=""
    )
    np.savetxt("train.txt", rows % [2, 9, 9, 9], "%d", "\t")
    for name in ("a", "b"):
        np.save(name, random.random((50, 50), np.float32))
    Path("simulations").mkdir()
    for name in ("designs", "simulations/1", "simulations/2"):
        shapes = {"Re": 200, "shape": (200, 3), "T": (200, 4, 4)}
        np.savez(name, **{array: random.random(shape) for array, shape in shapes.items()})
    for number in range(90):
        (folder := Path("cifar10", str(number % 3))).mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(256, size=(32, 32, 3), dtype="u1")).save(
            folder / f"{number}.png"
        )
    for name in ("train", "val", "test", "reference"):
        save_text(name)
    for name in ("plays.txt", "sonnets.txt"):
        Path(name).write_text(counting(300))
    Path("photos").symlink_to(folder)
    for folder in ("jobs", "examples"):
        Path(folder).symlink_to(ROOT / folder)


def examples() -> Iterator[tuple[str, str]]:
    """Each one's language and text: a shell command, or a whole block of Python."""
    for run in ("a", "b"):
        yield "sh", f"hpcnn train --data digits.npz --out runs/{run}"
    yield "sh", "hpcnn train --data runs.npz --out runs/flow"
    pages = sorted((ROOT / "docs").glob("*.md"), key=lambda page: page.name == "python.md")
    for page in (ROOT / "README.md", *pages):
        for language, block in re.findall(r"```(sh|python)\n(.*?)```", page.read_text(), re.S):
            parts = block.replace("\\\n", "").splitlines() if language == "sh" else [block]
            yield from ((language, part) for part in parts)


def main(*study_flags: str) -> None:
    failed = 0
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        make_data()
        for language, text in examples():
            if any(words in text.partition("#")[0] for words in INSTALLING):
                continue
            text = re.sub(r"srun -N \d+", "srun", text)  # there is one node
            if "scaling run" in text or text.startswith("sbatch"):
                text = f"{text.partition('#')[0]} {shlex.join(study_flags)}"
            command = (
                ["bash", "-c", text]
                if language == "sh"
                else [sys.executable, "-c", PYTHON_START + text]
            )
            environment = {**os.environ, "XDG_CACHE_HOME": folder}
            start = time.perf_counter()
            done = subprocess.run(command, capture_output=True, text=True, env=environment)
            while subprocess.check_output(["squeue", "--noheader"]):
                time.sleep(1)
            verdict = "FAILED" if done.returncode else "ok"
            print(
                f"{verdict:7}{time.perf_counter() - start:4.0f} s  {text.splitlines()[0]}",
                flush=True,
            )
            print(done.stderr[-1000:] if done.returncode else "", end="")
            failed += bool(done.returncode)
    sys.exit(failed)


if __name__ == "__main__":
    main(*sys.argv[1:])
