import json
import pickle
from copy import copy, deepcopy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.utils.estimator_checks import check_estimator

import hpcnn
from hpcnn import ops
from hpcnn.kernels import cpu
from tests.support import blobs, customers, normal, python, succeed


def test_they_work_in_scikit_learn():
    x, y = blobs(300)
    classifier = hpcnn.Classifier(hidden=(16,), epochs=30)
    assert clone(classifier).get_params() == {"hidden": (16,), "epochs": 30}
    assert cross_val_score(classifier, x, np.array(list("abc"))[y], cv=3).min() > 0.9
    frame = customers(900)
    columns = frame[["income", "city", "shop_id"]]
    assert (
        cross_val_score(hpcnn.Classifier(), columns, frame.loyal, cv=2, scoring="roc_auc").min()
        > 0.9
    )
    search = GridSearchCV(hpcnn.Regressor(epochs=15), {"lr": [1e-7, 3e-3]}, cv=2).fit(
        columns, frame.spent
    )
    assert search.best_params_ == {"lr": 3e-3} and search.best_score_ > 0.8
    assert not list(Path("cache/hpcnn").iterdir())


@pytest.mark.parametrize(
    "labels", [[False, True], [-1, 10], ["10", "9"], [0.5, 2.0], ["no", "Yes"]]
)
def test_labels_come_back_as_given_after_saving_and_pickling(labels):
    x, y = blobs(100, classes=2)
    frame, y = {"a": x[:, 0], "b": x[:, 1], "c": x[:, 2]}, np.array(labels)[y]
    for inputs in (x, frame):
        fitted = hpcnn.Classifier(epochs=20).fit(inputs, y)
        assert_array_equal(fitted.classes_, np.unique(y), strict=True)
        assert fitted.score(inputs, y) > 0.8
        fitted.save("m.safetensors")
        for again in (hpcnn.load("m.safetensors"), pickle.loads(pickle.dumps(fitted))):
            assert_array_equal(again.predict_proba(inputs), fitted.predict_proba(inputs))


ARE_NOT_REPEATS = "weights change the loss, but not the batches or the validation rows"
EXCEPTIONS = {
    "check_do_not_raise_errors_in_init_or_set_params": "a misspelt keyword is named at once",
    "check_fit1d": "a vector is taken as one value a row",
    "check_supervised_y_2d": "a column of labels is taken without a warning",
    "check_regressor_data_not_an_array": "a data frame is a table, with an encoding of its own",
    "check_sample_weight_equivalence_on_dense_data": ARE_NOT_REPEATS,
    "check_sample_weight_equivalence_on_sparse_data": ARE_NOT_REPEATS,
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", [hpcnn.Classifier, hpcnn.Regressor])
def test_they_pass_scikit_learns_own_checks(kind):
    """Hundreds of epochs would take minutes over all of them."""
    results = check_estimator(kind(threads=1, epochs=30), expected_failed_checks=EXCEPTIONS)
    assert sum(result["status"] == "passed" for result in results) > 50


def test_random_state_is_the_seed():
    x, y = blobs(60)

    def answers(**options):
        return hpcnn.Classifier(steps=2, **options).fit(x, y).predict_proba(x).tolist()

    assert answers(random_state=3) == answers(seed=3) != answers(random_state=None)
    assert answers(random_state=np.random.RandomState(0)) != answers()


def test_a_loaded_model_can_be_pickled():
    x, y = blobs(60, width=40)
    hpcnn.Classifier(steps=2).fit(x, y).save("m.safetensors")
    for model in (hpcnn.load("m.safetensors", "int8"), hpcnn.load(["m.safetensors"] * 2)):
        assert_array_equal(
            pickle.loads(pickle.dumps(model)).predict_proba(x), model.predict_proba(x)
        )


def test_a_copy_keeps_the_communicator_and_a_pickle_keeps_comm_self():
    from hpcnn.parallel.startup import MPI

    estimator = hpcnn.Regressor(steps=1, comm=MPI.COMM_SELF.Dup())
    for again in (copy(estimator), deepcopy(estimator)):
        assert again.get_params()["comm"] is estimator.get_params()["comm"]
    assert pickle.loads(pickle.dumps(estimator)).get_params() == {"steps": 1}
    estimator.get_params()["comm"].Free()
    Path("alone").write_bytes(pickle.dumps(estimator.set_params(comm=MPI.COMM_SELF)))
    assert pickle.loads(Path("alone").read_bytes()).get_params()["comm"] is MPI.COMM_SELF
    program = """
import pickle, sys
estimator = pickle.load(open("alone", "rb"))
assert "mpi4py.MPI" not in sys.modules
assert estimator.fit(range(50), range(50)).summary_["ranks"] == 1
"""
    result = python("-c", program, ranks=2)
    assert result.returncode == 0, result.stderr


def test_lambdas_go_with_a_copy_and_record_a_model_that_has_no_graph():
    x, y = blobs(60)
    fitted = hpcnn.Classifier(forward=lambda tape, x, n: ops.dense(tape, x, "head", n), steps=2)
    answers = fitted.fit(x, y).predict_proba(x)
    assert_array_equal(pickle.loads(pickle.dumps(fitted.model_)).predict_proba(x), answers)
    fitted._saved = replace(fitted._saved, network=None)  # as in a pickle of format version 1
    assert_array_equal(deepcopy(fitted).predict_proba(x), answers)


def test_weights_decide_which_rows_count():
    x, y = normal(400, 2), np.arange(400) % 2 * 10.0
    fitted = hpcnn.Regressor(epochs=10, valid_fraction=0).fit(x, y, sample_weight=1 + 0.8 * y)
    assert fitted.predict(x).mean() == pytest.approx(9, abs=0.5)


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="did you mean 'hidden'"):
        hpcnn.Classifier(hiden=3)
    with pytest.raises(ValueError, match="not been fitted"):
        hpcnn.Regressor().predict([[1]])


@pytest.mark.parametrize(
    "strategy", ["allreduce", "cannon", "gossip", "server", "hogwild", "average"]
)
def test_the_example_of_ones_own_forward_function(strategy):
    result = python(
        "-m", "mpi4py", Path(__file__).parents[1] / "examples/own_forward.py", strategy, ranks=3
    )
    assert result.returncode == 0, result.stderr
    assert float(result.stdout.split()[-1]) > 0.9


def test_a_time_limit_without_a_folder_keeps_the_model_and_the_callers_threads():
    (x, y), threads = blobs(300), cpu.threads()
    with pytest.warns(UserWarning, match="cut short by the time limit"):
        fitted = hpcnn.Classifier(epochs=10**6, time_limit=1, threads=threads + 1).fit(x, y)
    assert fitted.summary_["steps"] > 0 and fitted.score(x, y) > 0.5 and cpu.threads() == threads


def test_a_model_of_a_frame_is_scored_on_a_file_and_trained_further():
    frame = customers(600)
    frame.to_csv("c.csv", index=False)
    x, y = frame[["income", "city"]], frame.loyal.where(frame.index > 9)
    first = hpcnn.Classifier(epochs=5).fit(x, y)
    first.save("m.safetensors")
    assert first.summary_["unlabelled_rows"] == 10
    scores = json.loads(succeed("evaluate", "m.safetensors", "c.csv"))
    assert scores["accuracy"] == pytest.approx(first.score(x, frame.loyal))
    again = hpcnn.Classifier(init="m.safetensors", steps=1, lr=1e-9).fit(x[:50], y[:50].to_numpy())
    np.testing.assert_allclose(again.predict_proba(x), first.predict_proba(x), atol=1e-5)


def test_labels_that_are_bytes_or_missing():
    x, y = blobs(60, classes=2)
    fitted = hpcnn.Classifier(steps=1).fit(x, np.array([b"a", b"b"])[y])
    assert fitted.classes_.tolist() == ["a", "b"]
    for none in (None, np.nan):
        with pytest.raises(ValueError, match="label of row 1 is missing"):
            hpcnn.Classifier(steps=1).fit(x, np.array(["a", none], object)[y])
