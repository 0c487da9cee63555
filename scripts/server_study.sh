#!/usr/bin/env bash
# The server's scaling beside allreduce's. RANKS, REPEATS and OUT change it; flags go to hpcnn.train.
exec python -m hpcnn.scaling run --strategies server,allreduce --ranks "${RANKS:-1,2,4,8,16}" \
    --repeats "${REPEATS:-3}" --out "${OUT:-studies/server}" -- "$@"
