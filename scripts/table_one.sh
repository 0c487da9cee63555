#!/usr/bin/env bash
# The scaling studies of Table I. RANKS, REPEATS, NODES and OUT change them; flags go to hpcnn.train.
set -uo pipefail
status=0
for nodes in $(printf '%s\n' 1 "${NODES:-1}" | uniq); do
    for model in npt-1 npt-2 npt-big; do
        python -m hpcnn.scaling run --ranks "${RANKS:-1,2,4,8,16,32,64,128}" \
            --repeats "${REPEATS:-3}" ${SLURM_JOB_ID:+--nodes "$nodes"} \
            --out "${OUT:-studies/table-one}/$model-on-$nodes" -- --model "$model" "$@" || status=$?
    done
done
exit "$status"
