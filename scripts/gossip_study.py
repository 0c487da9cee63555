"""The two figures of "Adaptive Serverless Learning": loss by steps, and quality by MB sent.

Runs gossip on a ring for each period, with and without sign compression. Any other flags go to
hpcnn.train, and replace the default study: Fashion-MNIST through one hidden layer of 128.
"""

import argparse
from pathlib import Path

import numpy as np
from benchmarks.common import FASHION_MNIST, train
from matplotlib import pyplot, ticker

from hpcnn.inference.metrics import headline

STUDY = ["--data", FASHION_MNIST, *"--hidden 128 --batch-size 128 --lr 0.001 --epochs 5".split()]  # noqa: SIM905


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--ranks", type=int, default=8)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--periods", type=int, nargs="+", default=[1, 2, 4, 8, 16])
    parser.add_argument("--out", type=Path, default=Path("studies/gossip"), help="is resumed")
    options, flags = parser.parse_known_args()
    figure, (by_steps, by_bytes) = pyplot.subplots(1, 2, figsize=(11, 4.2), layout="constrained")
    for compression, line in (("none", "-"), ("sign", "--")):
        for number, period in enumerate(options.periods):
            variant = ["--strategy", "gossip", "--compress", compression, "--period", period]
            runs = [
                train(
                    *(flags or STUDY),
                    *variant,
                    "--seed",
                    seed,
                    ranks=options.ranks,
                    out=options.out / f"{compression}-{period}-{seed}",
                ).history
                for seed in range(options.seeds)
            ]
            metric = headline(runs[0][0]["valid"])
            quality = np.array([[epoch["valid"][metric] for epoch in run] for run in runs])
            loss = np.mean([[epoch["train_loss"] for epoch in run] for run in runs], axis=0)
            megabytes = np.cumsum([epoch["bytes_sent"] for epoch in runs[0]]) / 1e6
            style = {"linestyle": line, "color": f"C{number}", "marker": "."}
            label = f"p = {period}" + (", sign" if compression == "sign" else "")
            by_steps.plot([epoch["step"] for epoch in runs[0]], loss, label=label, **style)
            by_bytes.plot(megabytes, quality.mean(axis=0), **style)
            best = quality.max(axis=1)
            print(
                f"{label:14}{metric} {best.mean():.4f} (lowest seed {best.min():.4f}),",
                f"{megabytes[-1]:.2f} MB a rank",
                flush=True,
            )
    by_steps.set(xlabel="steps", ylabel="training loss")
    by_steps.legend(ncols=2)
    by_bytes.set(xlabel="MB sent by each rank", ylabel=f"validation {metric}", xscale="log")
    by_bytes.xaxis.set_major_formatter(ticker.FormatStrFormatter("%g"))
    figure.savefig(options.out / "gossip.png", dpi=90)


if __name__ == "__main__":
    main()
