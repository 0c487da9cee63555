#!/usr/bin/env bash
# Install hpcnn and MPICH into .venv, and run every test: alone, then on awkward rank counts.
set -euo pipefail
# shellcheck source=scripts/environment.sh
source "$(dirname "$0")/environment.sh"
install_hpcnn mpich,test,lint
pytest --quiet --with-mpi
for ranks in ${RANKS:-2 3 4 5 6 8 9}; do
    echo "MPI tests on $ranks ranks"
    # Only the first rank reports. Any rank that fails says why, and aborts the rest.
    mpi_tests=(pytest --quiet --with-mpi -m mpi -p no:cacheprovider)
    mpiexec -n 1 "${mpi_tests[@]}" : -n $((ranks - 1)) sh -c '"$@" >/dev/null' sh "${mpi_tests[@]}"
done
