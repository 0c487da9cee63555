"""From files of named arrays to predictions in the target's shape."""

from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hpcnn
from hpcnn.config import DistillConfig, EvaluateConfig, PredictConfig, TrainConfig
from hpcnn.config.options import build
from hpcnn.data.named_arrays import NamedArray
from hpcnn.data.target import Values
from hpcnn.errors import UserError
from hpcnn.inference import array_output
from hpcnn.tasks.files import evaluate_files, predict_files
from hpcnn.training import launch
from hpcnn.training.distillation import taught_corpus
from tests.data.test_array_files import (
    ROWS,
    RUNS,
    a_file_a_run,
    compressed_hdf5,
    netcdf_with_coordinates,
    npz_shards_beside_a_log,
    save_netcdf,
)
from tests.support import blobs, normal, refusal, saved_table

X = np.c_[RUNS["Re"], RUNS["shape"]]


@pytest.fixture
def train(world):
    def run(data, out="run", **options):
        options = {"data": data, "out": out, "hidden": 8, "steps": 4, **options}
        if "teacher" in options:
            launch.train(build(DistillConfig, options), world, taught_corpus)
        else:
            launch.train(build(TrainConfig, options), world)
        return hpcnn.load(out)

    return run


@pytest.fixture
def predict(world):
    def run(data, out, run="run", **options):
        predict_files(PredictConfig(run, data, out=out, **options), world)
        if out.endswith(".h5"):
            with h5py.File(out) as file:
                return {name: dataset[...] for name, dataset in file.items()}
        return pd.read_csv(out) if out.endswith(".csv") else np.load(out)

    return run


def test_any_format_gives_the_same_model(train):
    np.savez("one.npz", **RUNS)
    files = "one.npz", compressed_hdf5(), netcdf_with_coordinates(), npz_shards_beside_a_log()
    for number, data in enumerate(files):
        train(data, f"run{number}", target="T")
    assert len({path.read_bytes() for path in Path().glob("run?/model.safetensors")}) == 1


def test_predictions_have_the_targets_shape(train, predict, world):
    model = train(data := compressed_hdf5(), target="T")
    expected = model.predict(X)
    assert expected.shape == (ROWS, 5, 2)
    assert_array_equal(model.predict(RUNS), expected)
    assert_array_equal(predict(data, "p.npy"), expected)
    assert_array_equal(predict(data, "p.h5")["prediction"], expected)
    assert_allclose(predict(data, "p.csv")["prediction_T[3,1]"], expected[:, 3, 1])
    found = predict(a_file_a_run(), "p.npz", keep="Re")
    assert_array_equal(found["prediction"], expected)
    assert_array_equal(found["Re"], RUNS["Re"])
    assert found["file"][10] == "run10.npz"
    assert_array_equal(predict("run7.npz", "p.npy"), expected[7:8])
    np.save("flat.npy", X)
    assert_array_equal(predict("flat.npy", "p.npy"), expected)
    np.save("none.npy", X[:0])
    assert predict("none.npy", "p.h5")["prediction"].shape == (0, 5, 2)
    rmse = evaluate_files(EvaluateConfig("run", data), world)["rmse"]
    assert rmse == pytest.approx(np.sqrt(np.mean((expected - RUNS["T"]) ** 2)), rel=1e-4)


def test_each_of_several_targets_has_its_own_array(train, predict):
    model = train(data := compressed_hdf5(), target="T,Re")
    flat, found = model.predict(RUNS), predict(data, "p.npz")
    assert list(found) == ["prediction_T", "prediction_Re"]
    assert_array_equal(found["prediction_T"], flat[:, :10].reshape(ROWS, 5, 2))
    assert_array_equal(found["prediction_Re"], flat[:, 10])
    assert_array_equal(model.predict_arrays(RUNS)["T"], found["prediction_T"])
    assert_array_equal(predict(data, "p.npy"), flat)


def test_the_writer_takes_several_answers():
    target = Values(["a", "b"], [0, 0], [1, 1], arrays=[NamedArray("a", []), NamedArray("b", [1])])
    answers = {"prediction": np.eye(2), "lower": -np.eye(2)}
    block = array_output.shaped(Path("p.npz"), target, answers)
    array_output.write(Path("p.npz"), iter([block] * 2), dict)
    assert np.load("p.npz")["lower_b"].tolist() == [[0], [-1]] * 2
    with pytest.raises(UserError, match="one array: for --interval"):
        array_output.is_asked_for(PredictConfig(out="p.npy", interval=0.9))


def test_classes_and_a_tables_columns_as_arrays(train, predict):
    x, y = blobs(60, 2)
    data = saved_table(
        a=x[:, 0], b=x[:, 1], id=[f"r{n}" for n in range(60)], y=np.array([*"uvw"])[y]
    )
    model, frame = train(data, target="y", inputs="a,b"), pd.read_csv(data)
    found = predict(data, "p.h5", keep="id")
    assert_array_equal(found["prediction"].astype(str), model.predict(frame))
    assert_allclose(found["probabilities"], model.predict_proba(frame), atol=1e-6)
    assert found["id"][59] == b"r59"


def test_values_that_no_row_has_are_not_learned(train, predict, world):
    is_land = np.zeros((ROWS, 5, 2), bool)
    is_land[:, [0, 3, 3], [0, 0, 1]] = True
    sea = np.ma.array(RUNS["T"] + 100 * np.arange(10).reshape(5, 2), mask=is_land)
    save_netcdf("d.nc", RUNS | {"T": sea})
    train("d.nc", target="T")
    assert_allclose(predict("d.nc", "p.npy"), np.where(is_land, np.nan, sea.mean(0)), atol=9)
    assert evaluate_files(EvaluateConfig("run", "d.nc"), world)["rows"] == ROWS
    model = hpcnn.Regressor(steps=1, hidden=8).fit(X, sea)
    assert_array_equal(np.isnan(model.predict(X)), is_land)
    assert -3 < model.score(X, sea) < 1


def test_an_estimator_keeps_the_shape_of_y():
    model = hpcnn.Regressor(steps=1, hidden=8)
    assert model.fit(X, RUNS["T"]).predict(X).shape == (ROWS, 5, 2)


def test_later_runs_take_the_models_arrays(train, predict):
    np.savez("d.npz", **RUNS, noise=normal(ROWS))
    first = train("d.npz", target="T", inputs="shape,Re", valid=compressed_hdf5())
    assert train("d.npz", steps=8).encoding == first.encoding
    assert train("d.h5", "tuned", init="run").encoding == first.encoding
    train("d.npz", "student", teacher="run")
    both = np.mean([hpcnn.load(run).predict(RUNS) for run in ("run", "student")], axis=0)
    assert_allclose(predict("d.h5", "p.npy", "run,student"), both, rtol=1e-6)
    with pytest.raises(UserError, match="--inputs differs"):
        train("d.npz", "other", init="run", inputs="shape,noise")
    np.savez("turned.npz", **RUNS | {"shape": normal(ROWS, 4)})
    with pytest.raises(UserError, match=r"turned.npz: a row of 'shape' has the shape \(4,\)"):
        predict("turned.npz", "q.npz")
    assert not list(Path().glob("*q.npz*"))


def test_two_ranks_stop_together_at_a_damaged_shard(train):
    train(folder := npz_shards_beside_a_log(), target="T")
    Path("runs/part7.npz").write_text("disk quota exceeded")
    assert "part7.npz is damaged" in refusal("predict", "run", folder, "--out", "p.npy", ranks=2)
    assert not list(Path().glob("*p.npy*"))
