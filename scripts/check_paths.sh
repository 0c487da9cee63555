#!/usr/bin/env bash
# On x86-64, check the kernel paths that this processor may not have. Run it after scripts/test.sh.
# Needs Debian's gcc-aarch64-linux-gnu, libc6-dev-arm64-cross, libsimde-dev and qemu-user.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
flags=(-O1 -Wall -Wextra -Werror -Wno-psabi -Wno-unknown-pragmas -fopenmp -Icsrc)
common=(tests/kernels/compare_paths.c csrc/{paths,threads,gemm/driver,gemm/zeros,isa/portable}.c)

aarch64-linux-gnu-gcc "${flags[@]}" -march=armv8.2-a+dotprod -static "${common[@]}" csrc/isa/neon*.c -lm -o "$work/arm" \
    -Wl,--no-warnings &
arm=$!
# Optimising would unroll every emulated instruction, and take minutes.
gcc "${flags[@]}" -O0 -isystem tests/kernels/emulation '-D__builtin_cpu_supports(feature)=1' \
    "${common[@]}" csrc/isa/avx*.c -lm -o "$work/x86"
wait "$arm"

echo "Arm under qemu, and x86 with emulated intrinsics"
qemu-aarch64 -cpu max "$work/arm" &
arm=$!
"$work/x86"
wait "$arm"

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
qemu-x86_64 -cpu Nehalem,check=off "$python" -c "$predict" "$work/run" portable
