#!/bin/bash
# EPFL's Izar, on two nodes: sbatch izar.sh [PACK]
#
# /scratch is shared, and $TMPDIR is the job's local folder. Each node gets one copy, at the same
# path, before srun starts the training. What either node writes in {out} goes to one folder.
# Neither sees the other's files, so ranks that merge or rotate them must write to /scratch instead.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --gres=gpu:2
#SBATCH --cpus-per-task=8
#SBATCH --time=08:00:00

hpcstage run "${1:-/scratch/$USER/images.tar.zst}" --out "runs/$SLURM_JOB_ID" -- \
    srun --cpus-per-task="$SLURM_CPUS_PER_TASK" python train.py --data {} --out '{out}'
