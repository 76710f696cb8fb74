# What the hpcsync suites share. Each test starts in an empty project. One sshd serves a whole file.
load ../support/common
load ../support/sshd

setup_file() {
    ! sshd_available || sshd_start "$BATS_FILE_TMPDIR/sshd"
}

teardown_file() {
    sshd_stop
}

setup() {
    common_setup
    use_route local
}

# use_route local|agent|sftp: sets FAR to a folder that does not exist yet, and REMOTE to the
# words that reach it so.
use_route() {
    FAR=$(cd "$BATS_TEST_TMPDIR" && pwd -P)/far-$1
    REMOTE=("$FAR")
    [ "$1" != local ] || return 0
    sshd_available || skip "needs sshd"
    REMOTE=(-F "$SSHD_CONFIG" "sunbird:$FAR")
    [ "$1" != sftp ] || REMOTE+=(--no-agent)
}

# on_every_route FUNCTION: runs it three times, each in a project of its own.
on_every_route() {
    local route
    for route in local agent sftp; do
        echo "route: $route"
        use_route $route
        mkdir "$BATS_TEST_TMPDIR/project-$route"
        cd "$BATS_TEST_TMPDIR/project-$route" || return
        "$1"
    done
}

push() {
    hpcsync push "${REMOTE[@]}" "$@"
}

pull() {
    hpcsync pull "${REMOTE[@]}" "$@"
}

# offline COMMAND ARGUMENT...: for what must be refused before any login. It could reach no host.
offline() {
    echo 'ProxyCommand false' >"$BATS_TEST_TMPDIR/offline"
    hpcsync "$1" -F "$BATS_TEST_TMPDIR/offline" "${@:2}"
}

# put FILE...: each holds its own name, and has been at rest for long.
put() {
    local file
    for file; do
        mkdir -p "$(dirname -- "$file")"
        echo "$file" >"$file"
    done
    touch -t 202001020304 -- "$@"
}

# holds FILE TEXT
holds() {
    [ "$(cat -- "$1")" = "$2" ] || {
        echo "$1 holds '$(cat -- "$1")', not '$2'" >&2
        return 1
    }
}

# files_in FOLDER: on one line, without the trash.
files_in() {
    (cd "$1" && find . -name .hpctrash -prune -o ! -type d -print | cut -c3- | LC_ALL=C sort | xargs)
}

# json EXPRESSION: evaluates Python on the document `d` in $output.
json() {
    # shellcheck disable=SC2154 # bats sets it
    python3 -c 'import json, sys; d = json.load(sys.stdin); print(eval(sys.argv[1]))' "$1" <<<"$output"
}
