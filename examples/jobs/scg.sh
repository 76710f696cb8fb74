#!/bin/bash
# Stanford's SCG, as a job array: sbatch scg.sh [PACK]
#
# hpcstage makes the job's folder in /local/scratch if it is missing, and removes the data again.
#SBATCH --account=YOUR_LAB
#SBATCH --array=1-4
#SBATCH --cpus-per-task=4
#SBATCH --mem=16G
#SBATCH --time=08:00:00

hpcstage run "${1:-$HOME/images.tar.zst}" -- python train.py --data {} --seed "$SLURM_ARRAY_TASK_ID"
