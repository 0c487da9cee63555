#!/usr/bin/env bash
# Install hpcnn and MPICH into .venv, and run every test: alone, then on awkward rank counts.
set -euo pipefail
# shellcheck source=scripts/environment.sh
source "$(dirname "$0")/environment.sh"
install_hpcnn mpich,test,lint
pytest --quiet --with-mpi --numprocesses 2 --dist loadfile
scripts/test_on_ranks.sh
