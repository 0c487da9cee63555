"""`hpcnn plan` beside measured steps, and `auto` beside the better strategy.

None of these networks is among those that the model is fitted to. Slow links need root.
"""

import argparse
import json
import statistics
import sys

from common import launcher, output_of, train

NETWORKS = {  # on synthetic data
    "npt-big": ["--model", "npt-big", "--batch-size", 512],
    "wide layers": ["--model", "npt-2", "--hidden", "700,900", "--batch-size", 64],
    "deep": ["--model", "npt-2", "--hidden", "200,200,200,200", "--batch-size", 2048],
}
SET_UPS = ["1", "2", "2:1gbit", "4:1gbit", "2:100mbit", "4:100mbit"]


def compare(name: str, ranks: int, link: str, options: argparse.Namespace) -> None:
    flags = [*NETWORKS[name], "--threads", 1, "--valid-fraction", 0]
    plan = [sys.executable, "-m", "hpcnn.plan", *flags, "--ranks", ranks, "--json"]
    rows = json.loads(output_of(*launcher(ranks, link), *plan))["rows"]
    predicted = {row["strategy"]: row["step_seconds"] for row in rows}

    def step_seconds(strategy: str) -> float:
        steps = max(8, int(options.seconds / predicted[strategy]))
        summary = train(*flags, "--strategy", strategy, "--steps", steps, ranks=ranks, link=link)[0]
        return summary["train_seconds"] / steps

    strategies = options.strategies if ranks > 1 else ["allreduce"]
    rounds = [{s: step_seconds(s) for s in strategies} for _ in range(options.repeats)]
    measured = {s: statistics.median(found[s] for found in rounds) for s in strategies}
    line = f"{name:12}{ranks} ranks {link:8}"
    for strategy, seconds in measured.items():
        error = predicted[strategy] / seconds - 1
        line += f"{strategy} {1e3 * seconds:6.1f} ms, predicted {error:+4.0%}  "
    if ranks > 1:
        auto = train(*flags, "--strategy", "auto", "--steps", 1, ranks=ranks, link=link)[0]
        loss = measured[auto["strategy"]] / min(measured["allreduce"], measured["cannon"]) - 1
        line += f"auto is {auto['strategy']}, {loss:+.0%}"
    print(line, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set_ups", nargs="*", default=SET_UPS, help="RANKS or RANKS:LINK")
    parser.add_argument("--strategies", nargs="+", default=["allreduce", "cannon"])
    parser.add_argument("--seconds", type=float, default=1)
    parser.add_argument("--repeats", type=int, default=1)
    options = parser.parse_args()
    for set_up in options.set_ups:
        ranks, _, link = set_up.partition(":")
        for name in NETWORKS:
            compare(name, int(ranks), link, options)


if __name__ == "__main__":
    main()
