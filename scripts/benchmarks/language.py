"""Tokens a second of `--model gpt` beside PyTorch and JAX, all with AdamW, as medians."""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from common import output_of, train
from training import PEERS, compare
from workloads import LANGUAGE_MODELS, Shape

FIRST_LETTER = 0x4E00  # of a script that has enough of them
SECONDS, LEAST_STEPS = 4, 5


def flags_for(shape: Shape, folder: Path) -> list[object]:
    letters = np.random.default_rng(0).permutation(200 * shape.batch) % (shape.vocabulary - 1)
    (folder / "text").write_text("".join(map(chr, FIRST_LETTER + letters)))
    return [
        *("--model", "gpt", "--data", folder / "text", "--cache-dir", folder),
        *("--tokens", "characters", "--valid-fraction", 0, "--optimizer", "adamw"),
        *("--layers", shape.layers, "--heads", shape.heads, "--hidden", shape.width),
        *("--context", shape.context, "--batch-size", shape.batch),
    ]


def peer_speed(peer: str, name: str) -> float:
    library, *modes = peer.split()
    script = Path(__file__).with_name(f"peer_{library}_gpt.py")
    return float(output_of(sys.executable, script, name, *modes))


def contenders(
    name: str, folder: Path, given: argparse.Namespace
) -> dict[str, Callable[[], float]]:
    flags = flags_for(LANGUAGE_MODELS[name], folder)
    step_seconds = train(*flags, "--steps", 2).summary["train_seconds"] / 2
    steps = max(int(SECONDS / step_seconds), LEAST_STEPS)

    def speed(*more: object, ranks: int = 1) -> float:
        return train(*flags, "--steps", steps, *more, ranks=ranks).summary["tokens_per_s"]

    found = {peer: partial(peer_speed, peer, name) for peer in given.peers} | {"hpcnn": speed}
    found |= {f"hpcnn {one}": partial(speed, "--precision", one) for one in given.precisions}
    one_thread = partial(speed, "--threads", 1, "--strategy", "allreduce")
    return found | {f"hpcnn on {n} x 1": partial(one_thread, ranks=n) for n in given.ranks}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(LANGUAGE_MODELS))
    parser.add_argument("--peers", nargs="*", default=PEERS, help="such as 'jax bf16'")
    parser.add_argument("--precisions", nargs="*", default=[], help="to time beside fp32")
    parser.add_argument("--ranks", nargs="*", type=int, default=[], help="of one thread each")
    parser.add_argument("--repeats", type=int, default=5)
    compare(parser.parse_args(), contenders)


if __name__ == "__main__":
    main()
