#!/usr/bin/env bats
# A lock's holder that is killed or stopped holds nobody up for long.
# shellcheck disable=SC2154,SC2030,SC2031

load ../../support/common
load job

setup() {
    job_setup
    make_pack pets
}

teardown() {
    job_teardown
}

@test "a killed holder's lock is taken where a rename onto an empty folder fails, as on BeeGFS" {
    export SHIM_LUSTRE=$PWD SHIM_BEEGFS=1
    mkdir existing
    for where in --directory=new --directory=existing --this-node; do
        start_paused extract pets.tar.zst "$where"
        kill -KILL "$PID"
        finish "$PID"
        diff -r pets "$(LD_PRELOAD=$SHIM timeout 20 hpcstage extract pets.tar.zst "$where")"
    done
    no_leftovers .
}

takes_over_from_a_stopped_holder() {
    for where in --directory=out --this-node; do
        start_paused extract pets.tar.zst "$where" >first
        LD_PRELOAD=$SHIM SHIM_HASTE=100 timeout 20 hpcstage extract -q pets.tar.zst "$where" >second 2>said
        contains "$(<said)" "seems to be stopped"
        diff -r pets "$(<second)"

        kill -CONT "$PID"
        finish "$PID"
        [ "$status" = 0 ]
        cmp first second
        diff -r pets "$(<second)"
        no_leftovers .
    done
}

@test "a stopped holder is named and relieved, and shares the result once it goes on" {
    takes_over_from_a_stopped_holder
}

@test "the same without flock" {
    export SHIM_LUSTRE=$PWD
    takes_over_from_a_stopped_holder
}

@test "a holder that is merely slow keeps beating" {
    mkfifo pipe
    mkdir out
    exec 5<>pipe
    tar -cf - pets | head -c 5000 >&5
    start sh -c 'exec hpcstage extract - -C out <pipe'
    is_building() { compgen -G 'out/.hpctmp.57a6e000*' >/dev/null; }
    wait_until 20 is_building
    touch -d @1 out/.hpctmp.*.lock
    has_beaten() { [ "$(stat -c %Y out/.hpctmp.*.lock)" != 1 ]; }
    wait_until 20 has_beaten
}
