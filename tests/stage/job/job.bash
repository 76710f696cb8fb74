# What the suites of extract, run and clean share. Load it after ../support/common.
# shellcheck disable=SC2034 # the suites read the variables

SHIM=$HPC_BUILD/tests/stage/job/.libs/shim.so

job_setup() {
    common_setup
    export HPCSTAGE_SCRATCH=$PWD/scratch
    STORE=$HPCSTAGE_SCRATCH/hpcstage-$(id -u)
    STARTED=()
}

job_teardown() {
    [ ${#STARTED[@]} = 0 ] || kill -KILL "${STARTED[@]}" 2>/dev/null || true
    chmod -R u+rwx "$BATS_TEST_TMPDIR"
}

# make_data DIR [TEXT]: three classes of four files, all of which hold TEXT.
make_data() {
    local class file
    mkdir -p "$1"/{cat,dog,emu}
    for class in cat dog emu; do
        for file in 1 2 3 4; do
            echo "${2:-first} $class $file" >"$1/$class/$file.txt"
        done
    done
}

# make_pack DIR [TEXT]: that, and DIR.tar.zst.
make_pack() {
    make_data "$@"
    rm -f "$1.tar.zst"
    hpcstage pack -q "$1" -o "$1.tar.zst" >/dev/null
}

# make_large_pack DIR MEGABYTES: files of a megabyte each, which compress to nothing.
make_large_pack() {
    mkdir -p "$1"
    yes "$1" | head -c "$2M" | split -b 1M - "$1/part"
    hpcstage pack -q "$1" -o "$1.tar.zst" >/dev/null
}

# start CMD...: in the background, as $PID, to be killed at the end of the test if it is still there.
start() {
    "$@" 3>&- &
    PID=$!
    STARTED+=("$PID")
}

# finish PID: waits, and sets $status.
finish() {
    local pid others=()
    reap "$1" || return
    for pid in "${STARTED[@]}"; do
        [ "$pid" = "$1" ] || others+=("$pid")
    done
    STARTED=(${others[@]+"${others[@]}"})
}

is_stopped() {
    [[ $(ps -o stat= -p "$1") == T* ]]
}

# start_paused ARGUMENT...: starts hpcstage, and returns once it has stopped itself in the middle of
# its extraction. SIGCONT lets it go on.
start_paused() {
    start env LD_PRELOAD="$SHIM" SHIM_SIGNAL="$(kill -l STOP)" SHIM_NAME=dog hpcstage "$@"
    wait_until 20 is_stopped "$PID"
}

# signal_at SIGNAL STEP ARGUMENT...: runs hpcstage, which gets the signal at that step (see shim.c)
# if it takes so many. Sets $status.
signal_at() {
    status=0
    { LD_PRELOAD=$SHIM SHIM_SIGNAL=$1 SHIM_STEP=$2 hpcstage -q -j 1 "${@:3}" || status=$?; } \
        >/dev/null 2>&1
}

# race COUNT ARGUMENT...: runs so many at once, all of which must succeed with one path. Sets
# $extractions to how many did the work, and $path.
race() {
    local i pid pids=()
    for ((i = 0; i < $1; i++)); do
        hpcstage -q --json "${@:2}" >"race.$i" 3>&- &
        pids+=($!)
    done
    for pid in "${pids[@]}"; do
        ends_with 0 "$pid" || return
    done
    extractions=$(cat race.* | grep -c '"reused": false' || true)
    path=$(sed 's/.*"path": "\([^"]*\)".*/\1/' race.* | sort -u)
    rm race.*
    [ -e "$path" ]
}

# in_past_session ARGUMENT...: runs hpcstage in a session that ends with it.
in_past_session() {
    setsid --wait hpcstage "$@"
}

# holds DIR NAME...: exactly these entries, hidden ones included.
holds() {
    diff <(LC_ALL=C ls -A "$1") <(if [ $# -gt 1 ]; then printf '%s\n' "${@:2}"; fi)
}

no_leftovers() {
    diff /dev/null <(find "$1" -name '.hpctmp*')
}
