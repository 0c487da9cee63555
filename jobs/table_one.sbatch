#!/bin/bash
# Table I of "On the Performance of Network Parallel Training in Artificial Neural Networks":
# three networks by Cannon's product, on 1 to 128 ranks, on one node and on all of the job's.
#
#   sbatch jobs/table_one.sbatch                 # from the project's root; flags go to hpcnn.train
#
# Submit it again to finish what a time limit cut short. The reports are under studies/table-one/.
#SBATCH --job-name=hpcnn-table-one
#SBATCH --nodes=4
#SBATCH --exclusive
#SBATCH --time=01:00:00

# As in the paper, a node may get more ranks than it has cores. The reports mark those points.
export SLURM_OVERCOMMIT=1
NODES=$SLURM_JOB_NUM_NODES exec scripts/table_one.sh "$@"
