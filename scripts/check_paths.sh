#!/usr/bin/env bash
# On x86-64, check the kernel paths that this processor may not have.
# Needs Debian's gcc-aarch64-linux-gnu, libc6-dev-arm64-cross, libsimde-dev and qemu-user.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
flags=(-O1 -Wall -Wextra -Werror -Wno-psabi -Wno-unknown-pragmas -fopenmp -Icsrc)
common=(tests/kernels/compare_paths.c csrc/{paths,threads,waiting,gemm/*,isa/portable}.c)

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
