#!/usr/bin/env bash
# Install hpcnn and MPICH into .venv, and train on four ranks. Any flags go to hpcnn.train.
set -euo pipefail
# shellcheck source=scripts/environment.sh
source "$(dirname "$0")/environment.sh"
here=$PWD
install_hpcnn mpich
cd "$here"
mpiexec -n "${RANKS:-4}" python -m hpcnn.train "$@"
