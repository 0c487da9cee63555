"""The time and memory that preparing arrays takes, for some data and for ten times as much.

python scripts/benchmarks/shards.py [--rows N] [--files N] [CASE...]
A row has 8 inputs and a field of 16 x 16 values, in float32. A new process prepares each.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import h5py
import netCDF4
import numpy as np
from common import output_of

Arrays = dict[str, np.ndarray]

# The peak is read from /proc, since getrusage would give that of the parent.
PREPARE = """
import json, re, sys, time
import h5py, netCDF4
from hpcnn.config import DataConfig
from hpcnn.data.filling import cache_files
start = time.perf_counter()
cache_files(DataConfig(sys.argv[1], "field", cache_dir=sys.argv[2]), 0)
seconds = time.perf_counter() - start
peak = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
print(json.dumps([seconds, int(peak) / 1024]))
"""


def save_npz(stem: Path, arrays: Arrays) -> None:
    np.savez(stem, **arrays)


def save_hdf5(stem: Path, arrays: Arrays, compression: str | None = None) -> None:
    with h5py.File(stem.with_suffix(".h5"), "w") as file:
        for name, values in arrays.items():
            file.create_dataset(name, data=values, compression=compression)


def save_netcdf(stem: Path, arrays: Arrays) -> None:
    with netCDF4.Dataset(stem.with_suffix(".nc"), "w") as file:
        for name, values in arrays.items():
            axes = ["run", *(f"{name}{axis}" for axis in range(1, values.ndim))]
            for axis, size in zip(axes, values.shape, strict=True):
                if axis not in file.dimensions:
                    file.createDimension(axis, size)
            file.createVariable(name, values.dtype, axes)[...] = values


CASES: dict[str, tuple[Callable[[Path, Arrays], None], bool]] = {  # and whether it is in shards
    "one .npz": (save_npz, False),
    "one HDF5 file, gzip": (lambda stem, arrays: save_hdf5(stem, arrays, "gzip"), False),
    ".npz shards": (save_npz, True),
    "HDF5 shards": (save_hdf5, True),
    "NetCDF shards": (save_netcdf, True),
}


def measure(save: Callable[[Path, Arrays], None], rows: int, files: int) -> list[float]:
    """Seconds, and the peak of memory in MiB."""
    random = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, "data")).mkdir()
        for number in range(files):
            settings = random.random((rows // files, 8), np.float32)
            field = random.random((rows // files, 16, 16), np.float32)
            save(folder / f"part{number}", {"settings": settings, "field": field})
        return list(json.loads(output_of(sys.executable, "-c", PREPARE, folder, f"{scratch}/c")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--rows", type=int, default=30_000)
    parser.add_argument("--files", type=int, default=300)
    options = parser.parse_args()
    print(f"| Data | {options.rows:,} rows | {10 * options.rows:,} rows | Ratio of times |")
    print("|---|---|---|---|")
    for name in options.cases:
        save, is_sharded = CASES[name]
        small, large = (
            measure(save, times * options.rows, times * options.files if is_sharded else 1)
            for times in (1, 10)
        )
        cells = (f"{seconds:.2f} s, {peak:.0f} MiB" for seconds, peak in (small, large))
        print(f"| {name} | {' | '.join(cells)} | {large[0] / small[0]:.1f} |", flush=True)


if __name__ == "__main__":
    main()
