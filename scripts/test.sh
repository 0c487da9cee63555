#!/usr/bin/env bash
# Install hpcnn and MPICH into .venv, and run every test: alone, then on awkward rank counts.
set -euo pipefail
# shellcheck source=scripts/environment.sh
source "$(dirname "$0")/environment.sh"
install_hpcnn mpich,test,lint
unset PYTHONDONTWRITEBYTECODE # or each of a thousand processes would compile hpcnn again
let_ranks_yield
pytest --quiet --with-mpi -m "not three_ranks" --numprocesses 2 --dist loadfile
scripts/test_on_ranks.sh
