#!/usr/bin/env bash
# On x86-64, build copies as clusters do and test their kernels. Run it after scripts/test.sh.
# Name some of these checks, or none for all:
#   native  -march=native and the like in CFLAGS change nothing   (needs qemu-user)
#   gcc11   RHEL 9's gcc 11 with binutils 2.35                    (needs micromamba)
#   gcc8    RHEL 8's gcc 8                                        (needs micromamba)
#   clang                                                         (needs clang and libomp-dev)
# WORK names a folder in which to keep the compilers and the builds for the next time.
set -euo pipefail
source=$(cd "$(dirname "$0")/.." && pwd)
work=${WORK:-$(mktemp -d)}
[[ -v WORK ]] || trap 'rm -rf "$work"' EXIT
mkdir -p "$work"
work=$(cd "$work" && pwd) python=$source/.venv/bin/python
[[ -d $work/tools ]] || "$python" -m pip install --quiet --target "$work/tools" Cython setuptools

from_conda() {
    [[ -d $work/$1 ]] || micromamba create --quiet --yes --prefix "$work/$1" -c conda-forge "$2"
}

enter_copy() {
    mkdir -p "$work/with-$1"
    git -C "$source" ls-files | tar -C "$source" -cf - -T - | tar -xf - -C "$work/with-$1"
    cd "$work/with-$1"
    ln -sfn "$source/.venv" .venv
}

# Fails unless exactly these paths are dropped.
build_without() {
    PYTHONPATH=$work/tools "$python" setup.py --quiet build_ext --inplace 2>&1 | tee build.log
    diff <(echo "$*") <(sed -n 's/.*building without the \(.*\) kernels:.*/\1/p' build.log | sort | xargs)
}

test_kernels() { PYTHONPATH=$PWD "$python" -m pytest --quiet -m "not mpi" tests/kernels; }

check_native() {
    CFLAGS=-march=native build_without
    cp hpcnn/kernels/native*.so first.so
    # This processor may have nothing that a Haswell lacks, so ask for one that has.
    CFLAGS="-march=skylake-avx512 -mtune=skylake-avx512 -mavx512f" build_without
    cmp first.so hpcnn/kernels/native*.so
    for object in build/objects/*/*/*.o; do
        # In 64-bit code, only AVX-512's instructions start with the byte 62.
        if [[ $object != */avx512* ]] && objdump -dw "$object" | grep -P ':\t62 ' >/dev/null; then
            echo "AVX-512 has leaked into $object" >&2
            return 1
        fi
    done
    scripts/check_older_processors.sh
}

check_gcc11() {
    # Apart, because conda-forge's gcc 11 asks for a newer binutils.
    from_conda gcc11 gcc_impl_linux-64=11
    from_conda binutils binutils_impl_linux-64=2.35
    CC="$work/gcc11/bin/x86_64-conda-linux-gnu-gcc -B$work/binutils/bin/x86_64-conda-linux-gnu-" \
        build_without avxvnni
    test_kernels
}

check_gcc8() {
    from_conda gcc8 gcc_impl_linux-64=8
    CC=$work/gcc8/bin/x86_64-conda-linux-gnu-gcc build_without avx512bf16 avxvnni
    test_kernels
}

check_clang() {
    CC=clang build_without
    test_kernels
}

(($#)) || set -- native gcc11 gcc8 clang
for name; do
    echo "Building with $name"
    enter_copy "$name"
    "check_$name"
done
