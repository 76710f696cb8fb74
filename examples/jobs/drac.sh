#!/bin/bash
# The Digital Research Alliance of Canada: sbatch drac.sh [PACK]
#
# The data goes to $SLURM_TMPDIR. Five minutes before the time limit Slurm sends USR1 to this
# script; with exec that is hpcstage, which passes it on so that the training can save its state.
# That goes back to runs/a, and is in {out} again when the job is submitted once more.
#SBATCH --account=YOUR_ACCOUNT
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=6
#SBATCH --mem=32G
#SBATCH --time=03:00:00
#SBATCH --signal=B:USR1@300

exec hpcstage run "${1:-$SCRATCH/images.tar.zst}" --out runs/a -- \
    python train.py --data {} --out '{out}'
