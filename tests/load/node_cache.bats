#!/usr/bin/env bats
# The loader keeps compressed and shared data in scratch, once for all processes of a node.
# shellcheck disable=SC2154,SC2030,SC2031

load ../support/common
load ../faults/sweep
load node_cache

setup_file() {
    need hpcstage zip
    make_sources
}

setup() {
    cache_setup
}

teardown() {
    job_teardown
}

on_lustre() {
    ON_LUSTRE=(env LD_PRELOAD="$SHIM" SHIM_LUSTRE="$DATA")
}

@test "ranks that start together fill one nameless file, each block once" {
    local rank pids=() written=0
    for rank in 0 1 2 3; do
        hold $rank "$DRAIN" "$DATA/3.tar.zst" "${LOAD[@]}" rank=$rank ranks=4
        pids+=("$PID")
    done
    for rank in 0 1 2 3; do
        wait_until 60 has_reported $rank
        run -0 "$DRAIN" "$DATA/data" "${LOAD[@]}" rank=$rank ranks=4
        [ "$(figure hash "$(<$rank)")" = "$(figure hash "$output")" ]
        [ "$(stat_kept %i "${pids[rank]}")" = "$(stat_kept %i "${pids[0]}")" ]
    done
    for PID in "${pids[@]}"; do
        written=$((written + $(written_by "$PID")))
    done
    [ $written -gt 12600000 ]
    [ $written -lt 13000000 ]
    [ "$(stat_kept '%a %h' "$PID")" = "600 0" ]
    [ -z "$(ls -A scratch)" ]
}

@test "the file passes from holder to holder, and outlives the one that made it" {
    held first "$DRAIN" "$DATA/3.tar.zst" "${LOAD[@]}"
    local first=$PID
    held second "$DRAIN" "$DATA/3.tar.zst" "${ONE[@]}"
    end "$first"
    run -0 "$DRAIN" "$DATA/3.tar.zst" "${LOAD[@]}"
    [ "$(figure hash "$output")" = "$RIGHT" ]
    [ "$(figure misses "$output")" = 0 ]

    end "$PID"
    run -0 "$DRAIN" "$DATA/3.tar.zst" "${ONE[@]}"
    [ "$(figure misses "$output")" = 1 ]
}

@test "the file is filled ahead of any reader" {
    held idle "$DRAIN" "$DATA/3.tar.zst" "${LOAD[@]}" epochs=0 batch=1
    has_written_all() { [ "$(written_by "$PID")" -gt 12600000 ]; }
    wait_until 60 has_written_all
}

@test "what is not compressed is kept if it lies on shared storage, and only then" {
    on_lustre
    for source in 0.tar.zst data.tar data.zip; do
        held report "$DRAIN" "$DATA/$source" "${LOAD[@]}"
        [ -z "$(kept_by "$PID")" ]
        held report "${ON_LUSTRE[@]}" "$DRAIN" "$DATA/$source" "${LOAD[@]}"
        [ "$(figure hash "$(<report)")" = "$RIGHT" ]
        [ -n "$(kept_by "$PID")" ]
        run -0 "${ON_LUSTRE[@]}" "$DRAIN" "$DATA/$source" "${LOAD[@]}"
        [ "$(figure hash "$output")" = "$RIGHT" ]
        [ "$(figure misses "$output")" = 0 ]
    done
}

@test "an array on shared storage is kept once, however often it is named" {
    on_lustre
    local windows=("$DATA" file=tokens.bin window=5000 hash cache=1)
    run -0 "$DRAIN" "${windows[@]}"
    held report "${ON_LUSTRE[@]}" "$DRAIN" "${windows[@]}"
    [ "$(figure hash "$(<report)")" = "$(figure hash "$output")" ]
    [ "$(written_by "$PID")" -gt 12600000 ]

    mkdir shards
    ln -s "$DATA/data.tar" shards/1.tar
    ln -s "$DATA/data.tar" shards/2.tar
    held report "${ON_LUSTRE[@]}" "$DRAIN" 'shards/{1..2}.tar' "${LOAD[@]}"
    [ "$(figure samples "$(<report)")" = 200 ]
    [ "$(written_by "$PID")" -gt 12600000 ]
    [ "$(written_by "$PID")" -lt 13000000 ]
}

@test "jobs share a file on a disk that outlasts them, but not in a folder that goes with a job" {
    shares() {
        SLURM_JOB_ID=1 held report "$DRAIN" "$DATA/3.tar.zst" "${ONE[@]}"
        SLURM_JOB_ID=$1 run -0 "$DRAIN" "$DATA/3.tar.zst" "${ONE[@]}"
        end "$PID"
        SHARED=$((1 - $(figure misses "$output")))
    }
    [ "$(stat -f -c %T scratch)" != tmpfs ] || skip "the tests run in memory"
    shares 2
    [ $SHARED = 1 ]
    unset HPCSTAGE_SCRATCH
    export SLURM_TMPDIR=$PWD/scratch
    shares 1
    [ $SHARED = 1 ]
    shares 2
    [ $SHARED = 0 ]
}

@test "a filler that is killed or finds no room, at any write, leaves no wrong byte" {
    new_file() {
        [ -z "${PID:-}" ] || end "$PID"
        held report "$DRAIN" "$DATA/3.tar.zst" "${ONE[@]}"
    }
    others_read_rightly() {
        [ "$1" != 0 ] || [ "$(figure hash "$(<"$BATS_TEST_TMPDIR/said")")" = "$RIGHT" ]
        [ "$(figure hash "$("$DRAIN" "$DATA/3.tar.zst" "${LOAD[@]}")")" = "$RIGHT" ]
    }
    local kind
    for kind in kill ENOSPC; do
        SWEEP_STATUSES=0 sweep drain $kind new_file others_read_rightly \
            "$DRAIN" "$DATA/3.tar.zst" suffix=txt hash cache=12000000
    done
}

@test "where there is no room, the loader says at open what that costs, and carries on" {
    HPCSTAGE_SCRATCH=/dev/shm HPCSTAGE_NODE_MEMORY=10000000 \
        run -0 "$DRAIN" "$DATA/3.tar.zst" suffix=txt hash cache=6300000
    [ "$(figure hash "$output")" = "$RIGHT" ]
    output=$(figure note "$output")
    contains "$output" "the data needs 12.7 MB of memory there, and the job can spare 9.0 MB"
    contains "$output" "50% of shuffled samples each cost decoding a frame of 1."
    contains "$output" "(--tmp) or memory (--mem), pack it with --level 0, or name a folder"

    export HPCSTAGE_SCRATCH=/dev/null
    on_lustre
    run -0 "${ON_LUSTRE[@]}" "$DRAIN" "$DATA/data.tar" "${LOAD[@]}"
    [ "$(figure hash "$output")" = "$RIGHT" ]
    contains "$(figure note "$output")" "(/dev/null): cannot be written"
    contains "$(figure note "$output")" "each epoch may read 12.7 MB from shared storage"
}

@test "it says nothing where a lack of room costs nothing" {
    export HPCSTAGE_SCRATCH=/dev/null
    for words in "3.tar.zst cache=1 in_order" 3.tar.zst "0.tar.zst cache=1"; do
        # shellcheck disable=SC2086
        run -0 "$DRAIN" "$DATA"/$words suffix=txt
        [ -z "$(figure note "$output")" ]
    done
}

@test "a limit on the size of files does not end the process" {
    run -0 prlimit --fsize=1000000 "$DRAIN" "$DATA/3.tar.zst" suffix=txt hash cache=12000000
    [ "$(figure hash "$output")" = "$RIGHT" ]
    contains "$(figure note "$output")" "ulimit -f"
}
