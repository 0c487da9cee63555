#!/usr/bin/env bash
# The figures of "Adaptive Serverless Learning" at a size that two cores run in a quarter of an hour.
# usage: gossip_small.sh CIFAR_FOLDER RATINGS_CSV    (MovieLens's ml-latest-small)
set -euo pipefail
here=$(dirname "$0")
study=(python "$here/gossip_study.py" --periods 1 16 --seeds 1)
"${study[@]}" --out studies/small-wide-deep --config "$here/../configs/wide-deep-movielens.toml" \
    --data "$2" --epochs 12
"${study[@]}" --out studies/small-resnet20 --config "$here/../configs/resnet20-cifar10.toml" \
    --data "$1" --image-size 16 --epochs 3
