"""The validation score in each precision, as a mean of three seeds. Flags go to hpcnn.train."""

import statistics
import sys

from common import train

from hpcnn.inference.metrics import headline


def main() -> None:
    for precision in ("fp32", "bf16", "int16", "int8"):
        runs = [
            train(*sys.argv[1:], "--precision", precision, "--seed", seed).summary
            for seed in range(3)
        ]
        metric = headline(runs[0]["valid"])
        scores = [round(run["valid"][metric], 4) for run in runs]
        print(f"{precision:6}{metric} {statistics.mean(scores):.4f} {scores}", flush=True)


if __name__ == "__main__":
    main()
