#!/usr/bin/env bash
# Run the MPI tests under Debian's Open MPI, in place of MPICH. Run it after scripts/test.sh.
set -euo pipefail
cd "$(dirname "$0")/.."
command -v mpiexec.openmpi >/dev/null || apt-get install -qq --no-install-recommends openmpi-bin
launcher=$(mktemp -d)
trap 'rm -rf "$launcher"' EXIT
printf '#!/bin/sh\nexec mpiexec.openmpi --allow-run-as-root --oversubscribe --bind-to none -q "$@"\n' \
    >"$launcher/mpiexec"
chmod +x "$launcher/mpiexec"
MPI4PY_LIBMPI=$(echo /usr/lib/*/libmpi.so.40)
export PATH=$launcher:$PWD/.venv/bin:$PATH MPI4PY_LIBMPI
mpiexec -n 2 python -m hpcnn.doctor | grep "Open MPI"
scripts/test_on_ranks.sh
