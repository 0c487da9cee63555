"""Any number of ranks prepare and predict the same bytes, and refuse in the same words."""

import os
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import hpcnn
from hpcnn.config import DataConfig, PredictConfig
from hpcnn.config.options import build
from hpcnn.data import images
from hpcnn.data.filling import cache_files
from hpcnn.data.formats import open_source
from hpcnn.data.table import survey
from hpcnn.errors import UserError
from hpcnn.inference import files
from hpcnn.parallel.helpers import with_workers
from tests.data.tables import cut_finely
from tests.support import customers, table

pytestmark = pytest.mark.mpi


@pytest.fixture
def folder(world, monkeypatch):
    """The root's, which all can see. A relative path is another file on each rank."""
    cut_finely(monkeypatch, 100)
    monkeypatch.setattr(survey, "SAMPLE_ROWS", 1)
    yield world.broadcast(Path.cwd())
    world.barrier()


def prepared(world, alone, data, **options):
    """On the root, the files that all ranks make and those that one does."""

    def content(workers, cache):
        config = build(DataConfig, {"data": str(data), "cache_dir": cache, **options})
        return {
            path.name: path.read_bytes() for path in cache_files(config, 0, None, workers).iterdir()
        }

    together = with_workers(world, partial(content, cache="together"))
    return together, world.on_root(lambda: with_workers(alone, partial(content, cache="alone")))


def save_customers(form):
    frame = customers(2500 if form == "d.csv" else 500)
    frame["note"] = np.where(frame.index == 401, "two\nlines", "")
    if form == "d.parquet":
        frame.to_parquet(form, row_group_size=60)
    elif form == "d.jsonl":
        frame.to_json(form, orient="records", lines=True, date_format="iso")
    elif form == "many":
        Path(form).mkdir()
        for n in range(20):  # the first are read as one, and the others apart
            frame[n * 25 : n * 25 + 25].to_csv(f"many/{n:02}.csv", index=False, sep=",;"[n > 16])
    else:
        frame.to_csv(form, index=False)


@pytest.mark.three_ranks
@pytest.mark.parametrize(
    "form, target, is_shared",
    [
        ("d.csv", "spent", True),
        ("own.csv", "loyal", False),
        ("d.csv.gz", "loyal", True),
        ("d.parquet", "loyal", True),
        ("d.jsonl", "loyal", True),
        ("many", "loyal", True),
    ],
)
def test_the_cache_is_the_same(world, alone, folder, form, target, is_shared):
    world.on_root(lambda: save_customers(form))
    if not world.is_root:
        Path(form).write_text("a,stale,file\n" * 9000)
    together, one = prepared(world, alone, folder / form if is_shared else form, target=target)
    assert together == one and len(one["train.y"]) == 4 * (2250 if form == "d.csv" else 450)


def test_images_are_the_same(world, alone, folder, monkeypatch):
    from PIL import Image

    def save():
        for n in range(12):
            Path(f"pictures/{n % 2}").mkdir(parents=True, exist_ok=True)
            Image.new("RGB", (4, 4), (n, 9, 2 * n)).save(f"pictures/{n % 2}/{n}.png")

    world.on_root(save)
    monkeypatch.setattr(images, "CHUNK_VALUES", 24)
    together, one = prepared(world, alone, folder / "pictures")
    assert together == one


def test_a_table_with_a_rare_value_is_the_same(world, alone, folder):
    rows = (f"{n % 13},{'abc'[n % 3]},{'odd' * (n == 2001)},{n % 2}\n" for n in range(2200))
    world.on_root(lambda: Path("d.csv").write_text("x,c,rare,y\n" + "".join(rows)))
    together, one = prepared(world, alone, folder / "d.csv", target="y", valid_fraction=0)
    assert together == one and b'"odd"' in one["encoding.json"]


def read_numbers_and_times(cells, _):
    return cells.numbers("x").tolist(), cells.times("day", "month-first").tolist(), os.getpid()


def test_what_a_piece_shows_holds_for_all_after_it(world, folder):
    rows = ['"1,500",01/02/1970\n'] * 1000
    rows[450] = '"1,5",13/02/1970\n'
    world.on_root(lambda: Path("d.csv").write_text("x,day\n" + "".join(rows)))

    def read(workers):
        spelling = DataConfig().spelling
        with open_source([folder / "d.csv"], "test", spelling, ["x"], workers=workers) as source:
            return list(source.table.map(read_numbers_and_times, source.table.pieces(["x", "day"])))

    numbers, times, readers = zip(*with_workers(world, read), strict=True)
    assert [set(piece) for piece in numbers] == [{1500}] * 4 + [{1.5}] * (len(numbers) - 4)
    assert [piece[0] // 86400 for piece in times] == [1] * 4 + [31] * (len(times) - 4)
    assert len(set(readers)) >= min(world.size, 4)


@pytest.mark.parametrize(
    "early, late, message",
    [
        ("7", "x,1,1", "d.csv, line 332:"),
        ("1,no", "7", "labels in 'y' are numbers, but one is 'no'"),
    ],
)
def test_the_first_fault_is_the_one_that_is_told(world, alone, folder, early, late, message):
    rows = [f"{n % 9},{n % 2}" for n in range(900)]
    rows[330], rows[450] = early, late
    world.on_root(lambda: Path("d.csv").write_text("x,y\n" + "\n".join(rows)))
    with pytest.raises(UserError, match=message):
        prepared(world, alone, folder / "d.csv", target="y")
    assert world.on_root(lambda: list(Path("together").iterdir())) == []


@pytest.mark.three_ranks
@pytest.mark.parametrize("few_outputs", [32, 1])
def test_predictions_are_the_same(world, alone, folder, few_outputs, monkeypatch):
    monkeypatch.setattr(files, "FEW_OUTPUTS", few_outputs)
    monkeypatch.setattr(files, "MOST_OUTPUTS", 64)
    frame = customers(900)

    def fit():
        frame.to_csv("d.csv", index=False)
        estimator = hpcnn.Classifier(steps=3, hidden=8, comm=alone.comm)
        return estimator.fit(frame.drop(columns="loyal"), frame.loyal).model_

    def answers(ranks, out):
        config = build(
            PredictConfig, {"run": "-", "file": str(folder / "d.csv"), "keep": "income", "out": out}
        )
        files.predict_rows(model, config, ranks)
        return ranks.on_root(Path(out).read_text), files.score_rows([model], config, ranks)

    model = world.on_root(fit)
    together = answers(world, "together.csv")
    assert together == world.on_root(lambda: answers(alone, "alone.csv"))
    rows, ((scores,), counts) = table(together[0]), together[1]
    assert [float(row["income"]) for row in rows] == frame.income.tolist()
    np.testing.assert_allclose(
        [float(row["p_yes"]) for row in rows], model.predict_proba(frame)[:, 1], 1e-5
    )
    assert (
        scores["accuracy"] == np.mean(model.predict(frame) == frame.loyal) and counts["rows"] == 900
    )
