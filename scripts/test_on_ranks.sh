#!/usr/bin/env bash
# Run the MPI tests on each count in $RANKS, with the mpiexec and pytest that are on the path.
set -euo pipefail
# There are more ranks than cores, and MPICH would spin while the rank that it waits for cannot run.
export MPIR_CVAR_CH4_PROGRESS_THROTTLE=1 MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT=16
mapfile -t files < <(grep -rl --include="*.py" mark.mpi tests | sort) # the rest load slowly
for ranks in ${RANKS:-2 3 4 5 6 8 9}; do
    echo "MPI tests on $ranks ranks"
    # Only the first rank reports. Any rank that fails says why, and aborts the rest.
    mpi_tests=(pytest --quiet --with-mpi -m mpi -p no:cacheprovider "${files[@]}")
    mpiexec -n 1 "${mpi_tests[@]}" : -n $((ranks - 1)) sh -c '"$@" >/dev/null' sh "${mpi_tests[@]}"
done
