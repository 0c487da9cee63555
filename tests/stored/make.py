"""Store a release's models and checkpoints. Run it once, with that release installed:

python -m tests.stored.make tests/stored/version-N/runs
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import hpcnn
from tests.stored.cases import CASCADE, CASES, OWN_OPTIONS, own_forward

random = np.random.default_rng(0)
WORDS = {"one": "eins", "two": "zwei", "five": "fünf", "area": "m²", "half": "½"}


def table(rows):
    income, shop = random.lognormal(7, 1, rows).round(2), random.integers(70, size=rows)
    city = random.choice(["Zürich", "Köln", "NA", "St. Gallen, Ost"], rows)
    spent = np.log(income) - 7 + (city == "Köln") + shop % 2 + random.normal(0, 0.1, rows)
    days = pd.to_timedelta(random.integers(900, size=rows), "D")
    return pd.DataFrame(
        {
            "age": random.integers(18, 80, rows),
            "income": np.where(random.random(rows) < 0.1, np.nan, income),
            "city": city,
            "joined": pd.Timestamp("2019-01-01") + days,
            "shop_id": shop,
            "allele": random.choice(["AA", "Aa", "aa", "BB"], rows),
            "heated": random.random(rows) < 0.5,
            "floor": np.arange(rows) % 25,
            "rate": (10 ** random.uniform(-3, 3, rows)).round(5),
            "spent": (100 * spent).round(2),
            "loyal": np.where(spent > 0.8, "yes", "no"),
        }
    )


def write_data():
    Path("data").mkdir()
    table(300).to_csv("data/table.csv")
    table(12).to_csv("data/new.csv")
    y = np.arange(60) % 3
    np.savez("data/blobs.npz", x=np.float32(random.normal(y[:, None], 1, (60, 5))), y=y)
    series = random.normal([1e5, 0.01], [800, 0.002], (60, 3, 2))
    np.savez("data/series.npz", x=series, y=10 ** (series.mean(axis=1) / [1e5, 0.002]))
    pixels = random.integers(80, size=(60, 6, 6), dtype="u1") + np.uint8(80 * y)[:, None, None]
    np.savez("data/pixels.npz", x=pixels, y=np.array(["low", "middle", "high"])[y])
    np.savez("data/wide.npz", x=np.float32(random.uniform(0, 200, (2, 128))))
    for number, image in enumerate(pixels[:18]):
        for name, values in (("photos", image), ("scans", image.astype("u2") * 200)):
            Path(f"data/{name}/{y[number]}").mkdir(parents=True, exist_ok=True)
            Image.fromarray(values).save(f"data/{name}/{y[number]}/{number}.png")
    lines = [random.choice(list(WORDS), random.integers(1, 4), False) for _ in range(200)]
    for name, word in (("text.en", str), ("text.de", WORDS.get)):
        Path("data", name).write_text("".join(f"{' '.join(map(word, s))}\n" for s in lines))
    Path("data/new.en").write_text("one two\narea half\nfive \N{GREEK CAPITAL LETTER OMEGA}\n")


def run(words, ranks=1):
    launcher = ["mpiexec", "-n", str(ranks)] if ranks > 1 else []
    command = [*launcher, sys.executable, "-m", "hpcnn", *words.split()]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def train(name, steps):
    case = CASES[name]
    run(f"{case.command} {case.data} {case.flags} --steps {steps} --out {name}", case.ranks)


def keep(name, destination):
    """The model, and the last checkpoint."""
    unwanted = shutil.ignore_patterns("checkpoint-0", ".*", "*.svg", "*.json*")
    shutil.copytree(name, destination / name, ignore=unwanted)


def last_loss(name):
    return json.loads(Path(name, "summary.json").read_text())["train_loss"]


def main(destination):
    write_data()
    shutil.copytree("data", destination / "data")
    answers = {}
    for name, case in CASES.items():
        train(name, case.steps)
        keep(name, destination)
        answers[name] = {"predictions": run(f"predict {name} {case.questions}").splitlines()[:13]}
    run(CASCADE)
    keep("cascade", destination)
    answers["cascade"] = {"predictions": run("predict cascade data/blobs.npz").splitlines()[:13]}
    for name, case in reversed(CASES.items()):  # a teacher goes on only after its student
        train(name, 2 * case.steps)
        answers[name]["loss_when_resumed"] = last_loss(name)
    x, y = np.load("data/blobs.npz").values()
    fitted = hpcnn.Classifier(forward=own_forward, steps=20, **OWN_OPTIONS).fit(x, y)
    keep("own-forward", destination)
    answers["own-forward"] = {"probabilities": fitted.predict_proba(x[:12]).tolist()}
    fitted.set_params(steps=40).fit(x, y)
    answers["own-forward"]["loss_when_resumed"] = last_loss("own-forward")
    (destination / "answers.json").write_text(json.dumps(answers, indent=1) + "\n")


if __name__ == "__main__":
    folder = Path(sys.argv[1]).resolve()
    folder.mkdir(parents=True)  # a released version's files are never made again
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["XDG_CACHE_HOME"] = scratch
        main(folder)
