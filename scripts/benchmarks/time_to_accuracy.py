"""Training seconds until 784-512-512-10 scores 0.85 on Fashion-MNIST, over slow links.

Four ranks, each its own node behind scripts/slow-network, which needs root. All contenders use the
same rows, batch size and rate of Adam, and are scored every 25 steps, off the clock.
"""

import argparse
import os
import sys
import time
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import numpy as np
from common import FASHION_MNIST, output_of

from hpcnn.config import TrainConfig
from hpcnn.config.flags import parse
from hpcnn.data.corpus import open_corpus
from hpcnn.data.filling import cache_files
from hpcnn.data.schedule import Schedule

GOAL, EVERY, MOST_STEPS, BATCH = 0.85, 25, 3000, 256
SETUP = ["--data", FASHION_MNIST, "--hidden", "512,512", "--batch-size", str(BATCH)]
CONTENDERS = [
    "hpcnn --strategy gossip --compress sign --period 4",
    "hpcnn --strategy gossip --compress sign --period 3 --gamma 0.6",
    "hpcnn --strategy average --period 64",
    "torch powersgd 1",
    "torch powersgd 4",
    "torch local 64",
    "torch local 128",
    "torch fp16",
    "torch ddp",
]

Scored = Iterator[tuple[float, float]]  # the seconds of each stretch, and the accuracy after it


def interface_bytes() -> int:
    line = next(row for row in Path("/proc/net/dev").read_text().splitlines() if "eth0:" in row)
    return int(line.split(":")[1].split()[8])


def with_hpcnn(config: TrainConfig) -> Scored:
    from hpcnn.parallel.cores import set_threads
    from hpcnn.parallel.world import World
    from hpcnn.training.preparation import load_corpus
    from hpcnn.training.setup import settle, trainer_of

    world = World.start()
    set_threads(world, None)
    trainer = trainer_of(settle(config, load_corpus(config, world), world), world)
    counted = on_the_wire = 0.0
    for stop in count(EVERY, EVERY):
        seconds, before = 0.0, interface_bytes()
        while trainer.strategy.step < stop:
            effort = trainer.round(stop)
            seconds, counted = seconds + effort.seconds, counted + effort.bytes_sent
        on_the_wire += trainer.world.sum(interface_bytes() - before) / trainer.world.size
        with trainer.strategy.agreed_model():
            accuracy = trainer.validate()["accuracy"]
        if accuracy >= GOAL and trainer.world.is_root:
            print(f"counted {counted / on_the_wire:.3f} of the interfaces' bytes;", end=" ")
        yield seconds, accuracy


def with_torch(config: TrainConfig, method: str, setting: int = 0) -> Scored:
    import torch
    from peer_torch import network
    from torch import distributed
    from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
    from torch.distributed.algorithms.model_averaging import averagers, utils
    from torch.nn.parallel import DistributedDataParallel
    from workloads import WORKLOADS

    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(config.seed)
    distributed.init_process_group("gloo")
    rank, size = distributed.get_rank(), distributed.get_world_size()
    corpus = open_corpus(cache_files(config.source, 0))
    schedule = Schedule(len(corpus.train), BATCH, MOST_STEPS, config.seed)
    valid = corpus.valid.take(np.arange(len(corpus.valid)))
    model, scored = network(WORKLOADS["mlp"]), network(WORKLOADS["mlp"])
    optimizer = torch.optim.Adam(model.parameters(), config.update.lr, fused=True)
    # PowerSGD's collectives get out of order on gloo unless there is a single bucket.
    buckets = {"bucket_cap_mb": 100} if method == "powersgd" else {}
    forward = model if method == "local" else DistributedDataParallel(model, **buckets)
    averager = averagers.PeriodicModelAverager(period=setting) if method == "local" else None
    if method == "fp16":
        forward.register_comm_hook(None, default_hooks.fp16_compress_hook)
    if method == "powersgd":
        state = powerSGD_hook.PowerSGDState(None, setting, start_powerSGD_iter=2)
        forward.register_comm_hook(state, powerSGD_hook.powerSGD_hook)
    for first in count(0, EVERY):
        distributed.barrier()
        start = time.perf_counter()
        for step in range(first, first + EVERY):
            rows = corpus.train.take(
                schedule.indices(step, range(schedule.batch_size(step)))[rank::size].copy()
            )
            outputs = forward(torch.from_numpy(rows.x))
            torch.nn.functional.cross_entropy(outputs, torch.from_numpy(rows.y).long()).backward()
            optimizer.step()
            if averager and step:
                averager.average_parameters(model.parameters())
            optimizer.zero_grad()
        distributed.barrier()
        seconds = time.perf_counter() - start
        scored.load_state_dict(model.state_dict())
        with torch.no_grad():
            if averager:
                utils.average_parameters(scored.parameters(), None)
            answers = scored(torch.from_numpy(valid.x[rank::size])).argmax(1).numpy()
        right = torch.tensor((answers == valid.y[rank::size]).sum())
        distributed.all_reduce(right)
        yield seconds, right.item() / valid.size


def race(library: str, *words: str) -> None:
    """One rank of one contender. The last four words set the rate and the seed."""
    flags = words if library == "hpcnn" else words[-4:]
    config = parse("train", "", TrainConfig, [*SETUP, "--steps", str(MOST_STEPS), *flags])
    stretches = (
        with_hpcnn(config)
        if library == "hpcnn"
        else with_torch(config, words[0], *map(int, words[1:-4]))
    )
    total = 0.0
    for steps, (seconds, accuracy) in zip(range(EVERY, MOST_STEPS, EVERY), stretches, strict=False):  # noqa: B007
        total += seconds
        if accuracy >= GOAL:
            break
    if os.environ["RANK"] == "0":
        print(f"{accuracy:.4f} after {steps} steps and {total:.2f} s", flush=True)
    if library == "torch":
        os._exit(0)  # gloo's own shutdown sometimes hangs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("contenders", nargs="*", default=CONTENDERS)
    parser.add_argument("--rate", default="100mbit")
    parser.add_argument("--lr", nargs="+", default=["0.001"])
    parser.add_argument("--seeds", type=int, default=1)
    options = parser.parse_args()
    cache_files(parse("train", "", TrainConfig, SETUP).source, 0)
    network = [
        Path(__file__).parents[1] / "slow-network",
        4,
        options.rate,
        sys.executable,
        __file__,
    ]
    for contender in options.contenders:
        for lr in options.lr:
            for seed in range(options.seeds):
                result = output_of(
                    *network, "--rank", *contender.split(), "--lr", lr, "--seed", seed
                )
                print(f"{contender}, rate {lr}, seed {seed}: {result.strip()}", flush=True)


if __name__ == "__main__":
    race(*sys.argv[2:]) if sys.argv[1:2] == ["--rank"] else main()
