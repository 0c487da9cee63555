#!/bin/bash
# One training run. Flags after the script's name go to hpcnn.train:
#
#   sbatch jobs/train.sbatch                                # npt-big by Cannon, on 64 ranks
#   sbatch --ntasks=8 --cpus-per-task=4 jobs/train.sbatch --data digits.npz --hidden 512,512
#
# Submit it from a shell in which your MPI module is loaded and hpcnn's environment is active.
#SBATCH --job-name=hpcnn
#SBATCH --ntasks=64
#SBATCH --cpus-per-task=1
#SBATCH --time=00:30:00

# Some versions of srun do not inherit --cpus-per-task. -K ends the job if a rank dies early.
exec srun -K --cpus-per-task="$SLURM_CPUS_PER_TASK" python -m hpcnn.train "$@"
