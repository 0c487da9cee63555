#!/usr/bin/env bash
# Install the last commit as users do, outside the checkout, and train under mpiexec: from a wheel
# that is built from the sdist, with no compiler in reach, and from a git URL.
set -euo pipefail
source=$(cd "$(dirname "$0")/.." && pwd) work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
git clone --quiet "$source" clone

trains() {
    PATH=$work/$1/bin mpiexec -n 4 python -m hpcnn.train --epochs 1 --out "run-$1" | tail -n 1
}

python3 -m venv wheel
wheel/bin/pip install --quiet build
wheel/bin/python -m build --outdir dist clone >build.log
CC=false wheel/bin/pip install --quiet --only-binary :all: "$(echo dist/*.whl)[mpich]"
trains wheel
if command -v qemu-x86_64 >/dev/null && [[ $(uname -m) == x86_64 ]]; then
    qemu-x86_64 -cpu Haswell,check=off wheel/bin/python -m hpcnn.train --data synthetic:500 --epochs 1 |
        grep avx2
fi

python3 -m venv url
url/bin/pip install --quiet "hpcnn[mpich] @ git+file://localhost$work/clone"
trains url
