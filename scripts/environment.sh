# shellcheck shell=bash
# Sourced by the other scripts.

# Installs hpcnn, with these extras and an MPI, into .venv.
install_hpcnn() {
    cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
    [[ -x .venv/bin/pip ]] || "${PYTHON:-python3}" -m venv .venv
    export PATH=$PWD/.venv/bin:$PATH
    pip install --quiet --disable-pip-version-check --editable ".[$1]"
}

# Tests have more ranks than cores, and MPICH would spin while the rank that it waits for cannot run.
let_ranks_yield() {
    export MPIR_CVAR_CH4_PROGRESS_THROTTLE=1 MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT=16
}
