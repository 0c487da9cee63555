import json
import os
import shlex

import numpy as np
import pytest

from hpcnn.config import OptimizerConfig, ParallelConfig, TrainConfig
from hpcnn.config.options import build
from hpcnn.kernels import cpu
from hpcnn.parallel.grid.shape import GridShape
from hpcnn.planning import choice, measuring
from hpcnn.planning.counts import Case
from hpcnn.planning.loads import load_of
from hpcnn.planning.machine import TYPICAL_PRICES, Link, Machine
from hpcnn.planning.outline import Outline
from hpcnn.training.setup import settle, trainer_of
from tests.support import corpus_of, customers, network_for, one_epoch, save_blobs, succeed, train

FIXED = [
    {"strategy": "allreduce"},
    {"strategy": "average", "period": 3},
    {"strategy": "gossip", "period": 2, "topology": "torus"},
    {"strategy": "gossip", "compress": "sign"},
    {"strategy": "gossip", "compress": "topk", "topology": "exponential"},
]


@pytest.mark.mpi
@pytest.mark.parametrize("division, each", [("a node each", 1), ("pairs", 2), ("one node", 9)])
def test_predicted_bytes_equal_counted_bytes(divided, division, each):
    if (world := divided(division)).size % 2 and each == 2:  # the model has nodes of one size
        world, each = divided("a node each"), 1
    grids = [{"grid": grid} for grid in GridShape.within(world.size)]
    others = [{"strategy": "hogwild"}] * (each >= world.size) + [
        # A share that is dropped as stale would cost one more message, by chance.
        {"strategy": "server", "servers": servers, "max_staleness": 1000}
        for servers in (1, 2)
        if servers < world.size and each == 1
    ]
    narrow = [{"strategy": name, "precision": "int16"} for name in ("allreduce", "cannon")]
    for number, options in enumerate(FIXED * (each != 2) + grids + others + narrow):
        options = {"hidden": [(37, 41), (37,), (37, 13)][number % 3], "batch_size": 29} | options
        setup = settle(build(TrainConfig, options), corpus_of(6 * 29, width=33), world)
        sent = one_epoch(trainer := trainer_of(setup, world)).bytes_sent
        trainer.strategy.cleanup.close()
        # Where replicas sum the blocks of a grid, each block's padding travels too.
        padding = 6 * 8 * 15 * 6 * (1 < np.prod(options.get("grid", 1)) < world.size)
        wanted = 6 * load_of(setup.case).messages.bytes
        assert sent == pytest.approx(wanted, abs=padding + 1e-6), options


def chosen(hidden, batch, ranks, node_size, bandwidth, cpus=None, memory=1e12):
    outline = Outline.of(network_for(corpus_of(9, width=500).encoding, hidden=hidden))
    update = OptimizerConfig("adam", batch_size=batch)
    machine = Machine(TYPICAL_PRICES, Link.straight(2e-5, bandwidth / 8))
    case = Case(outline, update, ParallelConfig(), ranks, node_size)
    cpu.use_threads(1)
    return choice._choose(case, machine, memory, cpus or node_size)


def test_auto_sends_the_smaller_thing_or_nothing():
    assert chosen((4000, 4000), 256, 2, 1, 3e9)[:2] == (ParallelConfig("cannon", (1, 2)), 2)
    assert chosen((200,), 50_000, 2, 1, 3e9)[:2] == (ParallelConfig("allreduce"), 2)
    across = chosen((4000, 4000), 2048, 8, 4, 1e10)
    assert across.ranks == 8 and across.parallel.grid == (1, 2), "replicas share each node"
    slow = chosen((500, 500), 256, 8, 4, 1e8)
    assert slow.ranks == 4 and "network" in slow.reason and "gossip" in slow.reason
    crowded = chosen((500, 500), 256, 64, 64, 1e9, cpus=2)
    assert crowded.ranks == 2 and "cores" in crowded.reason
    tiny = chosen((8,), 16, 64, 64, 1e9)
    assert tiny.ranks < 8 and "--members" in tiny.reason
    assert chosen((900, 900), 50_000, 129, 128, 1e11).ranks == 128, "the odd rank costs its lanes"
    assert chosen((9000, 9000), 8, 4, 1, 1e6, memory=5e8).ranks == 4, "one cannot hold it"


def test_resting_ranks_are_told_of_and_stay_at_rest_on_resuming():
    flags, pinned = ["--data", save_blobs(), "--hidden", "300,300"], min(os.sched_getaffinity(0))
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {pinned})
    try:
        said = succeed("train", *flags, "--steps", 5, "--out", "run", ranks=3)
        named = train(*flags, "--steps", 9, "--strategy", "allreduce", ranks=3, out="named")
    finally:
        os.sched_setaffinity(0, before)
    assert (
        said.count("auto trains this model on 1 of its 3 ranks") == 1
        and named["working_ranks"] == 3
    )
    resumed = train(*flags, "--steps", 9, "--threads", 1, ranks=3)
    assert (resumed["ranks"], resumed["working_ranks"]) == (3, 1)
    assert resumed["valid"] == train(*flags, "--steps", 9, "--threads", 1, out="one")["valid"]
    assert train(*flags, "--steps", 11, ranks=3, out="named")["working_ranks"] == 3


def test_the_fit_finds_known_prices():
    counts = np.random.default_rng(0).random((10, 6)) / TYPICAL_PRICES
    assert measuring._fit(counts / (counts @ TYPICAL_PRICES)[:, None]) == pytest.approx(
        TYPICAL_PRICES
    )


def test_auto_keeps_its_choice_on_resuming():
    flags = ["--data", save_blobs(), "--hidden", 8, "--batch-size", 200]
    train(*flags, "--strategy", "cannon", "--steps", 2, ranks=2)
    assert train(*flags, "--steps", 4, ranks=2)["strategy"] == "cannon"
    assert train(*flags, "--steps", 4, ranks=2, out="new")["strategy"] == "allreduce"


def test_auto_takes_cannon_when_the_model_does_not_fit():
    flags = ["--data", save_blobs(), "--hidden", "1500,1500"]
    train(*flags, "--strategy", "allreduce", "--steps", 1, ranks=2)
    summary = train(*flags, "--steps", 2, ranks=2, env={"SLURM_MEM_PER_NODE": "210"})
    assert summary["strategy"] == "cannon"


def test_plan_uses_a_clusters_figures_and_no_memory_for_the_model():
    flags = [
        "--hidden",
        "200000,200000",
        "--gflops",
        50,
        "--bandwidth",
        8,
        "--latency",
        1,
        "--memory",
        4,
        "--ranks-per-node",
        1,
    ]
    found = json.loads(succeed("plan", *flags, "--json"))
    rows = {(row["strategy"], row["ranks"]): row for row in found["rows"]}
    assert (
        found["predicted"] and not rows["allreduce", 4096]["fits"] and rows["cannon", 4096]["fits"]
    )
    assert rows["cannon", 1]["step_seconds"] > 6 * 1024 * 200000**2 / 50e9
    assert rows["allreduce", 2]["step_seconds"] > 4 * 200000**2 / 1e9


def test_plan_ends_in_a_line_that_trains_and_never_advises_a_slowdown():
    flags = ["--data", save_blobs("my blobs.npz"), "--steps", 3, "--strategy", "server"]
    lines = succeed(
        "plan", *flags, "--servers", 1, "--bandwidth=0.001", "--latency", 900
    ).splitlines()
    launcher, _, given = lines[-1].partition(" python -m hpcnn.train ")
    assert len(lines) < 25 and launcher == "srun -N 1 -n 1 -c 1"
    assert train(*shlex.split(given))["steps"] == 3


def test_plan_is_for_the_model_that_train_would_choose():
    customers(100).to_csv("c.csv", index=False)
    flags = ["--data", "c.csv", "--target", "loyal", "--branches", 1, "--steps", 2]
    given = succeed("plan", *flags, "--gflops", 50).rpartition(" python -m hpcnn.train ")[2]
    assert train(*shlex.split(given))["model"]["model"] == "tabular"


def test_plan_gives_each_member_of_a_small_ensemble_a_rank():
    flags = ["--data", save_blobs(), "--hidden", 4, "--members", 6, "--gflops", 50, "--json"]
    found = json.loads(succeed("plan", *flags, "--ranks-per-node", 16))["advised"]
    assert (found["ranks"], found["speedup"]) == (6, pytest.approx(6))
