#!/bin/bash
# One training run, which requeues itself until it has finished. Flags go to hpcnn.train:
#
#   sbatch jobs/train.sbatch                                # npt-big by Cannon, on 64 ranks
#   sbatch --ntasks=8 --cpus-per-task=4 jobs/train.sbatch --data digits.npz --hidden 512,512
#
# Submit it from a shell in which your MPI module is loaded and hpcnn's environment is active.
#SBATCH --job-name=hpcnn
#SBATCH --ntasks=64
#SBATCH --cpus-per-task=1
#SBATCH --time=00:30:00
#SBATCH --requeue
#SBATCH --open-mode=append

# Some versions of srun do not inherit --cpus-per-task. -K ends the job if a rank dies early.
srun -K --cpus-per-task="$SLURM_CPUS_PER_TASK" python -m hpcnn.train "$@"
status=$?

# 75 means stopped, saved and ready to resume. Any other failure would only happen again.
if [[ $status == 75 ]]; then
    # One task of an array has the whole array's SLURM_JOB_ID, which would requeue them all.
    task=${SLURM_ARRAY_JOB_ID:+${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID}
    scontrol requeue "${task:-$SLURM_JOB_ID}"
fi
exit "$status"
