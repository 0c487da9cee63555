"""A node reads a cache on a shared file system only in long runs."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hpcnn
from hpcnn.config import TrainConfig
from hpcnn.config.options import build
from hpcnn.data import blocks
from hpcnn.data.blocks import BlockSchedule
from hpcnn.data.rows import Rows
from hpcnn.parallel import node_copy, visibility
from hpcnn.training.preparation import load_corpus, schedule_of
from tests.support import blobs, corpus_from, everything, save_blobs, save_text


@pytest.fixture
def remote(monkeypatch):
    """The cache, and nothing else."""
    monkeypatch.setattr(visibility, "is_on_a_local_disk", lambda path: "cache" not in path.parts)


def without_room(monkeypatch):
    monkeypatch.setattr(node_copy, "_places_for", lambda size, memory: [])
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 200)


def file_behind(array):
    for line in Path("/proc/self/maps").read_text().splitlines():
        start, stop = (int(end, 16) for end in line.split()[0].split("-"))
        if start <= array.ctypes.data < stop:
            return line.split(maxsplit=5)[-1]
    return ""


@pytest.mark.mpi
@pytest.mark.parametrize("place", ["memory", "disk", "none"])
def test_a_node_has_one_copy_with_no_name(world, remote, place, monkeypatch):
    if place == "disk":
        monkeypatch.setattr(node_copy, "SHARED_MEMORY", Path("/nowhere"))
    if place == "none":
        without_room(monkeypatch)
    data, cache = world.on_root(
        lambda: (str(Path(save_blobs()).absolute()), Path("cache").absolute())
    )
    config = build(TrainConfig, {"data": data, "cache_dir": cache, "batch_size": 16})
    corpus = load_corpus(config, world)
    (file,) = set(world.node.allgather(file_behind(corpus.train._rows.x)))
    assert (file.endswith("(deleted)"), file.startswith("/dev/shm")) == (
        place != "none",
        place == "memory",
    )
    assert isinstance(schedule_of(config, corpus), BlockSchedule) == (place == "none")
    expected = world.on_root(lambda: everything(corpus_from(data, cache_dir="local").train))
    np.testing.assert_array_equal(everything(corpus.train).x, expected.x)


def test_text_is_copied_too(world, remote):
    config = build(TrainConfig, {"data": save_text(), "model": "seq2seq", "tokens": "words"})
    pairs = load_corpus(config, world).train
    for array in (*pairs.source, *pairs.target, *pairs.by_length):
        assert file_behind(array).endswith("(deleted)")
    np.testing.assert_array_equal(
        pairs.by_length.order, np.argsort(pairs.target.lengths, kind="stable")
    )


def test_more_ranks_on_a_node_do_not_change_the_choice(world, remote, monkeypatch):
    (file := Path("cache", "x").absolute()).parent.mkdir()
    file.write_bytes(bytes(600_000))
    monkeypatch.setattr(visibility, "file_system_of", lambda path: "tmpfs")
    for megabytes, fits in (1, False), (2, True):
        for cpus in 1, 64:
            monkeypatch.setenv("SLURM_MEM_PER_CPU", str(megabytes))
            monkeypatch.setenv("SLURM_CPUS_ON_NODE", str(cpus))
            monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
            assert node_copy.fits_every_node(world, [file]) == fits


@pytest.mark.parametrize("begins_in_blocks", [True, False])
def test_a_resumed_run_keeps_its_shuffle(remote, begins_in_blocks, monkeypatch):
    def fit(steps, out, in_blocks):
        with monkeypatch.context() as patches:
            patches.setattr(blocks, "BLOCK_BYTES", 200)
            if in_blocks:
                without_room(patches)
            estimator = hpcnn.Classifier(
                steps=steps, hidden=4, batch_size=16, out=out, schedule="constant", valid_fraction=0
            )
            return estimator.fit(*blobs(200)).predict_proba(blobs(9)[0]).tolist()

    fit(2, "run", begins_in_blocks)
    resumed = fit(5, "run", not begins_in_blocks)
    assert resumed == fit(5, "same", begins_in_blocks) != fit(5, "other", not begins_in_blocks)


@given(st.integers(1, 3000), st.integers(1, 200), st.integers(1, 40), st.integers(1, 9))
def test_blocks_give_each_row_once_an_epoch_on_any_ranks(rows, batch, block_rows, ranks):
    schedule = BlockSchedule(rows, min(max(batch, rows // 50), rows), 0, 0, block_rows)
    epoch = []
    for step in range(schedule.steps_per_epoch, 2 * schedule.steps_per_epoch):
        size = schedule.batch_size(step)
        epoch += schedule.indices(step, range(size)).tolist()
        last_ranks = range(size * (ranks - 1) // ranks, size)
        assert schedule.indices(step, last_ranks).tolist() == epoch[-len(last_ranks) :]
    assert sorted(epoch) == list(range(rows))


def test_a_batch_is_well_mixed_yet_a_rank_reads_only_its_share(monkeypatch):
    rows, block_rows, read = 500_000, 100, []
    schedule = BlockSchedule(rows, 1024, 0, 0, block_rows)
    first, later = (schedule.indices(step, range(1024)) for step in (0, schedule.steps_per_epoch))
    assert np.histogram(first, 4, (0, rows))[0].min() > 150
    assert len(np.intersect1d(first // block_rows, later // block_rows)) < 50
    monkeypatch.setattr(blocks.RowsInBlocks, "_read", lambda _, block: read.append(block))
    data = blocks.RowsInBlocks(Rows(np.zeros((rows, 1), np.float32)), Path("train"), block_rows)
    for step in range(schedule.steps_per_epoch - 1):
        data.take(schedule.indices(step, range(128, 256)))
    assert 1 / 8 <= len(read) / (rows / block_rows) < 1.1 / 8
