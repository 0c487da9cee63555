import json

import numpy as np
import pytest

from hpcnn.planning import choice, measuring
from hpcnn.planning.loads import Case
from hpcnn.planning.machine import TYPICAL_PRICES, Link
from hpcnn.planning.outline import Outline
from tests.support import corpus_of, one_epoch, save_blobs, succeed, train, trainer_for

FIXED = [
    {"strategy": "allreduce"},
    {"strategy": "average", "period": 3},
    {"strategy": "gossip", "period": 2, "topology": "torus"},
    {"strategy": "gossip", "compress": "sign"},
    {"strategy": "gossip", "compress": "topk", "topology": "exponential"},
]


@pytest.mark.mpi
@pytest.mark.parametrize("hidden", [(37,), (37, 13)])
def test_predicted_bytes_equal_counted_bytes(world, hidden):
    grids = [
        {"grid": (p, world.size // p)} for p in range(1, world.size + 1) if world.size % p == 0
    ]
    asynchronous = [{"strategy": "hogwild"}] + [
        # A share that is dropped as stale would cost one more message, by chance.
        {"strategy": "server", "servers": servers, "max_staleness": 1000}
        for servers in (1, 2)
        if servers < world.size
    ]
    for options in FIXED + grids + asynchronous:
        trainer = trainer_for(world, corpus_of(6 * 29), hidden=hidden, batch_size=29, **options)
        job = trainer.strategy.job
        load = Case(Outline.of(job.network), job.update, job.parallel, world.size).load()
        assert one_epoch(trainer).bytes_sent == pytest.approx(6 * load.messages.bytes, abs=1e-6)


@pytest.mark.mpi
def test_auto_avoids_bytes_on_a_slow_link(world, monkeypatch):
    monkeypatch.setattr(choice, "measure_links", lambda *_: [Link.straight(1e-6, 1e7)] * 2)
    chosen = [
        trainer_for(
            world, corpus_of(2000), hidden=hidden, batch_size=batch
        ).strategy.job.parallel.strategy
        for hidden, batch in [((500, 500), 8), ((20,), 2000)]
    ]
    assert chosen == ["cannon" if world.size > 1 else "allreduce", "allreduce"]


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
    ]
    found = json.loads(succeed("plan", *flags, "--json"))
    rows = {(row["strategy"], row["ranks"]): row for row in found["rows"]}
    assert (
        found["predicted"] and not rows["allreduce", 4096]["fits"] and rows["cannon", 4096]["fits"]
    )
    assert rows["cannon", 1]["step_seconds"] > 6 * 1024 * 200000**2 / 50e9
    assert rows["allreduce", 2]["step_seconds"] > 4 * 200000**2 / 1e9
