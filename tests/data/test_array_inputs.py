"""Arrays get the care that tables get, in whatever container they come."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import hpcnn
from hpcnn.config import ExportConfig
from hpcnn.data.scaling import moments
from hpcnn.errors import UserError
from hpcnn.interop.onnx_model import export
from tests.support import encoded_in_memory, normal

Y = np.arange(400) % 2


def inputs(x, y=Y, **options):
    return encoded_in_memory(x, y, **options)[1].x


@given(st.integers(-150, 150), st.integers(0, 10))
def test_neither_the_unit_nor_the_origin_matters(exponent, offset_digits):
    x = np.float64(normal(400, 2))
    moved = np.add(x, [10.0**offset_digits, 0]) * [10.0**exponent, 1]
    assert_allclose(inputs(moved), (x - x.mean(0)) / x.std(0), atol=1e-4)


def test_float32_values_are_centred_in_float64():
    x = np.float32(normal(400, 1) + 1e6)
    exact = np.float64(x)
    assert_allclose(inputs(x), (exact - exact.mean()) / exact.std(), atol=1e-6)


def test_each_variable_has_its_own_scale_unless_the_array_is_an_image():
    x = normal(400, 3, 3, 2) * [800, 0.002] + [1e5, 0.01]
    assert_allclose(inputs(x).std(axis=0), 1, atol=1e-4)
    by_channel = (x - x.mean((0, 1, 2))) / x.std((0, 1, 2))
    assert_allclose(inputs(x, scaling="channels"), by_channel.reshape(400, -1), atol=1e-5)
    pixels = np.uint8(np.arange(400 * 4).reshape(400, 4) % [3, 7, 50, 251])
    assert_allclose(inputs(pixels), (pixels - pixels.mean()) / pixels.std(), atol=1e-5)


@pytest.mark.parametrize("odd, rows", [(-9999, 20), (-9999, 260), (3e7, 1), (1e300, 3)])
def test_outliers_do_not_flatten_a_variable(odd, rows):
    x = np.float64(normal(400, 2)) * 5 + 15
    x[:rows, 0] = odd
    found = inputs(x)
    assert found[rows:, 0].std() > 0.005 + 0.3 * (odd < 1e9) and np.abs(found).max() <= 6
    assert_array_equal(np.argsort(found[rows:, 0]), np.argsort(x[rows:, 0]))


def test_a_rare_value_is_kept_and_is_not_huge():
    x = np.zeros((400, 1))
    x[7] = 5
    assert inputs(x)[7, 0] == pytest.approx(6, rel=0.01)


GAPPY = np.where(normal(400, 3, seed=1) > 1.5, np.nan, np.round(normal(400, 3) * 4)).astype(float)
GAPS = np.isnan(GAPPY)


@pytest.mark.parametrize(
    "x, options",
    [
        (np.ma.array(np.where(GAPS, 9.96921e36, GAPPY), mask=GAPS), {}),
        (np.ma.array(np.nan_to_num(GAPPY).astype(int), mask=GAPS), {}),
        (list(np.ma.array(np.nan_to_num(GAPPY), mask=GAPS)), {}),
        (np.where(GAPS, None, GAPPY), {}),
        (pd.DataFrame(GAPPY).astype("Float64").to_numpy(object), {}),
        (pd.Series(list(GAPPY)), {}),
        (GAPPY.astype(str), {}),
        (scipy.sparse.coo_array(GAPPY), {}),
        (scipy.sparse.csc_matrix(GAPPY), {}),
        (GAPPY.astype("timedelta64[s]").astype("timedelta64[ms]"), {}),
        (np.float32(np.where(GAPS, -999.9, GAPPY)), {"missing": -999.9}),
    ],
    ids=lambda value: type(value).__name__,
)
def test_the_same_numbers_in_another_container(x, options):
    assert_allclose(inputs(x, **options), inputs(GAPPY), atol=1e-6)
    model = hpcnn.Classifier(steps=1, **options).fit(GAPPY, Y)
    assert_allclose(model.predict_proba(x), model.predict_proba(GAPPY), atol=1e-6)


def test_an_array_with_text_or_named_fields_is_a_table():
    frame = pd.DataFrame({"size": np.round(np.float64(normal(400)), 3), "kind": list("abcd") * 100})
    for x in (frame.to_numpy(), frame.to_records(index=False)):
        assert_array_equal(inputs(x), inputs(frame))
        assert hpcnn.Classifier(epochs=3).fit(x, Y).score(x, Y) == 1


def test_rows_whose_labels_are_declared_missing_are_left_out():
    y, gone = np.float64(normal(400)), np.arange(400) % 10 == 0
    expected = encoded_in_memory(GAPPY[~gone], y[~gone])[1]
    for labels, options in (
        (np.ma.array(y + 1e9 * gone, mask=gone), {}),
        (np.where(gone, -9999, y), {"missing": [-9999]}),
        (np.where(gone, np.nan, y), {"missing": "nan"}),
    ):
        found = encoded_in_memory(GAPPY, labels, **options)[1]
        assert_array_equal(np.c_[found.x, found.y], np.c_[expected.x, expected.y])


def test_rows_may_be_flattened_but_not_laid_out_in_another_way():
    x = normal(400, 4, 4, 3)
    model = hpcnn.Classifier(steps=1).fit(x, Y)
    for same in (x.reshape(400, -1), x[..., None]):
        assert_array_equal(model.predict_proba(same), model.predict_proba(x))
    for other in (x.transpose(0, 3, 1, 2), x[:, :3], x.reshape(400, 16, 3), x[0], x * 1j):
        with pytest.raises(UserError, match=r"shape \(4, 4, 3\)|real numbers"):
            model.predict(other)


@pytest.mark.parametrize("offset, dtype", [(0, "float32"), (1.7e9, "float64")])
def test_onnx_agrees_on_offsets_outliers_gaps_and_logarithms(offset, dtype):
    x = np.round(np.float64(normal(400, 3)) * 100 + [offset, 0, 0])
    x[::9, 1], x[::7, 2], x[5] = 1e8, -1, np.nan
    y = 10 ** np.c_[np.linspace(-3, 3, 400), np.linspace(0, 1, 400)]
    model = hpcnn.Regressor(steps=20, missing=-1).fit(x, y)
    model.save("m.safetensors")
    assert export(ExportConfig("m.safetensors", "m.onnx")) == [f"input x: {dtype} [rows, 3]"]
    (found,) = onnxruntime.InferenceSession("m.onnx").run(None, {"x": x.astype(dtype)})
    assert_allclose(found, model.predict(x), rtol=1e-4)


def test_a_constant_variable_has_no_say():
    model = hpcnn.Classifier(steps=1).fit(np.c_[normal(400), [1000] * 400], Y)
    assert_array_equal(*model.predict_proba([[1, 1000], [1, 5000]]))


def test_a_variable_that_starts_late_keeps_its_digits():
    chunks = [np.full((5, 1), np.nan), 1.7e9 + np.float64(normal(400, 1))]
    assert moments(chunks).deviation == pytest.approx(chunks[1].std())
