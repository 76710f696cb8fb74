#!/usr/bin/env bats
# Signals at every step, and at random moments among racing extractors.
# shellcheck disable=SC2154,SC2030,SC2031

load ../../support/common
load job

setup() {
    job_setup
    make_data pets
    rm pets/*/[34].txt
    hpcstage pack -q pets -o pets.tar.zst >/dev/null
}

teardown() {
    job_teardown
}

# sweep SIGNAL PREPARE CHECK ARGUMENT...: the signal at each step in turn, until one run ends first.
sweep() {
    local signal step
    signal=$(kill -l "$1")
    for ((step = 1; ; step++)); do
        $2
        signal_at "$signal" $step "${@:4}"
        [ "$status" != 0 ] || break
        echo "step $step"
        [ "$status" = $((128 + signal)) ]
        $3
    done
    [ $step -gt 20 ]
}

empty_box() {
    rm -rf box
    mkdir box
}

whole_or_absent() {
    [ ! -e box/out ] || diff -r -x .hpcstage -x '.hpctmp*' pets box/out
}

converges() {
    hpcstage extract -q loose.tar -C box/out >/dev/null
    diff -r -x .hpcstage pets box/out
    holds box out
}

absent_then_converges() {
    whole_or_absent
    converges
}

@test "SIGKILL at each step leaves a new folder whole or absent, and the next run tidies up" {
    tar -cf loose.tar -C pets cat dog emu
    sweep KILL empty_box absent_then_converges extract loose.tar -C box/out
}

@test "the same on Lustre, where there is no flock to die with its holder" {
    tar -cf loose.tar -C pets cat dog emu
    export LD_PRELOAD=$SHIM SHIM_LUSTRE=$PWD SHIM_NO_FLOCK=1
    sweep KILL empty_box absent_then_converges extract loose.tar -C box/out
}

clean_box() {
    whole_or_absent
    no_leftovers box
}

empty_scratch() {
    rm -rf scratch
}

copy_whole_or_absent() {
    local data
    for data in "$STORE"/*/data; do
        [ ! -e "$data" ] || diff -r pets "$data/pets"
    done
}

next_run_clears_up() {
    copy_whole_or_absent
    hpcstage run -q pets.tar.zst -- diff -r pets {}
    hpcstage clean -q
    holds "$STORE"
}

@test "SIGKILL at each step of run, its clean-up too, never leaves half a copy under its name" {
    sweep KILL empty_scratch next_run_clears_up run pets.tar.zst -- true
}

empty_store() {
    [ ! -e "$STORE" ] || holds "$STORE"
}

@test "SIGTERM at each step leaves no leftovers" {
    tar -cf loose.tar -C pets cat dog emu
    sweep TERM empty_box clean_box extract loose.tar -C box/out
    sweep TERM empty_scratch empty_store run pets.tar.zst -- true
}

@test "sixteen racing extractors, half of them killed at seeded random moments" {
    RANDOM=2718
    mkdir -p many/{a,b,c,d}
    for folder in many/*; do
        seq 300 | split -l 1 -a 3 - "$folder/"
    done
    hpcstage pack -q many -o many.tar.zst >/dev/null
    killed=0
    for round in 1 2 3 4 5 6; do
        rm -rf scratch out
        where=()
        ((round % 2)) || where=(-C out)
        victims=() survivors=()
        for i in 1 2 3 4 5 6 7 8; do
            start timeout --foreground -s KILL "$(printf 0.%03d $((1 + RANDOM % 80)))" \
                hpcstage extract -q many.tar.zst "${where[@]}" >/dev/null
            victims+=("$PID")
        done
        for i in 1 2 3 4 5 6 7 8; do
            start hpcstage extract -q many.tar.zst "${where[@]}" >"path.$i"
            survivors+=("$PID")
        done
        for pid in "${victims[@]}"; do
            finish "$pid"
            killed=$((killed + (status == 137)))
        done
        for pid in "${survivors[@]}"; do
            finish "$pid"
            [ "$status" = 0 ]
        done
        diff -r many "$(sort -u path.*)"
        hpcstage extract -q many.tar.zst "${where[@]}"
        no_leftovers .
    done
    [ $killed -gt 0 ]
}
