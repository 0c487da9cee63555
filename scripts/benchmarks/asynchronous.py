"""The score of server and hogwild beside that of allreduce, with default settings.

Usage: asynchronous.py RANKS [flags for hpcnn.train]
"""

import sys

from common import train

from hpcnn.inference.metrics import headline


def main() -> None:
    ranks, flags = int(sys.argv[1]), sys.argv[2:]
    # allreduce gives the one-rank result on any number of ranks.
    for strategy, size in (("allreduce", 1), ("server", ranks), ("hogwild", ranks)):
        summary = train(*flags, "--strategy", strategy, ranks=size).summary
        metric, speed = headline(summary["valid"]), summary["samples_per_s"]
        print(f"{strategy:10}{metric} {summary['valid'][metric]:.4f}  {speed:,.0f} samples/s")


if __name__ == "__main__":
    main()
