#!/bin/bash
# The parameter server beside allreduce, on 1 to 16 ranks. Flags go to hpcnn.train:
#
#   sbatch jobs/server.sbatch --data digits.npz --max-staleness 8    # from the project's root
#
# For one run, use jobs/train.sbatch with --strategy server. The report is in studies/server/.
#SBATCH --job-name=hpcnn-server
#SBATCH --nodes=4
#SBATCH --ntasks=16
#SBATCH --time=01:00:00

exec scripts/server_study.sh "$@"
