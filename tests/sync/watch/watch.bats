#!/usr/bin/env bats
# hpcsync watch from end to end. test_changes covers what is noticed, by events and by polling.

load ../../support/common
load ../../support/sshd
load ../../ssh/cluster

setup() {
    laptop_setup
    make_project
    cluster_start
    far=$SSHD_HOME/project
}

teardown() {
    cat ../said
    laptop_teardown
}

start_watch() {
    : >../said
    hpcsync watch -F "$SSHD_CONFIG" sunbird:project "$@" >../said 2>&1 3>&- &
    watch=$!
    started+=("$watch")
    wait_until 20 grep -q watching ../said
}

reaches() {
    wait_until 20 cmp -s "$1" "$far/$1"
}

@test "saves, renames and new folders arrive over one connection" {
    start_watch
    arrived
    echo 'in place' >>train.py
    reaches train.py
    echo 'by rename' >src/.model.py.tmp && mv src/.model.py.tmp src/model.py
    reaches src/model.py
    mkdir -p a/b/c && echo deep >a/b/c/file
    reaches a/b/c/file
    mv a z && echo deeper >z/b/c/file
    reaches z/b/c/file
    [ "$(sshd_logins)" = 1 ]
}

@test "a signal between pushes ends the watch in good order" {
    start_watch
    kill "$watch"
    ends_with 0 "$watch"
}

@test "changed ignore rules take effect, and a branch switch leaves no stale module" {
    need git
    git init -q
    mkdir data && echo rows >data/table
    echo data/ >.gitignore
    git add . && git commit -qm start
    start_watch
    [ ! -e "$far/data" ]
    echo '*.log' >.gitignore
    reaches data/table
    echo noise >data/run.log && echo more >>data/table
    reaches data/table
    [ ! -e "$far/data/run.log" ]
    git rm -q src/model.py
    wait_until 20 test ! -e "$far/src/model.py"
}

@test "a conflict is reported and the watch goes on, over SFTP too" {
    start_watch --no-agent
    echo 'edited there' >"$far/train.py"
    echo 'edited here as well' >train.py
    wait_until 20 grep -q 'train.py' ../said
    echo next >src/model.py
    reaches src/model.py
    [ "$(cat "$far/train.py")" = 'edited there' ]
}

@test "a file that failed goes with the next save" {
    need git
    git init -q && git add .
    start_watch
    touch "$far/.hpctrash" # in the way of the trash
    rm train.py
    wait_until 20 grep -q hpctrash ../said
    rm "$far/.hpctrash"
    echo next >>src/model.py
    wait_until 20 test ! -e "$far/train.py"
}

@test "after a dead link it connects again by both ways, and waits while the host is away" {
    local way listener
    for way in libssh openssh; do
        start_watch --transport $way
        sshd_signal_sessions KILL
        echo "$way" >>train.py
        reaches train.py
        kill -KILL "$watch"
    done

    sshd_client_setting 'ConnectTimeout 1'
    start_watch
    listener=$(cat "$SSHD_DIR/pid")
    kill -STOP "$listener"
    sshd_signal_sessions KILL
    echo away >>train.py
    wait_until 20 grep -q 'waiting for it to come back' ../said
    kill -CONT "$listener"
    reaches train.py
}

@test "a login that is refused on the way back ends the watch" {
    start_watch --transport openssh
    : >"$SSHD_DIR/authorized_keys"
    sshd_signal_sessions KILL
    echo late >>train.py
    ends_with 1 "$watch"
    contains "$(cat ../said)" 'Permission denied'
    [ "$(grep -c 'authenticating user' "$SSHD_LOG")" -le 1 ]
}

@test "so does one that the jump host refuses" {
    local keys=$SSHD_DIR/authorized_keys
    start_behind_gate
    start_watch
    : >"$keys"
    sshd_signal_sessions KILL
    echo late >>train.py
    ends_with 1 "$watch"
    contains "$(cat ../said)" 'Permission denied'
}
