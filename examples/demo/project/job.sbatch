#!/bin/bash
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=8
#SBATCH --time=0:10:00
# The demo's last two stages, as a job on a real cluster.

# shellcheck disable=SC2046 # pkg-config prints several words
cc -O2 train.c $(pkg-config --cflags --libs hpcload) -lm -o train || exit
hpcstage run ~/data/fashion.tar.zst -- ./train {}
