import ctypes
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import hpcnn
from hpcnn.config import ExportConfig
from hpcnn.errors import UserError
from hpcnn.interop.c_model import export
from tests.inference.surrogates import (
    fitted,
    fitted_with_every_operation,
    frame_of,
    numbers_of,
    runs,
)
from tests.support import customers

EXAMPLES = Path(__file__).parents[2] / "examples"
STRICT = ["-Wall", "-Wextra", "-pedantic", "-Werror"]
CC = ["cc", "-std=c99", "-O2", *STRICT]


def output_of(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def library_of(run="m.safetensors"):
    export(ExportConfig(run, "my-model.c"))
    output_of(*CC, "-shared", "-fPIC", "my-model.c", "-lm", "-o", "m.so")
    return ctypes.CDLL(str(Path("m.so").absolute()))


def call(function, x, *each):
    x, out = np.ascontiguousarray(x, float), np.full((len(x), *each), np.nan)
    function(*(ctypes.c_void_p(array.ctypes.data) for array in (x, out)), len(x))
    return out


def assert_agrees(library, wanted, jacobian, x):
    wanted = wanted.reshape(len(x), -1)
    found = call(library.my_model_predict, x, library.my_model_outputs())
    assert (np.abs(found - wanted) <= 1e-5 * wanted.std(0)).all()
    found = call(
        library.my_model_jacobian, x, library.my_model_outputs(), library.my_model_inputs()
    )
    assert (np.abs(found - jacobian) <= 1e-4 * np.abs(jacobian).max(0)).all()


def test_every_operation():
    x, estimator = fitted_with_every_operation()
    library = library_of()
    assert_agrees(library, estimator.predict(x), estimator.jacobian(x), x)
    assert np.isnan(call(library.my_model_predict, [[0, 0, 0, 4]], 2)).all()  # no such id


def test_an_ensemble_of_tables_with_ramps_times_gaps_bins_and_a_log_scale():
    x, y = runs(1500)
    frame = frame_of(x)
    fitted(frame, y, "a", members=2, missing=-1, lr=0.01)
    fitted(frame, y, "b", ignore="width", model="deepfm", dropout=0.1, embedding=3, missing=-1)
    new = frame_of(runs(200, seed=1)[0] * [1.2, 1, 1.1, 1])
    new.loc[7, "flux"] = -1
    model = hpcnn.load(run := "b.safetensors,a.safetensors")
    assert_agrees(library_of(run), model.predict(new), model.jacobian(new), numbers_of(new))


def test_a_mixture_gives_probabilities_to_many_threads_at_once():
    x, _ = runs(300)
    options = {"model": "moe", "hidden": (9, 7), "experts": 3, "active_experts": 2, "lr": 0.03}
    estimator = fitted(x, np.digitize(x[:, 2], [0, 0.5]), kind=hpcnn.Classifier, **options)
    x[3, 0] = x[4, 3] = np.nan
    library = library_of()
    assert_agrees(library, estimator.predict_proba(x), estimator.jacobian(x), x)
    with ThreadPoolExecutor(3) as pool:
        shifted = [np.roll(np.tile(x, (20, 1)), n, 0) for n in range(3)]
        found = list(pool.map(lambda rows: call(library.my_model_predict, rows, 3), shifted))
    assert all(np.array_equal(own, np.roll(found[0], n, 0)) for n, own in enumerate(found))


def test_the_examples_call_it_from_c_and_fortran_whatever_the_columns_are_named():
    x, y = runs(100)
    names = ['a */ b /* "c"', "what??/", "größe\\", "%s\n#error"]
    estimator = fitted(dict(zip(names, x.T, strict=True)), y, activation="gelu")
    export(ExportConfig("m.safetensors", "model.c"))
    output_of(*CC, "-c", "model.c")
    symbols = [line.split()[-2:] for line in output_of("nm", "model.o").splitlines()]
    assert not [name for kind, name in symbols if kind in "bBC" or "alloc" in name]
    output_of(*CC, "-I.", EXAMPLES / "call_model.c", "model.o", "-lm", "-o", "c")
    output_of("gfortran", "-std=f2008", *STRICT, EXAMPLES / "call_model.f90", "model.o", "-o", "f")
    row = dict(zip(names, x[:1].T, strict=True))
    wanted = np.c_[estimator.predict(row).T, estimator.jacobian(row)[0]]
    for program in ("./c", "./f"):
        assert_allclose(np.loadtxt(output_of(program, *x[0]).splitlines()), wanted, 1e-3)
    output_of("cc", "-shared", "-fPIC", "model.c", "-o", "names.so")
    library = ctypes.CDLL(str(Path("names.so").absolute()))
    found = (ctypes.c_char_p * 4).in_dll(library, "model_input_names")
    assert [name.decode() for name in found] == estimator.model_.input_names


def test_what_cannot_be_written_is_refused_and_leaves_nothing():
    frame = customers(60)
    fitted(frame[["income", "city"]], frame.spent)
    Path("mine.h").write_text("int mine;")
    for out, precision, words in [
        ("model.c", "fp32", "'city' is a category"),
        ("model.c", "int8", "only ONNX in int8"),
        ("2d.c", "fp32", "must start with a letter"),
        ("mine.c", "fp32", "mine.h is in the way"),
    ]:
        with pytest.raises(UserError, match=words):
            export(ExportConfig("m.safetensors", out, precision))
    assert [path.name for path in Path().glob("*.[ch]")] == ["mine.h"]


def test_cells_that_no_run_has_keep_their_places():
    x, _ = runs(200)
    field = np.ma.array(np.exp(np.outer(x[:, 0] / x[:, 0].max(), range(1, 7))).reshape(-1, 2, 3))
    field[:, 0, 0] = field[:, 1, 1] = np.ma.masked
    estimator = hpcnn.Regressor(hidden=(5,), steps=3, target_scale="log").fit(x, field)
    estimator.save("m.safetensors")
    library, (lower, upper) = library_of(), estimator.predict_interval(x, 0.8)
    assert (np.isnan(lower) == field.mask).all() and (np.isnan(upper) == field.mask).all()
    found = call(library.my_model_predict, x, library.my_model_outputs())
    assert_allclose(found, estimator.predict(x).reshape(200, 6), rtol=1e-5)
    wanted = estimator.jacobian(x)
    assert (np.isnan(wanted[..., 0]) == field.mask.reshape(200, 6)).all()
    assert_allclose(
        call(library.my_model_jacobian, x, *wanted.shape[1:]),
        wanted,
        rtol=1e-3,
        atol=1e-6 * np.nanmax(abs(wanted)),
    )
