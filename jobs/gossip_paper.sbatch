#!/bin/bash
# The three workloads of "Adaptive Serverless Learning" in full, as an array of three gossip studies:
#
#   sbatch jobs/gossip_paper.sbatch cifar10/ criteo/train.txt ml-20m/ratings.csv
#
# Submit it from the project's root, and again to resume. More flags go to scripts/gossip_study.py.
#SBATCH --job-name=hpcnn-gossip-paper
#SBATCH --array=0-2
#SBATCH --nodes=8
#SBATCH --ntasks=8
#SBATCH --cpus-per-task=8
#SBATCH --time=24:00:00

names=(resnet20-cifar10 deepfm-criteo wide-deep-movielens) data=("${@:1:3}")
name=${names[SLURM_ARRAY_TASK_ID]}
exec bash jobs/gossip.sbatch --config "configs/$name.toml" --data "${data[SLURM_ARRAY_TASK_ID]}" \
    --seeds 1 --out "studies/$name" "${@:4}"
