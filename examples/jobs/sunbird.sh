#!/bin/bash
# Swansea's Sunbird: sbatch sunbird.sh [PACK]
#
# No local scratch is documented, and /scratch is shared. hpcstage takes /tmp if that is local and
# large enough, else /dev/shm, where the data counts against --mem: ask for its size on top.
#SBATCH --account=YOUR_PROJECT
#SBATCH --partition=accel_ai
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=4
#SBATCH --mem=60G
#SBATCH --time=08:00:00

hpcstage run "${1:-/scratch/$USER/images.tar.zst}" -- python train.py --data {}
