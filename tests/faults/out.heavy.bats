#!/usr/bin/env bats
# run --out, with calls going wrong. SWEEP_STRIDE=1 tries every one, in some minutes.
# shellcheck disable=SC2154,SC2016,SC1083,SC2030,SC2031,SC2034,SC2086

load ../support/common
load ../stage/job/job
load sweep

# It saves a step, rotates the one before it away, and leaves word that it did all that.
WORK='cd "$1" && mkdir step_2 && echo two >step_2/a && echo two >step_2/b && echo new >last.ckpt &&
    rm -r step_1 && : >"$2"'

setup() {
    job_setup
    SWEEP_STATUSES='@(0|1|125|126)'
    mkdir -p old/step_1
    echo one >old/step_1/a
    echo old >old/last.ckpt
    hpcstage pack -q old -o old.tar.zst >/dev/null
}

teardown() {
    job_teardown
}

old_place() {
    rm -rf scratch box worked
    mkdir box
    cp -a "old$SUFFIX" "box/runs$SUFFIX"
}

# Sets $SEEN to a folder with what the destination has.
look() {
    SEEN=box/runs
    [ -n "$SUFFIX" ] || return 0
    rm -rf seen
    mkdir seen
    tar -xf "box/runs$SUFFIX" -C seen --strip-components=1
    SEEN=seen
}

has_arrived() {
    [[ $(<$SEEN/last.ckpt) == new && $(<$SEEN/step_2/a) == two && $(<$SEEN/step_2/b) == two ]]
}

is_whole_and_nothing_is_lost() {
    look
    [[ $(<$SEEN/last.ckpt) == @(old|new) ]]
    [[ ! -e $SEEN/step_2 || $(<$SEEN/step_2/a)$(<$SEEN/step_2/b) == twotwo ]]
    [ -e $SEEN/step_1/a ] || has_arrived
    if [ "$1" = 0 ]; then
        has_arrived
        [ ! -e $SEEN/step_1/a ]
        return
    fi
    [[ $1 != 12[56] || ! -e worked ]]
    hpcstage run -q -j 1 --out "box/runs$SUFFIX" -- true 2>/dev/null
    look
    # After a kill, what was written since the last look is not known to be whole.
    if [[ -e worked && $1 == 137 ]]; then
        [ "$(grep -rhx -e new -e two "$SEEN" | sort | tr -d '\n')" = newtwotwo ]
        [[ ! -e $SEEN/step_2 || $(<$SEEN/step_2/a)$(<$SEEN/step_2/b) == twotwo ]]
    elif [ -e worked ]; then
        has_arrived
    fi
    [ -z "$(find box "$STORE" -name '.hpctmp*' -o -name results)" ]
}

sweep_out() {
    local kind
    for kind; do
        sweep hpcstage "$kind" old_place is_whole_and_nothing_is_lost \
            hpcstage run -q -j 1 --out "box/runs$SUFFIX" -- \
            env -u LD_PRELOAD sh -c "$WORK" - {out} "$PWD/worked"
    done
}

@test "each file and checkpoint in DIR is old or new, and the next run delivers what is missing" {
    SUFFIX='' SWEEP_STRIDE=${SWEEP_STRIDE:-7}
    sweep_out EDQUOT EIO kill
}

@test "the pack is the old one or the new, and the next run delivers what is missing" {
    SUFFIX=.tar.zst SWEEP_STRIDE=${SWEEP_STRIDE:-19}
    sweep_out EDQUOT kill
}
