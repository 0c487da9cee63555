#!/usr/bin/env bash
# Build and install a copy with the lowest versions that pyproject.toml allows, and run the main
# job, a table's training and predictions, and a scaling report. PYTHON should be the lowest too.
set -euo pipefail
source=$(cd "$(dirname "$0")/.." && pwd) work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir -p copy/build
git -C "$source" ls-files | tar -C "$source" -cf - -T - | tar -xf - -C copy
# The build uses only those that are up to date.
[[ ! -d $source/build/objects ]] || cp -r "$source/build/objects" copy/build

"${PYTHON:-python3}" -m venv venv
export VIRTUAL_ENV=$work/venv PATH=$work/venv/bin:$PATH
command -v uv >/dev/null || pip install --quiet uv
python -c 'import tomllib
print(*tomllib.load(open("copy/pyproject.toml", "rb"))["build-system"]["requires"], sep="\n")' >build.txt
uv pip install --resolution lowest-direct --upgrade --only-binary :all: \
    -r build.txt -r copy/pyproject.toml --extra mpich --extra images --extra text --extra onnx --extra science
uv pip freeze >lowest.txt
uv pip install --quiet --no-build-isolation --no-deps --editable ./copy

echo "The main job"
mpiexec -n 4 python -m hpcnn.train --data synthetic:2000 --epochs 1 --out main | tail -n 1

echo "Tables"
python - <<'END'
import duckdb

with duckdb.connect() as database:
    database.sql("""
        create table houses as select
            i % 97 * 1.5 as area,
            case when i % 11 > 0 then i % 5 end as rooms,
            ['north', 'south', 'east'][i % 3 + 1] as district,
            date '2020-01-01' + i::int as sold,
            i % 97 * 3.0 + i % 3 * 20 as price
        from range(600) as numbers(i)""")
    for kind in "csv", "parquet", "jsonl":
        database.sql(f"copy houses to 'houses.{kind}'")
END
for kind in csv parquet jsonl; do
    mpiexec -n 2 hpcnn train --data "houses.$kind" --target price --epochs 2 --out "$kind" | tail -n 1
done
for kind in csv parquet; do
    hpcnn predict "$kind" "houses.$kind" --out "prices.$kind"
    [[ -s prices.$kind ]]
done

echo "A scaling report"
hpcnn scaling run --launcher mpiexec --ranks 1,2 --repeats 1 --out study -- \
    --data synthetic:500 --epochs 1 >/dev/null
hpcnn scaling report study
grep -q '<svg' study/report.html

echo "Ranks can limit NumPy's BLAS, and the extras load"
python -c 'import numpy, threadpoolctl; assert threadpoolctl.ThreadpoolController().select(user_api="blas")'
python -c 'import h5py, netCDF4, onnx, PIL.Image, sacrebleu, sentencepiece'

echo "The tests of the table readers, which ask the most of pyarrow and DuckDB"
uv pip install --quiet --constraint lowest.txt \
    hypothesis onnxruntime pandas pytest pytest-mpi pytest-timeout scikit-learn
cd copy
# An older pyarrow sorts the keys of the dictionaries from which that test makes its structs.
pytest --quiet -m "not mpi" -k "not structs_and_even_lists" tests/data/test_{columns,*table*}.py
echo "The lowest versions work"
