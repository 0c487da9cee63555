import gzip
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hpcnn.config import DataConfig
from hpcnn.data import synthetic
from hpcnn.data.filling import cache_files
from hpcnn.data.schedule import Schedule
from hpcnn.data.target import Classes, Values
from hpcnn.errors import UserError
from tests.support import blobs, corpus_from, everything, normal


def write_idx(path, array):
    content = (
        bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()
    )
    Path(path).write_bytes(gzip.compress(content) if path.endswith(".gz") else content)


def test_validation_rows_are_a_seeded_share_that_statistics_never_see():
    np.savez("d.npz", x=np.arange(1000.0)[:, None], y=np.arange(1000) % 2)

    def parts(seed):
        corpus = corpus_from("d.npz", seed, valid_fraction=0.2)
        f = corpus.encoding.features
        rows = (
            everything(part).x[:, 0] * f.scale + f.mean for part in (corpus.train, corpus.valid)
        )
        return *(set(np.round(part)) for part in rows), f.mean[0]

    train, valid, mean = parts(0)
    assert len(valid) == 200 and train | valid == set(range(1000)) and not train & valid
    assert mean == pytest.approx(np.mean(list(train)))
    assert parts(1)[1] != valid


def test_each_epoch_takes_every_row_in_a_new_order():
    schedule = Schedule(rows=100, full_batch=32, total_steps=8, seed=0)
    batches = [schedule.indices(step, range(schedule.batch_size(step))) for step in range(8)]
    first, second = np.concatenate(batches[:4]), np.concatenate(batches[4:])
    assert sorted(first) == sorted(second) == list(range(100))
    assert (first == second).mean() < 0.1


@pytest.mark.parametrize(
    "change",
    [np.asfortranarray, lambda x: x.astype(">f8"), lambda x: np.float64(x) * 3 + 1e9],
    ids=["fortran", "big-endian", "offset"],
)
def test_the_same_numbers_stored_another_way(change):
    x, y = blobs(60)
    np.savez("plain.npz", x=x, y=y)
    np.savez_compressed("other.npz", X=change(x), Y=np.eye(3)[y])
    plain, other = (everything(corpus_from(name).train) for name in ("plain.npz", "other.npz"))
    assert_allclose(other.x, plain.x, atol=1e-5)
    assert_array_equal(other.y, plain.y)
    assert_allclose([plain.x.mean(axis=0), plain.x.std(axis=0) - 1], 0, atol=1e-5)


@pytest.mark.parametrize(
    "y, kind",
    [
        (np.arange(90) % 3 * 5, Classes),
        (np.arange(90) % 30, Classes),
        (np.arange(90) % 2 * 1.0, Classes),
        (np.arange(90) % 3 * 1.0, Classes),
        (np.array(["cat", "dog"] * 45), Classes),
        (np.arange(90) * 7, Values),
        (normal(90, 2), Values),
    ],
)
def test_the_task_follows_the_labels(y, kind):
    np.savez("d.npz", x=normal(90, 2), y=y)
    assert type(corpus_from("d.npz").encoding.target) is kind


def test_an_idx_folder_uses_its_test_part_unless_a_fraction_is_given():
    images = np.random.default_rng(0).integers(256, size=(30, 4, 5), dtype=np.uint8)
    Path("set").mkdir()
    for part, count, suffix in (("train", 30, ".gz"), ("t10k", 7, "")):
        write_idx(f"set/{part}-images-idx3-ubyte{suffix}", images[:count])
        write_idx(f"set/{part}-labels-idx1-ubyte{suffix}", np.arange(count, dtype=np.uint8) % 3)
    expected = (images[:7].reshape(7, 20) - images.mean()) / images.std()
    assert_allclose(everything(corpus_from("set").valid).x, expected, atol=1e-5)
    assert len(corpus_from("set", valid_fraction=0.5).valid) == 15
    Path("set/t10k-images-idx3-ubyte").write_bytes(b"\0\0\x08\x03short")
    with pytest.raises(UserError, match="t10k-images-idx3-ubyte is damaged"):
        corpus_from("set")


@pytest.mark.parametrize(
    "arrays, message",
    [
        ({"a": normal(9, 2)}, "named x and y"),
        ({"x": normal(9, 2)}, "no labels"),
        ({"x": normal(9, 2), "y": normal(8)}, "9 rows of 'x', but 8 of 'y'"),
        ({"x": normal(9, 2), "y": np.full(9, np.nan)}, "row 0"),
        ({"x": np.full((9, 2), np.inf), "y": normal(9)}, "infinite"),
        ({"x": np.array([{}] * 9), "y": normal(9)}, "damaged"),
        ({"x": normal(0, 2), "y": normal(0)}, "0 rows"),
    ],
)
def test_bad_arrays_are_named(arrays, message):
    np.savez("d.npz", **arrays)
    with pytest.raises(UserError, match=message):
        corpus_from("d.npz")
    assert not list(Path("cache/hpcnn").iterdir())


def test_the_cache_is_reused_until_the_file_changes():
    import os

    config = DataConfig(data="d.npz")
    np.savez("d.npz", x=normal(20, 2), y=normal(20))
    before, entry = Path("d.npz").stat(), cache_files(config, 0)
    written = (entry / "train.x").stat().st_mtime_ns
    assert (cache_files(config, 0) / "train.x").stat().st_mtime_ns == written
    np.savez("d.npz", x=normal(20, 2, seed=1), y=normal(20))
    os.utime("d.npz", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert cache_files(config, 0) != entry


def test_synthetic_data_follows_the_papers_formula():
    rows = everything(synthetic.SyntheticRows(range(5000), 150, 0))
    encoding = synthetic.encoding(150)
    x = rows.x * np.array(encoding.features.scale) + encoding.features.mean
    assert -1e-4 < x.min() < 0.1 and 199.9 < x.max() < 200.0001
    factors = [(7 * (k + 1)) % 1000 + (3 * k) % 100 for k in range(150)]
    assert_allclose(encoding.target.decode(rows.y), x * factors, atol=1e-6)
