#!/usr/bin/env bats
# Jobs whose SLURM_* variables mislead, under a real two-node Slurm.
# shellcheck disable=SC2154,SC2016

load ../../support/common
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

@test "scratch in memory is held to the job's own grant, however it was asked for" {
    make_large_pack big 8
    for request in --mem-per-cpu=6 "--gres=gpu:1 --mem-per-gpu=6"; do
        for nodes in 1 2; do
            # shellcheck disable=SC2086
            job_ends_with 125 --nodes=$nodes $request <<'END'
export SLURM_MEM_PER_NODE=5000
hpcstage run big.tar.zst -- touch trained
END
            contains "$output" "the data needs 8.4 MB of memory there, and the job can spare 5.7 MB"
        done
    done
    [ ! -e trained ]
}

@test "a job is not held to the memory of the one that submitted it" {
    make_large_pack big 8
    script child <<<'[ "$SLURM_MEM_PER_NODE" = 6 ] && hpcstage run big.tar.zst -- diff -r big {}'
    job_ends_with 0 --mem=6 <<<'for nodes in 1 2; do sbatch --parsable --nodes=$nodes child; done'
    for child in $output; do
        await "$child"
        [ "$status" = 0 ]
    done
}

@test "srun's own settings do not disturb the step, and SLURM_CLUSTERS keeps no lease alive" {
    job_ends_with 0 --nodes=2 <<<'SLURM_DEBUG=2 SLURM_CLUSTERS=other hpcstage extract pets.tar.zst'
    contains "$output" "on 2 nodes"
    for node in n1 n2; do
        "$CLUSTER" user "$SHARED" $node env SLURM_CLUSTERS=other hpcstage clean
    done
    nodes_are_clean
}

@test "under --export=NONE or a list, srun's tasks get the data's variables and no others" {
    for list in NONE WANTED=yes; do
        job_ends_with 0 --nodes=2 --export=$list <<END
export PATH=$SHARED/bin:/usr/bin:/bin SLURM_CONF=$SHARED/slurm/slurm.conf
export UNWANTED=1 APPTAINER_BIND=/a,/b
hpcstage run pets.tar.zst -- srun /bin/sh -c '/usr/bin/diff -r pets "\$HPCSTAGE_DATA" &&
    echo "[\$WANTED\$UNWANTED] \$APPTAINER_BIND \$SINGULARITY_BIND \$HPCSTAGE_DATA_1"'
END
        wanted=${list#NONE}
        [ "$(grep -cE "^\[${wanted#*=}\] /a,/b,(/.*/pets) /a,/b,\1 \1$" <<<"$output")" = 2 ]
    done
}

@test "a heterogeneous job's script is refused, and its steps stage on every component" {
    on_nodes 'mount -o remount,hidepid=2 /proc'
    script child <<<'hpcstage run pets.tar.zst -- diff -r pets {}'
    job_ends_with 0 --nodelist=n1 : --nodelist=n2 <<'END'
hpcstage run pets.tar.zst -- touch trained
echo "run said $?"
set -e
srun --het-group=0,1 hpcstage run pets.tar.zst -- sh -c 'diff -r pets {} && echo "$(hostname) has it"'
srun --het-group=1 hpcstage run pets.tar.zst -- diff -r pets {}
hpcstage run --this-node pets.tar.zst -- diff -r pets {}
sbatch --parsable --nodes=2 child >child.id
END
    contains "$output" "this job is heterogeneous"
    contains "$output" "run said 125"
    [ ! -e trained ] && [ "$(grep -c 'n[12] has it' <<<"$output")" = 2 ] || false
    await "$(<child.id)"
    [ "$status" = 0 ]
    contains "$output" "on 2 nodes"
    nodes_are_clean
}

@test "an overlay on tmpfs counts as memory, even where its upper layer has no path" {
    on n1 'mkdir /local /layers && mount -t tmpfs layers /layers && cd /layers &&
        mkdir low up work && chmod 1777 up &&
        mount -t overlay -o lowerdir=low,upperdir=up,workdir=work local /local &&
        cd / && umount -l /layers && rmdir /layers'
    make_large_pack big 8
    tar -czf big.tar.gz big
    job_ends_with 0 --nodelist=n1 --mem=6 <<'END'
export HPCSTAGE_SCRATCH=/local
hpcstage run big.tar.zst -- touch trained
hpcstage run big.tar.gz -- touch trained
hpcstage extract big.tar.zst -C /local/out && touch trained
hpcstage run pets.tar.zst -- diff -r pets {}
END
    contains "$output" "overlay in memory, the data needs 8.4 MB of memory there"
    [ ! -e trained ]
    [ -z "$(on n1 'find /local -name ".hpctmp*"')" ]
    nodes_are_clean
}
