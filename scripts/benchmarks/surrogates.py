"""hpcnn's defaults beside a tuned PyTorch network, as surrogates. Run it under `taskset -c 0`.

Both learn from 20,000 runs, and are scored on 4,000 others. An error is the RMSE over the outputs'
spread. Times are of a whole fit and its predictions.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd
import torch
from common import output_of
from simulations import SIMULATIONS, Simulation

import hpcnn
from hpcnn.kernels import processor_name

STEPS, WARMUP, BATCH, RATE, HIDDEN = 20_000, 50, 256, 0.01, [128] * 3
NOISE = 0.05  # of the spread
Predictor = Callable[[np.ndarray], np.ndarray]


def spread_of(y: np.ndarray) -> float:
    return float((y - y.mean(axis=0)).std())


def by_torch(x: np.ndarray, y: np.ndarray, steps: int = STEPS) -> Predictor:
    def inputs(raw: np.ndarray) -> torch.Tensor:
        return torch.from_numpy((raw - x.mean(axis=0)) / x.std(axis=0)).float()

    torch.manual_seed(0)
    layers = []
    for sides in pairwise([x.shape[1], *HIDDEN, y.shape[1]]):
        layers += [torch.nn.Linear(*sides), torch.nn.SiLU()]
    model, mean, spread = torch.nn.Sequential(*layers[:-1]), y.mean(axis=0), spread_of(y)
    known, targets = inputs(x), torch.from_numpy((y - mean) / spread).float()
    adam = torch.optim.Adam(model.parameters(), betas=(0.9, 0.99), fused=True)
    for step in range(steps):
        adam.param_groups[0]["lr"] = RATE * min((step + 1) / WARMUP, 1 - step / steps)
        rows = torch.randint(len(x), (BATCH,))
        torch.nn.functional.mse_loss(model(known[rows]), targets[rows]).backward()
        adam.step()
        adam.zero_grad()
    return lambda new: mean + spread * model(inputs(new)).detach().numpy()


def by_default(models: list[hpcnn.Regressor], x: np.ndarray, y: np.ndarray) -> Predictor:
    models.append(hpcnn.Regressor().fit(x, y))
    return models[-1].predict


def with_noise(x: np.ndarray, y: np.ndarray) -> Predictor:
    noise = NOISE * spread_of(y) * np.random.default_rng(2).standard_normal(y.shape)
    return by_default([], x, y + noise)


def from_csv(names: list[str], x: np.ndarray, y: np.ndarray) -> Predictor:
    """The whole command, and writing its file."""
    with tempfile.TemporaryDirectory() as folder:
        columns, data = names + [f"out_{n}" for n in range(y.shape[1])], Path(folder, "runs.csv")
        np.savetxt(data, np.c_[x, y], "%.12g", ",", header=",".join(columns), comments="")
        flags = "--data", data, "--target", "out_*", "--model", "surrogate", "--cache-dir", folder
        output_of(sys.executable, "-m", "hpcnn.train", *flags, "--out", run := Path(folder, "run"))
        model = hpcnn.load(run)
    return lambda new: model.predict(pd.DataFrame(new, columns=names))


def jacobian_error(model: hpcnn.Regressor, simulation: Simulation, x: np.ndarray) -> float:
    """Against the simulation's central differences, with each input in units of its range."""
    widths = np.ptp(x, axis=0)
    shifts = np.diag(1e-5 * widths)
    exact = np.stack([(simulation(x + h) - simulation(x - h)) / 2e-5 for h in shifts], axis=-1)
    return float(np.linalg.norm(model.jacobian(x) * widths - exact) / np.linalg.norm(exact))


def plot(truth: np.ndarray, predicted: np.ndarray, name: str, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((8, 3.4), layout="constrained")
    left, right = figure.subplots(1, 2)
    for axes, values, label in (left, predicted, "predicted"), (right, predicted - truth, "error"):
        axes.scatter(truth, values, 3, linewidths=0)
        axes.set(xlabel="true value", ylabel=label)
    figure.suptitle(f"{name}: {len(truth):,} new runs")
    figure.savefig(path, dpi=100)


def compare(name: str, options: argparse.Namespace) -> None:
    simulation, models = SIMULATIONS[name], list[hpcnn.Regressor]()
    (x, y), (new, truth) = simulation.runs(20_000, 0), simulation.runs(4000, 1)
    contenders = {"PyTorch": by_torch, "hpcnn": partial(by_default, models)}
    if options.all:
        contenders |= {"CSV": partial(from_csv, list(simulation.ranges)), "noisy": with_noise}
    for who, fit in contenders.items():
        start = perf_counter()
        found = fit(x, y)(new).reshape(truth.shape)
        error, seconds = (
            np.sqrt(np.mean((found - truth) ** 2)) / spread_of(y),
            perf_counter() - start,
        )
        print(f"{name:11}{who:8}{error:.2e} in {seconds:5.1f} s", flush=True)
        if options.plot and who == "hpcnn":
            plot(truth, found, name, options.plot)
    lower, upper = (end.reshape(truth.shape) for end in models[0].predict_interval(new, 0.9))
    print(
        f"{name:11}Jacobian within {jacobian_error(models[0], simulation, new[:500]):.2%}; "
        f"a 90% interval covers {((lower <= truth) & (truth <= upper)).mean():.1%}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(SIMULATIONS))
    parser.add_argument("--all", action="store_true", help="also from a CSV, and with noise")
    parser.add_argument("--plot", type=Path, help="predicted against true values, of the last one")
    options = parser.parse_args()
    print(processor_name())
    by_torch(*SIMULATIONS["wing"].runs(9, 0), steps=1)  # which imports its compiler
    for name in options.names:
        compare(name, options)


if __name__ == "__main__":
    main()
