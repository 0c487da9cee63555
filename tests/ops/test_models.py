"""resnet20, deepfm and wide-deep, against float64 and finite differences."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from hpcnn.autodiff.layout import Layout
from hpcnn.autodiff.operation import Spec
from hpcnn.autodiff.parameters import Parameters
from hpcnn.autodiff.passes import Pass
from hpcnn.autodiff.values import Value
from hpcnn.data.array_features import ArrayFeatures
from hpcnn.data.encoding import Encoding
from hpcnn.data.rows import Rows
from hpcnn.data.target import Classes
from hpcnn.kernels import cpu
from hpcnn.ops.filters import Sliding, Winograd, filter_for
from hpcnn.ops.images import AsImages, Plane
from hpcnn.ops.mixture import BALANCE
from hpcnn.ops.normalised_convolution import NormalisedConvolution
from hpcnn.ops.patches import backward_patches, forward_patches
from tests import oracle
from tests.ops.test_gradients import ENCODING, Step, finite_differences, table_gradient, task_for
from tests.support import corpus_with_ids, normal

INSIDE = oracle.INSIDE


def bordered(x):
    return np.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)])


@given(
    st.integers(1, 3),
    st.integers(1, 9),
    st.integers(1, 9),
    st.sampled_from([1, 3, 16, 80]),
    st.sampled_from([1, 16, 37]),
    st.sampled_from([1, 2]),
)
def test_a_convolution_and_its_two_gradients(path, count, height, width, inputs, outputs, stride):
    from scipy.signal import correlate

    source = Plane(height, width, inputs)
    result = source.strided(stride, outputs)
    x = bordered(normal(count, *source))
    w = normal(3, 3, inputs, outputs)
    wanted = np.concatenate(
        [correlate(np.float64(x), w[None, ..., j], "valid") for j in range(outputs)], -1
    )
    wanted = wanted[:, ::stride, ::stride]
    pixels, taps, places = forward_patches(count, source, result, stride)
    for precision, error in {"fp32": 1e-5, "bf16": 0.02, "int16": 0.002, "int8": 0.04}.items():
        if precision == "fp32" or inputs % 16 == 0:
            z = np.zeros((count, *result.bordered), np.float32)
            cpu.convolve(x, pixels, taps, w.reshape(-1, outputs), z, places, precision=precision)
            assert_allclose(z, bordered(wanted), atol=2 * error * len(taps) ** 0.5)
    # The convolution is linear in x and in w, so each gradient gives the same sum back.
    dz = bordered(normal(count, *result, seed=1))
    dx = np.zeros_like(x)
    dw = np.empty((len(taps), outputs), np.float32)
    cpu.convolve_weights(x, pixels, taps, dz, places, dw)
    for part, (pixels, taps, places) in backward_patches(count, source, result, stride):
        cpu.convolve(dz, pixels, taps, w[part].swapaxes(2, 3).reshape(len(taps), -1), dx, places)
    sums = [np.vdot(np.float64(a), b) for a, b in ((dx, x), (dw, w))]
    assert sums == pytest.approx([np.vdot(dz[INSIDE], wanted)] * 2, abs=1e-2)


@given(
    st.integers(0, 5), st.integers(1, 18), st.integers(1, 18), *[st.sampled_from([16, 32, 80])] * 2
)
def test_winograds_method_and_its_kernels_gradient(path, count, height, width, inputs, outputs):
    cpu.use_threads(3)
    x, dz = (bordered(normal(count, height, width, channels)) for channels in (inputs, outputs))
    w, bias = normal(9 * inputs, outputs) / (9 * inputs) ** 0.5, normal(outputs)

    def results(kernels):
        plain, rectified, dw = dz.copy(), np.full_like(dz, np.nan), np.full_like(w, np.nan)
        kernels.winograd(x, kernels.winograd_prepare(w), plain, plain)
        kernels.winograd(x, kernels.winograd_prepare(w), rectified, dz, bias)
        kernels.winograd_kernel(x, dz, dw)
        return plain, rectified, dw / max(count * height * width, 1) ** 0.5

    for found, wanted in zip(results(cpu), results(oracle), strict=True):
        assert_allclose(found, wanted, atol=3e-5, equal_nan=False)


@given(
    st.integers(0, 14),
    *[st.integers(1, 18)] * 2,
    *[st.sampled_from([16, 32, 48, 64, 112])] * 2,
    st.sampled_from([0, 12345]),
)
def test_the_int8_convolution_and_its_kernels_gradient(
    path, count, height, width, inputs, outputs, dither
):
    cpu.use_threads(3)
    random = np.random.default_rng(count)
    # Whole numbers of units, so that rounding to the nearest loses nothing.
    x, dz = (random.integers(-127, 128, (count, height, width, n)) for n in (inputs, outputs))
    w, bias = random.integers(-127, 128, (9 * inputs, outputs)), normal(outputs)
    x[:, 0, 0], dz[:, -1, -1], w[0] = 127, -127, 127
    x, dz = (bordered(np.float32(values / 127)) for values in (x, dz))
    w = np.float32(w / 127 / len(w) ** 0.5)

    def results(forward, prepared, backward, *key):
        plain, rectified, dw = dz.copy(), np.full_like(dz, np.nan), np.full_like(w, np.nan)
        forward(x, prepared, plain, plain, None, *key)
        forward(x, prepared, rectified, dz, bias)
        backward(x, dz, dw, *key)
        return plain[INSIDE], rectified, dw / max(count * height * width, 1) ** 0.5

    found = results(cpu.slide, cpu.pack(w, "int8"), cpu.slide_kernel, dither)
    wanted = results(oracle.winograd, oracle.winograd_prepare(w), oracle.winograd_kernel)
    for ours, exact in zip(found, wanted, strict=True):
        assert_allclose(ours, exact, atol=0.01 if dither else 5e-5, equal_nan=False)


def whole_units(*shape, seed):
    """Each image and each channel reaches 127 of them."""
    values = np.random.default_rng(seed).integers(-127, 128, shape)
    values[:, 0, 0] = 127
    return bordered(np.float32(values))


@pytest.mark.parametrize("channels", [16, 48, 64])
def test_each_image_and_channel_has_its_own_int8_scale(path, channels):
    x, dz = (whole_units(7, 5, 9, channels, seed=seed) for seed in (0, 1))
    w = whole_units(channels, 9, channels, 1, seed=2)[INSIDE].reshape(channels, -1).T
    sizes = np.float32(2.0 ** (np.arange(2 * channels) % 11))
    images, (inputs, outputs) = x * sizes[:7, None, None, None], sizes.reshape(2, -1)
    found, wanted = np.zeros((2, *x.shape), np.float32)
    cpu.slide(images, cpu.pack(w * outputs, "int8"), found)
    oracle.winograd(images, oracle.winograd_prepare(w * outputs), wanted)
    assert_allclose(found[INSIDE], wanted[INSIDE], rtol=1e-4)
    found, wanted = np.zeros((2, *w.shape), np.float32)
    cpu.slide_kernel(x * inputs, dz * outputs, found)
    oracle.winograd_kernel(x * inputs, dz * outputs, wanted)
    units = np.outer(np.tile(inputs, 9), outputs)
    assert_allclose(found / units, wanted / units, rtol=1e-4, atol=1)


@pytest.mark.parametrize("dither, survives", [(0, 0), (12345, 1)])
def test_small_gradients_survive_the_int8_convolution_on_average(path, dither, survives):
    small = np.full((8, 32, 32, 16), 0.3, np.float32)
    small[:, 0, 0] = 127
    dz, away = bordered(small), np.s_[:, 4:-4, 4:-4]
    dx, x, dw = np.zeros_like(dz), np.zeros_like(dz), np.empty((144, 16), np.float32)
    cpu.slide(dz, cpu.pack(np.ones_like(dw), "int8"), dx, dither=dither)
    assert dx[away].mean() == pytest.approx(survives * 0.3 * 144, rel=0.05)
    x[away] = 1
    cpu.slide_kernel(x, dz, dw, dither)
    assert dw.mean() == pytest.approx(survives * 0.3 * x[..., 0].sum(), rel=0.05)


@pytest.mark.parametrize(
    "values_a_lane, precision, width, channels, method",
    [
        (4, "int8", 2**15, 112, Sliding),
        (2, "int8", 8, 16, Winograd),
        (4, "int16", 8, 16, Winograd),
        (4, "int8", 8, 128, Winograd),
        (4, "int8", 2**15 + 1, 16, Winograd),
    ],
)
def test_int8_slides_only_where_it_pays_and_is_exact(
    monkeypatch, values_a_lane, precision, width, channels, method
):
    monkeypatch.setattr(cpu, "values_a_lane", lambda _: values_a_lane)
    run, plane = Pass(Parameters(cpu), Layout(), precision), Plane(1, width, channels)
    assert isinstance(filter_for(run, plane, plane, 1), method)


def test_the_int8_kernel_gradient_of_a_large_image_does_not_overflow(path):
    x, dw = bordered(np.ones((4, 200, 200, 16), np.float32)), np.empty((144, 16), np.float32)
    cpu.slide_kernel(x, x, dw)
    overlaps = np.outer(*[[199, 200, 199]] * 2).ravel()
    assert_allclose(dw, 4 * np.repeat(overlaps, 256).reshape(dw.shape), rtol=1e-4)


def test_an_int8_image_does_not_depend_on_its_batch_mates():
    plane, w, results = Plane(4, 5, 16), normal(144, 16), []
    for x in (normal(1, *plane), np.concatenate([normal(1, *plane), 1000 * normal(1, *plane)])):
        z, (pixels, taps, places) = bordered(0 * x), forward_patches(len(x), plane, plane, 1)
        cpu.convolve(bordered(x), pixels, taps, w, z, places, precision="int8")
        results.append(z[0])
    assert_array_equal(*results)


def small_resnet(shape, widths):
    encoding = Encoding(ArrayFeatures(shape, [0], [1]), Classes(["y"], [0, 1, 2]))
    return task_for(
        encoding, model="resnet20", hidden=widths, dropout=0.1, augment="crop-flip"
    ), Rows(normal(4, int(np.prod(shape))), np.int32([0, 1, 2, 1]))


@pytest.mark.parametrize("shape, widths", [([9, 8, 3], (3, 6, 9)), ([7, 5], (16, 32))])
def test_resnet_gradients(path, shape, widths):
    network, rows = small_resnet(shape, widths)
    exact = Step(network, oracle, rows)
    gradient, start = exact.gradient().copy(), exact.parameters.values.copy()
    assert_allclose(Step(network, cpu, rows).gradient(), gradient, atol=2e-4)
    for seed in range(3):  # along random directions, since the weights are many
        way, losses = normal(len(start), seed=seed), []
        for change in (1e-8, -1e-8):
            exact.parameters.values[...] = start + change * np.float64(way)
            losses.append(exact.loss())
        assert (losses[0] - losses[1]) / 2e-8 == pytest.approx(gradient @ way, rel=1e-4)


@pytest.mark.parametrize("values_a_lane", [2, 4])
def test_resnet_gradients_in_int8_follow_the_exact_ones(path, monkeypatch, values_a_lane):
    monkeypatch.setattr(cpu, "values_a_lane", lambda _: values_a_lane)
    network, rows = small_resnet([12, 9, 3], (16, 32))
    rounded = Step(network, cpu, rows)
    rounded.run.precision = "int8"
    found, exact = rounded.gradient(), Step(network, oracle, rows).gradient()
    assert 0.9 < found @ exact / np.linalg.norm(found) / np.linalg.norm(exact) < 0.99999
    assert np.linalg.norm(found) == pytest.approx(np.linalg.norm(exact), rel=0.1)


def test_augmentation_shifts_and_mirrors():
    run = Pass(Parameters(cpu), Layout())
    pixels = np.arange(1, 129, dtype=np.float32).reshape(8, 16)
    run.begin(range(600), 600, key=1)
    x = Value(np.tile(pixels.ravel(), (600, 1)))
    found = {
        image.tobytes() for image in AsImages((8, 16, 1), "crop-flip").forward(run, x).data[INSIDE]
    }
    padded = [np.pad(side, [(1, 1), (2, 2)]) for side in (pixels, pixels[:, ::-1])]
    assert found == {
        p[i : i + 8, j : j + 16].tobytes() for p in padded for i in range(3) for j in range(5)
    }


@pytest.mark.mpi
def test_batch_norm_sees_the_rows_of_all_ranks(world):
    from hpcnn.parallel.allreduce import SharedBatch

    layer, places = NormalisedConvolution("c", 1, 1), world.share(4)
    parameters = Parameters(cpu, layer.parameters(Spec((-1, 3, 3, 1), "examples")))
    run = Pass(parameters, SharedBatch(world))

    def forward(values):
        return layer.forward(run, Value(bordered(values.reshape(-1, 1, 1, 1))))

    parameters.place(parameters.zeros(parameters.size))
    for name, value in {"kernel": 1, "gain": 1, "shift": 10}.items():
        parameters.by_name[f"c.{name}"].values[...] = value
    values = np.float32([0, 2, 4, 6])[places]
    run.begin(places, 4, key=1)
    assert_allclose(forward(values).data[INSIDE].ravel(), 10 + (values - 3) / 5**0.5, atol=1e-5)


@pytest.mark.parametrize("has_pairs", [False, True])
@pytest.mark.parametrize("classes, width", [(2, 3), (3, 8), (2, 19)])
def test_factorised_gradients(path, has_pairs, classes, width):
    corpus = corpus_with_ids(9, 8, used=3)
    encoding = replace(corpus.encoding, target=Classes(["y"], list(range(classes))))
    network = task_for(
        encoding,
        model="deepfm" if has_pairs else "wide-deep",
        hidden=(3,),
        dropout=0.2,
        embedding=width,
    )
    rows = corpus.train.take(np.arange(9))
    found = []
    for kernels in (cpu, oracle):
        run = Step(network, kernels, rows._replace(y=rows.y % classes))
        run.parameters["embedding"].values *= 30
        dense = run.gradient()
        found.append(np.append(table_gradient(run.parameters), dense))
    assert_allclose(found[1], finite_differences(run), atol=1e-7)
    assert_allclose(*found, atol=1e-6)


@pytest.mark.parametrize("width", [1, 11, 40])
def test_lazy_adam_changes_only_its_rows(path, width):
    arrays, rows = [np.abs(normal(50, width, seed=seed)) for seed in range(3)], np.array([0, 7, 49])
    wanted = np.float64(arrays)
    gradient = normal(3, width)
    settings = (0.1, 1, 0.01, 0.9, 0.999, 1e-8, 2)
    parts = wanted[:, rows]
    oracle.adam(parts[0], gradient, *parts[1:], *settings)
    wanted[:, rows] = parts
    cpu.adam(arrays[0], gradient, *arrays[1:], *settings, rows)
    assert_allclose(arrays, wanted, atol=1e-5)


@pytest.mark.parametrize("chosen", [1, 2, 3])
def test_mixture_gradients_with_their_balancing_loss(chosen):
    network = task_for(
        ENCODING, model="moe", hidden=(4,), dropout=0.2, experts=3, active_experts=chosen
    )
    rows = Rows(normal(9, 5), normal(9, 3))
    exact = Step(network, oracle, rows)
    gradient, plain, gate = exact.gradient(), exact.loss, exact.parameters.by_name

    def with_balance():
        weights = softmax(
            (rows.x @ gate["gate.weight"].values + gate["gate.bias"].values) / 5**0.5, axis=1
        )
        shares = np.bincount(np.argsort(-weights)[:, :chosen].ravel(), minlength=3) / (9 * chosen)
        return plain() + BALANCE * 3 * shares @ weights.mean(axis=0)

    exact.loss = with_balance
    assert_allclose(gradient, finite_differences(exact), atol=1e-7)
    assert_allclose(Step(network, cpu, rows).gradient(), gradient, atol=1e-6)


def test_the_gradient_of_soft_targets():
    encoding = replace(ENCODING, target=Classes(["y"], [0, 1, 2]))
    network = task_for(encoding, temperature=3, hidden=(4,), activation="tanh")
    exact = Step(network, oracle, Rows(normal(9, 5), softmax(np.float64(normal(9, 3)), axis=1)))
    assert_allclose(exact.gradient(), finite_differences(exact), atol=1e-7)
