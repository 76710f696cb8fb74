# shellcheck shell=bash
# Fails the first call of a kind, then the second, and so on until a run has no more to fail.
# inject.c lists the kinds. It reaches only programs that are linked dynamically.

# sweep PROGRAM KIND PREPARE JUDGE COMMAND...
# PREPARE restores the starting state. JUDGE gets the command's exit status, with its output in
# $BATS_TEST_TMPDIR/said, and fails if a promise was broken. A crash or a hang always fails.
# $SWEEP_STATUSES is a pattern for the statuses that are no crash, if there are more than 0 and 1.
# A command with hundreds of calls may set $SWEEP_STRIDE, to fail only one in so many.
sweep() {
    local program=$1 kind=$2 prepare=$3 judge=$4 note=$BATS_TEST_TMPDIR/struck at status
    shift 4
    trap - DEBUG # for bats to trace each command would take most of the time
    for ((at = 1; ; at += ${SWEEP_STRIDE:-1})); do
        "$prepare"
        : >"$note"
        status=0
        LD_PRELOAD=$HPC_BUILD/tests/faults/.libs/inject.so FAULT_PROGRAM=$program FAULT_KIND=$kind \
            FAULT_AT=$at FAULT_NOTE=$note timeout -s ABRT 60 "$@" &>"$BATS_TEST_TMPDIR/said" ||
            status=$?
        [ -s "$note" ] || break
        echo "$kind at call $at, $(<"$note"): status $status"
        # shellcheck disable=SC2053 # it is a pattern
        [[ $status == ${SWEEP_STATUSES:-[01]} || $kind:$status == kill:137 ]] || sweep_failed
        [[ $status != 1 || -s $BATS_TEST_TMPDIR/said ]] || sweep_failed
        "$judge" "$status"
    done
    [ "$status" = 0 ] || sweep_failed
    [ "$at" -gt 1 ]
}

sweep_failed() {
    cat "$BATS_TEST_TMPDIR/said"
    return 1
}
