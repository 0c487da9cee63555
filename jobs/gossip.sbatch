#!/bin/bash
# The study of "Adaptive Serverless Learning": 8 workers on a ring, with five periods, with and
# without sign compression. Flags go to scripts/gossip_study.py, and from there to hpcnn.train:
#
#   sbatch jobs/gossip.sbatch --data fashion-mnist --hidden 128 --epochs 5    # from the project's root
#
# Submit it again to resume. The runs and the figure are under studies/gossip/.
#SBATCH --job-name=hpcnn-gossip
#SBATCH --nodes=8
#SBATCH --ntasks=8
#SBATCH --cpus-per-task=4
#SBATCH --time=04:00:00

exec python scripts/gossip_study.py --ranks "$SLURM_NTASKS" "$@"
