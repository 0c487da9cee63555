"""HDF5, NetCDF and NumPy files, saved in the ways that simulations save them."""

import sys
import tracemalloc
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hpcnn.data.encoding import to_json
from hpcnn.errors import UserError
from tests.support import corpus_from, everything, normal, read_as, saved_table

ROWS = 44
RUNS = {
    "Re": np.float64(normal(ROWS)) * 50 + 1000,
    "shape": np.float64(normal(ROWS, 3)),
    "T": np.float64(normal(ROWS, 5, 2)) + 300,
}
GRID = np.linspace(0, 1, 5)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    """Of seven rows, so that blocks, shards and compressed chunks all end in different places."""
    monkeypatch.setattr("hpcnn.data.arrays.CHUNK_VALUES", 70)


def cut(which):
    return {name: values[which] for name, values in RUNS.items()}


def elevens():
    return ((number, cut(slice(4 * number, 4 * number + 4))) for number in range(11))


def save_hdf5(path, arrays, **settings):
    with h5py.File(path, "a") as file:
        for name, values in arrays.items():
            file.create_dataset(name, data=values, **settings)


def save_netcdf(path, arrays, format="NETCDF4", first_axis="run", **settings):
    with netCDF4.Dataset(path, "w", format=format) as file:
        for name, values in arrays.items():
            axes = [f"{name}{axis}" for axis in range(values.ndim)]
            axes[:1] = [first_axis] if first_axis else axes[:1]
            for axis, size in zip(axes, values.shape, strict=True):
                if axis not in file.dimensions:
                    file.createDimension(axis, size)
            file.createVariable(name, values.dtype, axes, **settings)[...] = values


def compressed_hdf5():
    save_hdf5("d.h5", {n: v.astype(">f8") for n, v in RUNS.items() if n != "T"} | {"grid": GRID})
    save_hdf5("d.h5", {"T": RUNS["T"]}, chunks=(10, 2, 1), compression="gzip", shuffle=True)
    return "d.h5"


def hdf5_with_no_suffix():
    save_hdf5("output.0001", RUNS)
    return "output.0001"


def netcdf_with_coordinates():
    save_netcdf("d.nc", RUNS | {"run": np.arange(ROWS)}, compression="zlib")
    with netCDF4.Dataset("d.nc", "a") as file:
        file.createDimension("depth", ROWS)  # as long as the rows, by chance
        file.createVariable("density", "f8", ["depth"])[:] = np.arange(ROWS)
        file.createVariable("edges", "f8", ["run", "T2"])[:] = 1
        file["run"].bounds, file.version = "edges", 3
    return "d.nc"


def classic_netcdf():
    save_netcdf("d.nc", RUNS, "NETCDF3_CLASSIC")
    return "d.nc"


def npz_in_fortrans_order():
    np.savez_compressed("d.npz", **{n: np.asfortranarray(v) for n, v in RUNS.items()})
    return "d.npz"


def npz_shards_beside_a_log():
    Path("runs").mkdir()
    Path("runs/job.log").write_text("done")
    for number, arrays in elevens():
        np.savez(f"runs/part{number}.npz", grid=GRID, **arrays)
    return "runs"


def shards_in_all_formats():
    save_hdf5("0.h5", cut(slice(20)))
    np.savez("1.npz", **cut(slice(0)))
    save_netcdf("2.nc", cut(slice(20, None)))
    return ["0.h5", "1.npz", "2.nc"]


def an_npy_for_each_array():
    for name, values in RUNS.items():
        np.save(name, values)
    return "*.npy"


def numbered_npy_shards():
    for number, arrays in elevens():
        for name, values in arrays.items():
            np.save(f"{name}_{number}", values)
    return "*.npy"


def npy_shards_in_folders():
    for number, arrays in elevens():
        Path(f"runs/{number}").mkdir(parents=True)
        for name, values in arrays.items():
            np.save(f"runs/{number}/{name}", values)
    return "runs"


def records():
    rows = np.empty(ROWS, [(name, "f8", values.shape[1:]) for name, values in RUNS.items()])
    for name, values in RUNS.items():
        rows[name] = values
    np.save("all.npy", rows)
    return "all.npy"


def a_file_a_run():
    for row in range(ROWS):
        np.savez(f"run{row}.npz", **cut(row))
    return "run*.npz"


def a_netcdf_file_a_run():
    for row in range(ROWS):
        save_netcdf(f"run{row}.nc", cut(row), "NETCDF3_CLASSIC", first_axis=None)
    return "run*.nc"


def a_group_a_run():
    save_hdf5("d.h5", {f"runs/{row}/{n}": v for row in range(ROWS) for n, v in cut(row).items()})
    return "d.h5"


@pytest.mark.parametrize(
    "save",
    [
        *(compressed_hdf5, hdf5_with_no_suffix, netcdf_with_coordinates, classic_netcdf),
        *(npz_in_fortrans_order, npz_shards_beside_a_log, shards_in_all_formats),
        *(an_npy_for_each_array, numbered_npy_shards, npy_shards_in_folders, records),
        *(a_file_a_run, a_netcdf_file_a_run, a_group_a_run),
    ],
)
def test_the_same_numbers_give_the_same_rows_and_encoding(save):
    data = save()
    np.savez("plain", **RUNS)
    found, plain = (corpus_from(d, target="T", valid_fraction=0) for d in (data, "plain.npz"))
    assert to_json(found.encoding).replace("all/", "") == to_json(plain.encoding)
    rows, expected = everything(found.train), everything(plain.train)
    x, y = np.c_[RUNS["Re"], RUNS["shape"]], RUNS["T"].reshape(ROWS, -1)
    assert_allclose(rows.x, (x - x.mean(0)) / x.std(0), atol=1e-6)
    assert_allclose(rows.y, (y - y.mean(0)) / y.std(0), atol=1e-6)
    assert_array_equal(np.c_[rows.x, rows.y], np.c_[expected.x, expected.y])
    if isinstance(data, str):  # as evaluate reads it, by the stored names
        assert_array_equal(read_as(plain.encoding, data).y, rows.y)


def decoded(data, **options):
    """The inputs and the targets, in the files' units."""
    corpus = corpus_from(data, valid_fraction=0, scaling="none", **options)
    rows = everything(corpus.train)
    return rows.x, corpus.encoding.target.decode(rows.y), corpus


@pytest.mark.parametrize("name", ["d.nc", "d.h5"])
def test_packed_values_are_unpacked_and_fill_values_are_gaps(name):
    x, y = np.arange(40, dtype="i2").reshape(20, 2), np.arange(20, dtype="i2") ** 2
    x[3, 1] = y[7] = -32000
    packing = {"scale_factor": 0.25, "add_offset": 100.0}
    if name == "d.h5":
        save_hdf5(name, {"p": x, "q": y})
        with h5py.File(name, "a") as file:
            for dataset in file.values():
                dataset.attrs.update(packing, _FillValue=np.int16(-32000))
    else:
        save_netcdf(name, {"p": x, "q": y}, fill_value=-32000)
        with netCDF4.Dataset(name, "a") as file:
            for variable in file.variables.values():
                variable.setncatts(packing)
    inputs, targets, corpus = decoded(name, target="q")
    assert corpus.unlabelled == 1
    assert_array_equal(inputs, np.delete(np.where(x < 0, 0, x / 4 + 100), 7, axis=0))
    assert_allclose(targets[:, 0], np.delete(y, 7) / 4 + 100, rtol=1e-6)


def test_white_is_no_gap_and_labels_may_be_text():
    pixels, words = np.full((8, 2), 255, "u1"), np.array(["laminar", "wirbelnd ü"] * 4)
    pixels[::2] = 1
    save_hdf5("d.h5", {"x": pixels, "y": words.astype(h5py.string_dtype())})
    save_netcdf("d.nc", {"x": pixels, "y": np.strings.encode(words).view("S1").reshape(8, -1)})
    for name in "d.h5", "d.nc":
        corpus = corpus_from(name, valid_fraction=0)
        assert corpus.encoding.target.labels == ["laminar", "wirbelnd ü"]
        assert_allclose(everything(corpus.train).x[:, 0], [-1, 1] * 4, atol=1e-6)


def test_shards_of_several_types_lose_no_digits():
    x = np.array([1, 2, 3, 4.5, 5.5, 6.5, 7, 8, 9]) + np.repeat([0, 0, 1e-9], 3)
    for number, dtype in enumerate(["i2", ">f4", "f8"]):
        part = x[3 * number :][:3].astype(dtype)
        np.savez(f"{number}.npz", x=part, y=part)
    assert corpus_from("*.npz", valid_fraction=0).encoding.features.mean == [
        pytest.approx(x.mean(), abs=1e-13)
    ]


def test_a_runs_settings_may_be_attributes_and_a_grid_is_not_taken_for_its_rows():
    for row in range(6):
        save_hdf5(f"{row}.h5", {"grid": GRID, "Re": RUNS["Re"][row], "out/T": RUNS["T"][row]})
        with h5py.File(f"{row}.h5", "a") as file:
            file.attrs["Mach"] = row / 8
    assert_array_equal(decoded("*.h5", target="T", inputs="Mach")[0][:, 0], np.arange(6) / 8)
    x, y, _ = decoded("*.h5", target="T")
    assert_allclose(x, np.c_[RUNS["Re"][:6], [GRID] * 6], rtol=1e-6)
    assert_allclose(y, RUNS["T"][:6].reshape(6, -1))


def test_equally_long_arrays_are_rows_unless_a_file_is_said_to_be_one():
    for row in range(6):
        np.savez(f"{row}.npz", before=normal(5, seed=row), after=normal(5, seed=row + 9))
    assert decoded("*.npz", target="after")[1].shape == (30, 1)
    assert decoded("*.npz", target="after", row_per_file=True)[1].shape == (6, 5)


NAMES = ["TK", "T[K]", "flux_10[W]", "flux_2[W]", "p", "q"]


@pytest.mark.parametrize("data", ["d.npz", "d.csv"])
@pytest.mark.parametrize(
    "options, inputs, targets",
    [
        ({"target": "T[K]", "inputs": "q,p"}, ["q", "p"], ["T[K]"]),
        ({"target": "flux_*[W]", "inputs": "[pq]"}, ["p", "q"], NAMES[2:4]),
        ({"target": "T*,q", "inputs": "*", "ignore": "flux*"}, ["p"], [*NAMES[:2], "q"]),
    ],
)
def test_names_and_globs_choose_arrays_or_columns(data, options, inputs, targets):
    columns = {name: normal(30, seed=seed) for seed, name in enumerate(NAMES)}
    np.savez("d.npz", **columns)
    saved_table(**columns)
    encoding = corpus_from(data, **options).encoding
    assert list(dict.fromkeys(encoding.features.origins[0])) == inputs
    assert sorted(encoding.target.names) == sorted(targets)


def test_a_glob_finds_columns_in_another_case():
    saved_table(a=normal(30), **{"Flux 1": normal(30, seed=1)})
    assert corpus_from("d.csv", target="flux_*").encoding.target.names == ["Flux 1"]


def truncated(path, lost):
    Path(path).write_bytes(Path(path).read_bytes()[:-lost])


def flipped(path, values):
    raw = bytearray(Path(path).read_bytes())
    raw[raw.index(values.tobytes())] ^= 1
    Path(path).write_bytes(raw)


SAVERS = {
    "h5": lambda path, arrays: save_hdf5(path, arrays, fletcher32=True),
    "nc": lambda path, arrays: save_netcdf(path, arrays, "NETCDF3_CLASSIC"),
    "nc4": save_netcdf,
    "npz": lambda path, arrays: np.savez(path, **arrays),
}
GOOD = cut(slice(9))


@pytest.mark.parametrize(
    "suffix, damage",
    [
        *((suffix, lambda path: truncated(path, 8)) for suffix in SAVERS),
        *((suffix, lambda path: Path(path).write_bytes(b"")) for suffix in SAVERS),
        *((suffix, lambda path: flipped(path, GOOD["Re"])) for suffix in ("h5", "npz")),
    ],
)
def test_a_damaged_shard_is_named(suffix, damage):
    for number in range(3):
        SAVERS[suffix](f"{number}.{suffix}", GOOD)
    damage(f"2.{suffix}")
    with pytest.raises(UserError, match=rf"^2\.{suffix} is damaged"):
        corpus_from(f"*.{suffix}", target="T")
    assert not list(Path("cache/hpcnn").iterdir())


def test_a_short_npy_file_is_named():
    numbered_npy_shards()
    truncated("T_4.npy", 1)
    with pytest.raises(UserError, match=r"^T_4\.npy is damaged"):
        corpus_from("*.npy", target="T")


@pytest.mark.parametrize(
    "change, message",
    [
        ({"T": normal(9, 2, 5)}, r"'T' has the shape \(9, 2, 5\), but in 0.npz .* \(rows, 5, 2\)"),
        ({"T": GOOD["T"][:8]}, "9 rows of 'Re', but 8 of 'T'"),
        ({"Re": 1.0}, "'Re' is one value"),
        ({"Re": np.full(9, np.inf)}, "'Re' holds an infinite value"),
        ({"Re": np.full(9, 1j)}, "'Re' must be rows of real numbers"),
        ({"T": np.full((9, 5, 2), "a")}, "'T' must be real numbers"),
        ({"T": np.where(GOOD["T"] == GOOD["T"][4, 1, 1], np.nan, 1)}, "the label of row 4"),
        ({"shape": None}, "has no array 'shape'"),
    ],
)
def test_a_shard_that_is_unlike_the_first_is_named(change, message):
    np.savez("0.npz", **GOOD)
    np.savez("1.npz", **{name: v for name, v in (GOOD | change).items() if v is not None})
    with pytest.raises(UserError, match=rf"^1\.npz.*{message}"):
        corpus_from("*.npz", target="T")


@pytest.mark.parametrize(
    "options, message",
    [
        ({}, "give --target"),
        ({"target": "Temp"}, "no array 'Temp'"),
        ({"target": "u"}, "could be 'after/u' or 'before/u'"),
        ({"target": "T", "inputs": "T,Re"}, "in both"),
        ({"target": "T", "inputs": "T*"}, "names nothing"),
        ({"target": "T", "inputs": "linked"}, "only links to"),
        ({"target": "T", "weight": "Re"}, "for tables"),
    ],
)
def test_a_wrong_choice_is_refused(options, message):
    save_hdf5("other.h5", GOOD)
    save_hdf5("d.h5", GOOD | {"before/u": GOOD["Re"], "after/u": GOOD["Re"]})
    with h5py.File("d.h5", "a") as file:
        file["linked"] = h5py.ExternalLink("other.h5", "Re")
    with pytest.raises(UserError, match=message):
        corpus_from("d.h5", **options)


@pytest.mark.parametrize("module, name", [("h5py", "d.h5"), ("netCDF4", "d.nc")])
def test_a_missing_library_is_named(module, name, monkeypatch):
    Path(name).touch()
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(UserError, match=f"{name} needs {module}, from the extra `science`"):
        corpus_from(name)


def test_memory_does_not_grow_with_the_data(monkeypatch):
    monkeypatch.setattr("hpcnn.data.arrays.CHUNK_VALUES", 20_000)
    monkeypatch.setattr("hpcnn.data.sampling.SAMPLE_VALUES", 20_000)
    monkeypatch.setattr("hpcnn.data.cache.checksum", lambda entry: 0)  # it reads 4 MB at once

    def peak(rows):
        np.savez(f"{rows}.npz", x=normal(rows, 50), y=normal(rows, 50, seed=1))
        tracemalloc.start()
        corpus_from(f"{rows}.npz")
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(30_000) < 1.5 * peak(3_000)


def test_each_compressed_chunk_is_unpacked_once(monkeypatch):
    data, parts, read = compressed_hdf5(), [], h5py.Dataset.__getitem__

    def noting(dataset, part):
        parts.extend([part] * (dataset.name == "/T"))
        return read(dataset, part)

    monkeypatch.setattr(h5py.Dataset, "__getitem__", noting)
    corpus_from(data, target="T")
    assert [part.start for part in parts] == [0, 10, 20, 30, 40]
