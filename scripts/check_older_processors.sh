#!/usr/bin/env bash
# On x86-64, run this build under qemu-user as older processors. Run it after scripts/test.sh.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

echo "This build on older processors, under qemu"
python=$PWD/.venv/bin/python
"$python" -m hpcnn.train --data synthetic:2000 --out "$work/run" >/dev/null
predict='import sys, numpy, hpcnn
from hpcnn.kernels import cpu
answers = hpcnn.load(sys.argv[1]).predict(numpy.arange(2560.0).reshape(10, 256) % 200)
if len(sys.argv) == 2:
    numpy.save(sys.argv[1], answers)
else:
    numpy.testing.assert_allclose(answers, numpy.load(sys.argv[1] + ".npy"), atol=1)
    assert cpu.path() == sys.argv[2], cpu.path()
    print(cpu.path(), "gives the same predictions")'
"$python" -c "$predict" "$work/run"
qemu-x86_64 -cpu Haswell,check=off "$python" -c "$predict" "$work/run" avx2
qemu-x86_64 -cpu Haswell,-avx2,check=off "$python" -c "$predict" "$work/run" portable
# Where a site has pinned OpenBLAS to newer kernels, NumPy itself cannot start without AVX.
if qemu-x86_64 -cpu Nehalem,check=off "$python" -c 'import numpy'; then
    qemu-x86_64 -cpu Nehalem,check=off "$python" -c "$predict" "$work/run" portable
else
    echo "Nehalem is not checked: NumPy does not start on it with OPENBLAS_CORETYPE=$OPENBLAS_CORETYPE"
fi
