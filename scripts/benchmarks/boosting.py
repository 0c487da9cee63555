"""Tables, beside CatBoost and LightGBM, all with their defaults.

  boosting.py churn.csv:left:classes houses.csv:price:numbers [--trials 32]

Each learns from a random four fifths of a CSV file, and is scored on the rest: by 1 - AUC for two
classes, the log loss for more, and the RMSE for numbers. hpcnn is timed as a whole command with an
empty cache, and the peers in `fit` alone.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

import catboost
import lightgbm
import numpy as np
import pandas as pd
from common import output_of
from scipy.stats import gmean
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error

import hpcnn


class Part(NamedTuple):
    x: pd.DataFrame
    y: np.ndarray
    has_classes: bool


def parts_of(table: str, seed: int) -> tuple[Part, Part]:
    """For training, and for scoring."""
    path, target, kind = table.rsplit(":", 2)
    x, has_classes = pd.read_csv(path).sample(frac=1, random_state=seed), kind == "classes"
    y = pd.factorize(x.pop(target), sort=True)[0] if has_classes else x.pop(target).to_numpy(float)
    x = x.assign(
        **{n: x[n].fillna("missing").astype("category") for n in x.select_dtypes(exclude="number")}
    )
    fifth = len(x) // 5
    return Part(x[fifth:], y[fifth:], has_classes), Part(x[:fifth], y[:fifth], has_classes)


def fit_catboost(x: pd.DataFrame, y: np.ndarray, has_classes: bool) -> Callable[[], Any]:
    kind = catboost.CatBoostClassifier if has_classes else catboost.CatBoostRegressor
    categories = list(x.select_dtypes("category"))
    model = kind(verbose=0, cat_features=categories, allow_writing_files=False).fit(x, y)
    return lambda: model


def fit_lightgbm(x: pd.DataFrame, y: np.ndarray, has_classes: bool) -> Callable[[], Any]:
    kind = lightgbm.LGBMClassifier if has_classes else lightgbm.LGBMRegressor
    model = kind(verbose=-1).fit(x, y)
    return lambda: model


def fit_hpcnn(folder: Path, command: list[object], has_classes: bool) -> Callable[[], Any]:
    task = "classification" if has_classes else "regression"
    data = "--data", folder / "train.csv", "--target", "answer", "--task", task
    places = "--cache-dir", folder / "cache", "--out", folder / "run"
    output_of(sys.executable, "-m", "hpcnn", *command, *data, *places)
    return partial(hpcnn.load, folder / "run")


def error_of(model: Any, test: Part) -> float:
    if not test.has_classes:
        return root_mean_squared_error(test.y, model.predict(test.x))
    chances = model.predict_proba(test.x)
    if chances.shape[1] == 2:
        return 1 - roc_auc_score(test.y, chances[:, 1])
    return log_loss(test.y, chances.clip(1e-7), labels=range(chances.shape[1]))


def contest(table: str, seed: int, command: list[object]) -> np.ndarray:
    """The error and the seconds of CatBoost, LightGBM and hpcnn. A fit gives its model's opener."""
    (train, test), found = parts_of(table, seed), []
    with tempfile.TemporaryDirectory() as folder:
        train.x.assign(answer=train.y).to_csv(Path(folder, "train.csv"), index=False)
        own = partial(fit_hpcnn, Path(folder), command, train.has_classes)
        for fit in partial(fit_catboost, *train), partial(fit_lightgbm, *train), own:
            start, model = perf_counter(), fit()
            seconds = perf_counter() - start
            found.append((error_of(model(), test), seconds))
    return np.array(found)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tables", nargs="+", metavar="FILE:TARGET:classes|numbers")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--trials", type=int, help="run `tune` in place of `train`")
    given = parser.parse_args()
    command = ["tune", "--trials", given.trials] if given.trials else ["train"]

    def show(name: str, ratios: np.ndarray) -> None:
        cells = (f"{error:.3f} in {seconds:5.2f}" for error, seconds in ratios)
        print(f"{name:24}", *cells, sep="    ", flush=True)

    print("Error and time over CatBoost's, of LightGBM and of hpcnn")
    ratios = []
    for table in given.tables:
        results = gmean([contest(table, seed, command) for seed in range(given.seeds)])
        ratios.append(results[1:] / results[0])
        show(Path(table.rsplit(":", 2)[0]).stem, ratios[-1])
    show("geometric mean", gmean(ratios))


if __name__ == "__main__":
    main()
