#!/usr/bin/env bats
# Jobs whose SLURM_* variables mislead, under a real two-node Slurm.
# shellcheck disable=SC2154,SC2016

load ../support/common
load job
load cluster

setup_file() {
    cluster_setup_file
}

teardown_file() {
    cluster_teardown_file
}

setup() {
    cluster_setup
}

teardown() {
    [ -n "$NO_CLUSTER" ] || on_nodes 'mount -o remount,hidepid=0 /proc'
    cluster_teardown
}

# script NAME: the batch script comes from stdin.
script() {
    { echo '#!/bin/bash' && cat; } >"$1"
}

@test "under hidepid=2, a job from inside a step of its own shape is told from its tasks" {
    on_nodes 'mount -o remount,hidepid=2 /proc'
    script child <<'END'
set -e
[ "$SLURM_STEP_ID" = 0 ] && [ ! -e /proc/$PPID ] || exit
sleep 0.1
srun sh -c 'touch busy; until [ -e done ]; do sleep 0.02; done' &
until [ -e busy ]; do sleep 0.02; done
hpcstage run pets.tar.zst -- touch done
wait
hpcstage run pets.tar.zst -- srun diff -r pets {}
srun hpcstage run pets.tar.zst -- diff -r pets {}
END
    await "$(student srun --nodes=2 sh -c '[ $SLURM_PROCID = 1 ] || sbatch --parsable -N2 -n2 child')"
    [ "$status" = 0 ]
    [ "$(grep -c 'staged 12' <<<"$output") $(grep -c 'on 2 nodes' <<<"$output")" = "4 2" ]
    nodes_are_clean
}

@test "an salloc shell that was opened inside a step reaches its nodes" {
    local hidepid
    for hidepid in 0 2; do
        on_nodes "mount -o remount,hidepid=$hidepid /proc"
        run -0 student srun salloc --nodes=2 --ntasks=2 hpcstage run pets.tar.zst -- true
        contains "$output" "on 2 nodes"
    done
    nodes_are_clean
}
