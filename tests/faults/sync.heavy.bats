#!/usr/bin/env bats
# push, pull and copy, with each call in turn going wrong at either end, and the connection cut.
# sync-near is hpcsync with a socket in place of ssh, and sync-far is the agent.
# shellcheck disable=SC2154

load ../support/common
load sweep

KINDS=(ENOSPC EDQUOT EIO short kill memory)

setup() {
    common_setup
    need flock
    PATH=$HPC_BUILD/tests/faults:$PATH
    # Thousands of runs go faster in memory.
    if IN_MEMORY=$(mktemp -d /dev/shm/hpcsync-test.XXXXXX); then
        cd "$IN_MEMORY" || return
    fi
    export XDG_STATE_HOME=$PWD/world/state LC_ALL=C
    mkdir -p source/tree world/tree
}

teardown() {
    rm -rf "${IN_MEMORY:-}"
}

# Every kind of work that a sync can have to do.
before_all_kinds() {
    mkdir gone
    for name in same forced old_name job.sh turns gone/file; do
        echo "old $name" >$name
    done
    seq 46000 >large
}

after_all_kinds() {
    rm -r gone turns
    mkdir turns
    echo "new file" | tee forced >turns/in
    echo more >>large
    mv old_name new_name
    chmod +x job.sh
    ln -s same link
}

before_a_few() {
    echo old | tee forced >large
}

after_a_few() {
    echo "new file" >forced
    head -c 2100000 /dev/zero >large
}

# scene WORK ARGUMENT...: the arguments sync source/tree to world/tree. They run once, to leave a
# record; then the source changes, and a job writes at the destination.
scene() {
    local line
    SYNC=(sync-near -q -j 1 --force --delete --max-delete 9 "${@:2}")
    (cd source/tree && "before_$1" && find . -type f -exec touch -t 202001020304 {} +)
    "${SYNC[@]}"
    (cd source/tree && "after_$1" && find . -type f -mtime -1 -exec touch -t 202101020304 {} +)
    echo "a job's edit" >world/tree/forced
    echo "a job's output" | tee {world,source}/tree/job.out >/dev/null
    MUST_STAY=("$(cksum <world/tree/forced) ./" ./tree/{forced,large,job.out}$'\n')
    [ ! -d world/tree/gone ] || MUST_STAY+=("$(cksum <world/tree/gone/file) ./")
    cp -a world start

    declare -gA OLD=() NEW=()
    look source
    for line in "${PATHS[@]}"; do NEW[$line]=1; done
    rm source/tree/job.out
    look world
    for line in "${PATHS[@]}"; do OLD[$line]=1; done
    restore
    look world
    UNTOUCHED=$SEEN
}

# look FOLDER: SEEN gets a line for each path, and another for each file's contents. PATHS gets
# those of the tree, less its trash.
look() {
    local line all
    SEEN=$(cd "$1" && exec find . -printf '%y %m %l %p\n' -type f -exec cksum {} +)
    mapfile -t all <<<"$SEEN"
    PATHS=()
    for line in "${all[@]}"; do
        [[ $line != *' ./tree/'* || $line == */.hpctrash* ]] || PATHS+=("$line")
    done
}

restore() {
    [ "$SEEN" != "${UNTOUCHED:-}" ] || return 0
    rm -rf world
    cp -a start world
}

broken() {
    printf '%s\n' "$1" "$SEEN"
    sweep_failed
}

nothing_is_lost() {
    local part
    for part in "${MUST_STAY[@]}"; do
        [[ $SEEN$'\n' == *"$part"* ]] || broken "lost: $part"
    done
}

all_is_new_and_tidy() {
    local line
    nothing_is_lost
    for line in "${PATHS[@]}"; do
        [ "${NEW[$line]:-}" ] || broken "not new: $line"
    done
    [ ${#PATHS[@]} = ${#NEW[@]} ] || broken "something is missing"
    [[ $SEEN != *.hpctmp.* ]] || broken "litter is left"
    [[ $SEEN != *.record.* && $SEEN == *' 0 ./state/'*.journal* ]] || broken "the record is untidy"
}

judge() {
    local line
    # The agent of a killed hpcsync has the lock until it has finished too.
    [ "$1" != 137 ] || flock running true
    look world
    if [ "$1" != 0 ]; then
        [ "$SEEN" != "$UNTOUCHED" ] || return 0
        nothing_is_lost
        for line in "${PATHS[@]}"; do
            [[ ${OLD[$line]:-}${NEW[$line]:-} || $line == */.hpctmp.* ]] || broken "torn: $line"
        done
        "${SYNC[@]}" || broken "the next run failed"
        look world
    fi
    all_is_new_and_tidy
}

# sweep_all PROGRAM KIND...
sweep_all() {
    local kind lock
    for kind in "${@:2}"; do
        lock=()
        [ "$kind" != kill ] || lock=(flock -F running)
        sweep "$1" "$kind" restore judge "${lock[@]}" "${SYNC[@]}"
        judge 0
    done
}

cut_everywhere() {
    local way at status
    for way in CUT_READS CUT_WRITES; do
        for ((at = 0, status = 1; status; at += 13 + at / 8)); do
            restore
            status=0
            env "$way=$at" timeout -s ABRT 60 "${SYNC[@]}" &>"$BATS_TEST_TMPDIR/said" || status=$?
            echo "$way=$at: status $status"
            [[ $status == 0 || $status$(<"$BATS_TEST_TMPDIR/said") == 1*sunbird*lost* ]] ||
                sweep_failed
            judge $status
        done
        [ $at -gt 500 ]
    done
}

@test "a push survives every fault on the laptop" {
    scene all_kinds push -C source/tree "sunbird:$PWD/world/tree"
    sweep_all sync-near "${KINDS[@]}"
}

@test "a push survives every fault at the far end, and a cut connection" {
    scene all_kinds push -C source/tree "sunbird:$PWD/world/tree"
    sweep_all sync-far "${KINDS[@]}"
    cut_everywhere
}

@test "a pull survives every fault on the laptop" {
    scene all_kinds pull -C world/tree "sunbird:$PWD/source/tree"
    sweep_all sync-near "${KINDS[@]}"
}

@test "a pull survives every fault at the far end, and a cut connection" {
    scene all_kinds pull -C world/tree "sunbird:$PWD/source/tree"
    sweep_all sync-far EIO short memory # it changes nothing there
    cut_everywhere
}

@test "a copy survives every fault at its source and at its destination" {
    scene a_few copy source/tree world
    sweep_all sync-near "${KINDS[@]}"
}
