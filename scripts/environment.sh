# shellcheck shell=bash
# Sourced by the other scripts: installs hpcnn, with these extras and an MPI, into .venv.
install_hpcnn() {
    cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
    [[ -x .venv/bin/pip ]] || "${PYTHON:-python3}" -m venv .venv
    export PATH=$PWD/.venv/bin:$PATH
    pip install --quiet --disable-pip-version-check --editable ".[$1]"
}
