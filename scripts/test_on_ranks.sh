#!/usr/bin/env bash
# Run the MPI tests on each count in $RANKS, with the mpiexec and pytest that are on the path.
set -euo pipefail
# shellcheck source=scripts/environment.sh
source "$(dirname "$0")/environment.sh"
let_ranks_yield
mapfile -t files < <(grep -rl --include="*.py" mark.mpi tests | sort) # the rest load slowly
for ranks in ${RANKS:-2 3 4 5 6 8 9}; do
    echo "MPI tests on $ranks ranks"
    # Only the first rank reports. Any rank that fails says why, and aborts the rest.
    [[ $ranks == 3 ]] && chosen=mpi || chosen="mpi and not three_ranks"
    mpi_tests=(pytest --quiet --with-mpi -m "$chosen" -p no:cacheprovider "${files[@]}")
    mpiexec -n 1 "${mpi_tests[@]}" : -n $((ranks - 1)) sh -c '"$@" >/dev/null' sh "${mpi_tests[@]}"
done
