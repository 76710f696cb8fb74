#!/usr/bin/env bats
# The node's cache on a small tmpfs, across containers, and beside another user's.
# shellcheck disable=SC2154,SC2030,SC2031,SC2016

load ../support/common
load node_cache

setup_file() {
    need_root "mount a small file system"
    need hpcstage zip unshare nsenter
    unshare --mount true || skip "cannot make a mount namespace here"
    make_sources
}

setup() {
    cache_setup
}

teardown() {
    job_teardown
}

# mount_small SIZE: on scratch, for the commands that start with "${INSIDE[@]}".
mount_small() {
    start unshare --mount sh -c 'mount -t tmpfs -o "size=$1" small scratch && touch mounted &&
        exec sleep 120' - "$1"
    INSIDE=(nsenter --target "$PID" --mount --wd)
    wait_until 20 test -e mounted
}

scratch_is_empty() {
    [ "$("${INSIDE[@]}" df --output=used,iused scratch | xargs)" = "Used IUsed 0 1" ]
}

@test "the room is free again once the last user has been killed" {
    mount_small 16m
    held first "${INSIDE[@]}" "$DRAIN" "$DATA/3.tar.zst" "${LOAD[@]}"
    local first=$PID
    held second "${INSIDE[@]}" "$DRAIN" "$DATA/3.tar.zst" "${LOAD[@]}"
    [ -z "$(figure note "$(<second)")" ] # though a second copy would not fit
    end "$first"
    run ! scratch_is_empty
    end "$PID"
    wait_until 20 scratch_is_empty
}

@test "a place that is too small is passed over for the next" {
    mount_small 4m
    mkdir -p roomy/scratch
    unset HPCSTAGE_SCRATCH
    SLURM_TMPDIR=$PWD/scratch TMPDIR=$PWD/roomy/scratch \
        held report "${INSIDE[@]}" "$DRAIN" "$DATA/3.tar.zst" "${LOAD[@]}"
    contains "$(kept_by "$PID" | xargs readlink)" /roomy/
    scratch_is_empty
}

@test "scratch that fills up in mid-run costs only time" {
    mount_small 16m
    held report "${INSIDE[@]}" "$DRAIN" "$DATA/3.tar.zst" "${ONE[@]}"
    "${INSIDE[@]}" fallocate -l 5000000 scratch/other
    run -0 "${INSIDE[@]}" "$DRAIN" "$DATA/3.tar.zst" suffix=txt hash cache=12000000
    [ "$(figure hash "$output")" = "$RIGHT" ]
    [ "$("${INSIDE[@]}" df --output=avail scratch | xargs)" = "Avail 0" ]
}

@test "filling a tmpfs stops once the job has taken the memory that it was to be left" {
    mount_small 16m
    echo "MemAvailable: 100000 kB" >meminfo
    "${INSIDE[@]}" mount --bind meminfo /proc/meminfo
    held report "${INSIDE[@]}" "$DRAIN" "$DATA/3.tar.zst" "${ONE[@]}"
    for kb in 9000 11000; do
        before=$("${INSIDE[@]}" df --output=used scratch | tail -1)
        echo "MemAvailable: $kb kB" >meminfo
        run -0 "${INSIDE[@]}" "$DRAIN" "$DATA/3.tar.zst" suffix=txt hash cache=12000000 threads=1 only=50
        [ "$(figure misses "$output")" -gt 0 ]
        grew+=($(($("${INSIDE[@]}" df --output=used scratch | tail -1) > before)))
    done
    [ "${grew[*]}" = "0 1" ]
}

@test "a tmpfs that the user did not name gets a quarter of the job's memory at most" {
    mount_small 16m
    keeps() {
        held report env "$@" "${INSIDE[@]}" "$DRAIN" "$DATA/3.tar.zst" "${ONE[@]}"
        kept+=("$(kept_by "$PID" | wc -l)")
        end "$PID"
        rm report
    }
    keeps HPCSTAGE_NODE_MEMORY=48000000
    export SLURM_TMPDIR=$HPCSTAGE_SCRATCH
    unset HPCSTAGE_SCRATCH
    keeps HPCSTAGE_NODE_MEMORY=48000000
    keeps HPCSTAGE_NODE_MEMORY=54000000
    [ "${kept[*]}" = "4 0 4" ]
}

@test "containers share the file without seeing each other's processes" {
    held report "$DRAIN" "$DATA/3.tar.zst" "${LOAD[@]}"
    run -0 unshare --map-root-user --mount --ipc --pid --fork --mount-proc \
        "$DRAIN" "$DATA/3.tar.zst" "${ONE[@]}"
    [ "$(figure misses "$output")" = 0 ]
}

# Both are root in their own eyes, and so look for the same name.
@test "another user gets a file of their own" {
    held report "$DRAIN" "$DATA/3.tar.zst" "${LOAD[@]}"
    chmod 1777 scratch
    chmod o+x "$BATS_RUN_TMPDIR"
    cp "$DRAIN" "$HPC_BUILD/.libs/libhpcload.so.0" . # the build may be closed to others
    run -0 setpriv --reuid 4321 --regid 4321 --clear-groups unshare --map-root-user \
        env LD_PRELOAD="$PWD/libhpcload.so.0" ./drain "$DATA/3.tar.zst" "${ONE[@]}"
    [ -z "$(figure note "$output")" ]
    [ "$(figure misses "$output")" = 1 ]
}
