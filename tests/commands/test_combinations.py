"""Each model, under each strategy, at each precision: a few steps, a resume and a prediction."""

import json
import math
from pathlib import Path

import numpy as np

from hpcnn.config import STRATEGY_NAMES, EvaluateConfig, PredictConfig, TrainConfig
from hpcnn.config.catalogue import MODELS
from hpcnn.config.flags import parse
from hpcnn.errors import UserError
from tests.support import customers, python, save_blobs, save_text

PRECISIONS = ["fp32", "bf16", "int16", "int8"]
DENSE = ["mlp", "npt-1", "npt-2", "npt-big"]
TABLE = ["--data", "table.csv", "--target", "loyal"]
FLAGS = {  # wide enough for the low precisions to apply
    "resnet20": ["--data", "images.npz", "--hidden", "16"],
    "deepfm": TABLE,
    "wide-deep": TABLE,
    "tabular": [*TABLE, "--warmup", "1", "--branches", "2"],
    "surrogate": ["--data", "blobs.npz", "--warmup", "1"],
    "gpt": [
        "--data",
        "text.en",
        "--hidden",
        "32",
        "--layers",
        "1",
        "--context",
        "4",
        "--warmup",
        "1",
    ],
    "moe": ["--data", "blobs.npz", "--experts", "2"],
    "seq2seq": [
        "--data",
        "text.en",
        "text.de",
        "--embedding",
        "32",
        "--hidden",
        "64",
        "--valid-fraction",
        "0.02",
    ],
}


def run_one(world, model, strategy, precision):
    from hpcnn.tasks.files import evaluate_files, predict_files
    from hpcnn.training import launch

    out, flags = f"{model}-{strategy}-{precision}", FLAGS.get(model, ["--data", "blobs.npz"])
    common = [
        "--hidden",
        "32,32",
        *flags,
        "--model",
        model,
        "--strategy",
        strategy,
        "--precision",
        precision,
    ]
    for steps in ("2", "4"):
        launch.train(
            parse(
                "", "", TrainConfig, [*common, "--batch-size", "16", "--steps", steps, "--out", out]
            ),
            world,
        )
    if model == "gpt":
        scoring = parse("", "", EvaluateConfig, [out, "few.en", "--precision", precision])
        assert math.isfinite(evaluate_files(scoring, world)["loss"])
        return
    predicting = [
        out,
        "few.en" if model == "seq2seq" else flags[1],
        "--precision",
        precision,
        "--out",
        f"{out}.csv",
    ]
    predict_files(parse("", "", PredictConfig, predicting), world)


def run_all():
    from hpcnn.parallel.world import World

    world = World.start()
    for name in ((m, s, p) for m in MODELS for s in STRATEGY_NAMES for p in PRECISIONS):
        try:
            run_one(world, *name)
        except UserError as error:
            Path(f"{'-'.join(name)}.refused").write_text(str(error))


def test_every_combination_works_or_is_refused_before_it_starts():
    save_blobs(rows=100)
    save_text(pairs=100)
    Path("few.en").write_text("one.\n" * 3)
    customers(100).to_csv("table.csv", index=False)
    np.savez("images.npz", x=np.random.default_rng(0).random((100, 4, 4)), y=np.arange(100) % 2)
    root = {"PYTHONPATH": str(Path(__file__).parents[2])}
    result = python("-m", "mpi4py", "-m", __name__, ranks=2, env=root, timeout=280)
    assert result.returncode == 0, result.stderr
    refused = {path.stem: path.read_text() for path in Path().glob("*.refused")}
    assert set(refused) == {f"{m}-cannon-{p}" for m in MODELS if m not in DENSE for p in PRECISIONS}
    assert all(
        "cannon cannot train" in line and not Path(name).exists() for name, line in refused.items()
    )
    runs = list(Path().glob("*/summary.json"))
    assert len(runs) == result.stdout.count("resuming at step 2") == 24 * len(MODELS) - len(refused)
    for run in runs:
        summary = json.loads(run.read_text())
        assert summary["steps"] == 4 and math.isfinite(summary["valid"]["loss"])
        if "gpt" not in str(run):
            lines = Path(f"{run.parent}.csv").read_text().splitlines()
            assert len(lines) == (3 if "seq2seq" in str(run) else 101), run


if __name__ == "__main__":
    run_all()
