#!/usr/bin/env bash
# Build a copy with warnings as errors and the address and undefined-behaviour sanitizers, and run
# the tests of the kernels and operations on it. Run it after scripts/test.sh.
set -euo pipefail
cd "$(dirname "$0")/.."
python=$PWD/.venv/bin/python work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
git ls-files | tar -cf - -T - | tar -xf - -C "$work"
cd "$work"
"$python" -m pip install --quiet Cython setuptools
sanitize=(-fsanitize=address,undefined -fno-sanitize-recover=all)
# The last -O wins, and a higher one would take many minutes to unroll all the checks.
sed -i 's/"-O3"/"-O1"/' setup.py
CFLAGS="-Wall -Wextra -Werror ${sanitize[*]}" LDFLAGS="${sanitize[*]}" "$python" setup.py --quiet build_ext --inplace
grep -q __asan_init hpcnn/kernels/native*.so
LD_PRELOAD="$(gcc -print-file-name=libasan.so) $(gcc -print-file-name=libstdc++.so)" \
    ASAN_OPTIONS=detect_leaks=0 PYTHONPATH=$work \
    "$python" -m pytest --quiet --capture=sys -m "not mpi" tests/kernels tests/ops tests/inference
