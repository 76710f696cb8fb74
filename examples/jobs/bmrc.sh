#!/bin/bash
# Oxford's BMRC, with several commands on one copy: sbatch bmrc.sh [PACK]
#
# /flash/scratch is open to all users and nobody cleans it. hpcstage keeps the data in a private
# folder there, which your jobs on one node share; the last of them to clean removes it.
#SBATCH --account=YOUR_PROJECT
#SBATCH --partition=YOUR_GPU_PARTITION
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=6
#SBATCH --time=04:00:00

# A trap leaves the script's exit status as it was.
trap 'hpcstage clean' EXIT
DATA=$(hpcstage extract "${1:-$HOME/images.tar.zst}") || exit

hpcstage run --out "runs/$SLURM_JOB_ID" -- python train.py --data "$DATA" --out '{out}' || exit
hpcstage run --out "runs/$SLURM_JOB_ID" -- python evaluate.py --data "$DATA" --out '{out}'
