# Loaded by every end-to-end suite: `load ../support/common`, then call common_setup from setup.
# tests/run sets HPC_BUILD and HPC_SOURCE, and puts the built programs on the PATH.

bats_require_minimum_version 1.5.0

# Gives the test an empty current folder, and a home of its own so that the user's is never read.
common_setup() {
    export HOME=$BATS_TEST_TMPDIR/home
    export XDG_STATE_HOME=$HOME/.local/state XDG_CONFIG_HOME=$HOME/.config
    export GIT_CONFIG_NOSYSTEM=1 GIT_AUTHOR_NAME=test GIT_AUTHOR_EMAIL=test@example.org
    export GIT_COMMITTER_NAME=test GIT_COMMITTER_EMAIL=test@example.org
    unset SSH_AUTH_SOCK HPCSTAGE_SCRATCH "${!SLURM_@}"
    umask 022
    mkdir -p "$HOME" "$BATS_TEST_TMPDIR/work"
    cd "$BATS_TEST_TMPDIR/work" || return
}

# contains TEXT PART
contains() {
    [[ $1 == *"$2"* ]] || {
        printf 'expected: %s\nin: %s\n' "$2" "$1" >&2
        return 1
    }
}

# lacks TEXT PART
lacks() {
    [[ $1 != *"$2"* ]] || {
        printf 'did not expect: %s\nin: %s\n' "$2" "$1" >&2
        return 1
    }
}

# need COMMAND...: skips the test where one is missing.
need() {
    local name
    for name; do
        command -v "$name" >/dev/null || skip "$name is not installed"
    done
}

need_root() {
    [ "$(id -u)" = 0 ] || skip "needs root, to $1"
}

# unprivileged CMD...: runs CMD subject to file permissions, even when the tests run as root.
unprivileged() {
    if [ "$(id -u)" = 0 ]; then
        setpriv --inh-caps=-all --bounding-set=-all "$@"
    else
        "$@"
    fi
}

# wait_until SECONDS CMD...: polls until CMD succeeds.
wait_until() {
    local deadline=$((SECONDS + $1))
    shift
    until "$@"; do
        [ $SECONDS -le $deadline ] || {
            echo "gave up waiting for: $*" >&2
            return 1
        }
        sleep 0.02
    done
}

is_gone() {
    ! kill -0 "$1" 2>/dev/null
}

# reap PID: waits for a background command and sets $status. One that hangs is killed, and fails its
# own test rather than using up the suite's time.
reap() {
    wait_until 60 is_gone "$1" || {
        kill -KILL "$1"
        return 1
    }
    status=0
    wait "$1" || status=$?
}

# ends_with STATUS PID
ends_with() {
    local status
    reap "$2" || return
    [ "$status" = "$1" ] || {
        echo "expected exit status $1, got $status" >&2
        return 1
    }
}

sees_writers() {
    [ "$(uname)" = Linux ] && ! grep -qs -e -DHPC_PORTABLE "$HPC_BUILD/Makefile"
}

need_sight_of_writers() {
    sees_writers || skip "only Linux tells whether a file is open for writing"
}
