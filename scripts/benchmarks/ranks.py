"""The efficiency of a second core: as a thread, as a rank, and as a node behind a slow link.

The set-ups take turns, and the figures are medians. Slow links need root.
"""

import argparse
import json
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

from common import launcher, output_of, train
from training import flags_for, median_speeds
from workloads import WORKLOADS

from hpcnn import kernels

CASES = ["npt128", "npt256", "mlp", "mlp:int8", "wide", "wide:int8", "resnet20"]
LINKS = {"resnet20": "1gbit", "wide": "3gbit", "mlp": "1gbit"}


class SetUp(NamedTuple):
    ranks: int
    threads: int
    strategy: str = "allreduce"
    link: str = ""

    def flags(self) -> list[object]:
        return ["--threads", self.threads, "--strategy", self.strategy]


def predicted_step(flags: list[object], set_up: SetUp, summary: dict[str, object]) -> float:
    """For the arrangement that the run really had."""
    plan = [sys.executable, "-m", "hpcnn.plan", *flags, *set_up.flags(), "--json"]
    plan += ["--strategy", summary["strategy"], "--ranks", summary["working_ranks"]]
    plan += ["--grid", summary["grid"]] if "grid" in summary else []
    found = json.loads(output_of(*launcher(set_up.ranks, set_up.link), *plan))
    return found["rows"][0]["step_seconds"]


def compare(case: str, folder: Path, options: argparse.Namespace) -> None:
    name, _, precision = case.partition(":")
    flags = [*flags_for(WORKLOADS[name], folder), "--precision", precision or "fp32"]
    trial = train(*flags, "--steps", 10).summary
    flags += ["--steps", max(16, int(options.seconds * 10 / trial["train_seconds"]))]
    set_ups = {"one core": SetUp(1, 1), "two threads": SetUp(1, 2), "two ranks": SetUp(2, 1)}
    if link := LINKS.get(case):
        set_ups[f"two nodes, {link}"] = SetUp(2, 1, "auto", link)
    summaries = {}

    def steps_a_second(who: str) -> float:
        own = set_ups[who]
        summaries[who] = found = train(*flags, *own.flags(), ranks=own.ranks, link=own.link).summary
        return found["steps"] / found["train_seconds"]

    speeds = median_speeds({who: partial(steps_a_second, who) for who in set_ups}, options.repeats)
    for who, speed in speeds.items():
        line, summary = f"{case:10}{who:17}{1e3 / speed:9.3f} ms", summaries[who]
        if who != "one core":
            line += f", efficiency {speed / speeds['one core'] / 2:.2f}"
        if set_ups[who].link:
            line += f" by {summary['strategy']} on {summary['working_ranks']}"
        if options.plan:
            line += f", predicted {predicted_step(flags, set_ups[who], summary) * speed - 1:+.0%}"
        print(line, flush=True)


def link_bytes(ranks_a_node: int, flags: list[object]) -> float:
    """What a node's interface sends in a step of allreduce, as the difference of two runs."""

    def sent(steps: int) -> int:
        count = '"$@" >/dev/null && if [ $RANK = 0 ]; then grep eth0 /proc/net/dev; fi'
        start = [*launcher(f"2x{ranks_a_node}", "1gbit"), "sh", "-c", count, "sh", sys.executable]
        with tempfile.TemporaryDirectory() as out:
            more = ["--strategy", "allreduce", "--threads", 1, "--steps", steps, "--out", out]
            return int(output_of(*start, "-m", "hpcnn.train", *flags, *more).split()[9])

    return (sent(60) - sent(10)) / 50


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES, help="WORKLOAD or WORKLOAD:PRECISION")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1.5)
    parser.add_argument("--plan", action="store_true", help="also give the error of hpcnn plan")
    parser.add_argument("--bytes", action="store_true", help="count what crosses a link instead")
    options = parser.parse_args()
    print(f"{kernels.processor_name()}, {kernels.cpu.path()}")
    for case in options.cases:
        with tempfile.TemporaryDirectory() as folder:
            if not options.bytes:
                compare(case, Path(folder), options)
                continue
            name, _, precision = case.partition(":")
            flags = [*flags_for(WORKLOADS[name], Path(folder)), "--precision", precision or "fp32"]
            for each in (1, 2, 4):
                print(f"{case:10}2 nodes of {each}: {link_bytes(each, flags):,.0f} bytes a step")


if __name__ == "__main__":
    main()
