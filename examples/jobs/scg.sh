#!/bin/bash
# Stanford's SCG, as a job array: sbatch scg.sh [PACK]
#
# hpcstage makes the job's folder in /local/scratch if it is missing, and removes the data again.
# The tasks run side by side, so each has its own folder for results.
#SBATCH --account=YOUR_LAB
#SBATCH --array=1-4
#SBATCH --cpus-per-task=4
#SBATCH --mem=16G
#SBATCH --time=08:00:00

hpcstage run "${1:-$HOME/images.tar.zst}" --out "runs/seed-$SLURM_ARRAY_TASK_ID" -- \
    python train.py --data {} --out '{out}' --seed "$SLURM_ARRAY_TASK_ID"
