#!/usr/bin/env bats
# Every way into a cluster that needs no root, and the ways in which a login fails.

load ../support/common
load ../support/sshd
load cluster

setup() {
    laptop_setup
    make_project
}

teardown() {
    laptop_teardown
}

@test "a key" {
    cluster_start
    push_twice
    contains "$output" 'through libssh'
    [ "$(grep -o uploading <<<"$output" | wc -l)" = 1 ]
    [ "$(prompts)" = 0 ]
}

@test "a key that only the ssh-agent can use" {
    cluster_start
    start_ssh_agent "$SSHD_DIR/user_key"
    ssh-keygen -qp -N secret -f "$SSHD_DIR/user_key"
    push_twice
    contains "$output" 'through libssh'
    [ "$(prompts)" = 0 ]
}

@test "a key with a passphrase: one prompt serves pushes, a pull and a command" {
    cluster_start
    ssh-keygen -qp -N secret -f "$SSHD_DIR/user_key"
    answer_prompts_with 'echo secret'
    push_twice
    hs run sunbird:project -- touch result
    hs pull sunbird:project
    [ -f result ]
    [ "$(prompts) $(sshd_logins)" = '1 1' ]
}

@test "two runs that start together share one prompt" {
    cluster_start
    ssh-keygen -qp -N secret -f "$SSHD_DIR/user_key"
    answer_prompts_with 'sleep 0.3; echo secret'
    hs push sunbird:other 3>&- &
    hs push sunbird:project
    ends_with 0 $!
    [ "$(prompts) $(sshd_logins)" = '1 1' ]
}

@test "persist = 0 leaves no master behind" {
    cluster_start
    echo 'persist = 0' >.hpcsync
    hs run sunbird:project --transport openssh -- true
    [ "$(sshd_logins)" = 1 ]
    wait_until 5 grep -qE 'Disconnected from user|Close session' "$SSHD_LOG"
    [ -z "$(ls "$XDG_RUNTIME_DIR/hpcsync")" ]
}

@test "an unknown host is asked about once, and then known to libssh" {
    cluster_start
    : >"$SSHD_DIR/known_hosts"
    sshd_client_setting 'StrictHostKeyChecking ask'
    answer_prompts_with 'echo no'
    run -1 hs push sunbird:project
    contains "$output" 'Host key verification failed'
    answer_prompts_with 'echo yes'
    push_twice
    contains "$output" 'its host key is not known'
    contains "$output" 'through libssh'
    [ "$(prompts)" = 2 ]
}

@test "ProxyJump" {
    cluster_start
    start_behind_gate
    push_twice
    contains "$output" 'system ssh: ProxyJump'
    lacks "$output" debug
    [ "$(sshd_logins) $(SSHD_LOG=$BATS_TEST_TMPDIR/sshd/log sshd_logins)" = '1 1' ]
}

@test "the user's live ControlMaster is used, and left alive" {
    cluster_start
    start_users_master
    : >"$SSHD_DIR/authorized_keys"
    push_twice
    ssh -F "$SSHD_CONFIG" -O check sunbird
}

@test "the user's ControlPath gets the master that a push starts, even over a stale socket" {
    cluster_start
    start_users_master
    local master
    master=$(ssh -F "$SSHD_CONFIG" -O check sunbird 2>&1 | tr -dc 0-9)
    kill -KILL "$master"
    wait_until 5 has_ended "$master"
    sshd_client_setting 'ControlMaster auto' 'ControlPersist 1m'
    push_twice
    ssh -F "$SSHD_CONFIG" sunbird true
    [ "$(sshd_logins)" = 2 ]
}

@test "settings for an interactive login do not get in the way" {
    cluster_start
    sshd_client_setting 'RequestTTY force' 'RemoteCommand tmux' 'ExitOnForwardFailure yes' \
        "LocalForward 127.0.0.1:$SSHD_PORT 127.0.0.1:1" 'PermitLocalCommand yes' \
        'LocalCommand echo hello'
    push_twice --transport openssh
}

@test "MaxSessions 1: bulk data, SFTP and a command share one login" {
    cluster_start 'MaxSessions 1'
    head -c 40000000 /dev/urandom >weights
    push_twice --transport openssh --connections 4
    rm weights
    run -0 hs run sunbird:project --transport openssh --no-agent -- cat src/model.py
    contains "$output" 'width = 8'
    [ "$(sshd_logins)" = 1 ]
}

@test "MaxSessions 1 with the slot taken is an error, not a second login" {
    cluster_start 'MaxSessions 1'
    start_users_master
    ssh -F "$SSHD_CONFIG" sunbird 'touch busy; exec sleep 60' </dev/null &>/dev/null 3>&- &
    started+=($!)
    wait_until 5 test -e "$SSHD_HOME/busy"
    run -1 hs push sunbird:project
    contains "$output" 'allows no further session'
    [ "$(sshd_logins)" = 1 ]
}

# filter_input COMMANDS: from now on, each session gets its input through these.
filter_input() {
    [ -f "$SSHD_DIR/unfiltered" ] || cp "$SSHD_DIR/session" "$SSHD_DIR/unfiltered"
    echo "{ $1; } | sh '$SSHD_DIR/unfiltered'" >"$SSHD_DIR/session"
}

spreads() {
    rm -rf ../sessions "$SSHD_HOME/project/weights" && mkdir ../sessions
    hs push sunbird:project --connections 3 "$@"
    arrived
    [ "$(find ../sessions -type f -size +1000k | wc -l)" = 3 ]
}

@test "one large file is spread over connections, or over the channels of one login" {
    need stdbuf
    cluster_start
    hs push sunbird:project
    # Keeps what each session is sent, and holds it up until three have been told to start an agent.
    local sessions=$PWD/../sessions
    filter_input "{ stdbuf -o0 head -c 100000
        until [ \$(find '$sessions' -type f -size +10c | wc -l) = 3 ]; do sleep 0.05; done
        sleep 0.1; cat; } | tee '$sessions'/\$\$"
    head -c 48000000 /dev/urandom >weights
    spreads
    [ "$(sshd_logins)" = 4 ]
    spreads --transport openssh
    [ "$(sshd_logins)" = 5 ]
}

@test "SFTP only, by both ways" {
    sshd_start_sftp_only "$BATS_TEST_TMPDIR/sshd" 'KexAlgorithms curve25519-sha256'
    ln -s train.py link
    head -c 9000000 /dev/urandom >weights
    touch -t 202001020304 weights # a pull would wait to see whether it still grows
    push_twice
    contains "$output" 'sftp connections only'
    [ "$(readlink "$SSHD_HOME/project/link")" = train.py ]

    local logins
    logins=$(sshd_logins)
    mkdir ../copy && cd ../copy
    hs pull sunbird:project --transport openssh
    [ ! -e .hpcsync ] # the far side does not choose our remotes
    : >.hpcsync
    arrived
    [ "$(sshd_logins)" = $((logins + 1)) ]
    run -125 hs run sunbird:project --transport openssh -- true
    contains "$output" 'cannot run commands on sunbird'
}

@test "an SFTP server that is forced on every command" {
    cluster_start
    echo "cd '$SSHD_HOME' && exec $(sed -n 's/^Subsystem sftp //p' "$SSHD_DIR/sshd_config")" \
        >"$SSHD_DIR/session"
    push_twice
    contains "$output" SFTP
}

@test "tcsh" {
    need tcsh
    cluster_start
    sshd_use_shell "$(command -v tcsh)"
    printf '%s\n' 'echo Welcome' 'set noclobber' >"$SSHD_HOME/.cshrc"
    push_twice
    lacks "$output" SFTP
}

@test "a .bashrc that prints, with the agent and with SFTP" {
    cluster_start
    printf '%s\n' 'printf "Quota: 93%% @@ \0\0\0 used"' 'seq 3000 >&2' >"$SSHD_HOME/.bashrc"
    push_twice
    lacks "$output" SFTP
    push_twice --transport openssh
    push_twice --no-agent
}

@test "a machine that we have no agent for" {
    cluster_start
    remote_program uname 'echo Linux s390x'
    push_twice
    contains "$output" 'no build for Linux s390x'
}

@test "a refused login names the host and is not tried in a loop" {
    cluster_start
    : >"$SSHD_DIR/authorized_keys"
    run -1 hs push sunbird:project --transport openssh
    contains "$output" 'cannot log in to sunbird'
    contains "$output" 'Permission denied'
    wait_until 5 grep -q 'closed by authenticating user' "$SSHD_LOG"
    [ "$(grep -c 'authenticating user' "$SSHD_LOG")" = 1 ]

    run -1 hs push sunbird:project
    contains "$output" 'Permission denied'
    [ "$(grep -c 'authenticating user' "$SSHD_LOG")" -le 3 ]
    [ ! -e "$SSHD_HOME/project" ]
}

@test "a changed host key is refused by every way, whatever the settings say" {
    cluster_start
    change_host_key
    sshd_client_setting 'StrictHostKeyChecking no'
    local way
    for way in auto libssh openssh; do
        run -1 hs push sunbird:project --transport $way
        contains "$output" 'sunbird: its host key has changed'
    done
    [ "$(sshd_logins)" = 0 ]
}

@test "a host that does not answer" {
    cluster_start
    sshd_client_setting 'Port 1'
    local way
    for way in auto openssh; do
        run -1 hs push sunbird:project --transport $way
        contains "$output" sunbird
        contains "$output" 'port 1: Connection refused'
    done
}

@test "a broken ssh_config is reported with its line" {
    cluster_start
    sshd_client_setting 'HostNmae 127.0.0.1'
    run -1 hs push sunbird:project
    contains "$output" 'line 2: Bad configuration option: hostnmae'
}

# Its size would not tell, because pieces are written in any order.
partial_holds_kib() {
    local used
    used=$(du -k "$SSHD_HOME/project"/.hpctmp.part.* 2>/dev/null) && [ "${used%%[!0-9]*}" -ge "$1" ]
}

# survives_dead_link FLAG...: the link goes silent after 16 MB of a large file. Of 13 MB that have
# been written there by then, SFTP may have yet to confirm eight.
survives_dead_link() {
    need stdbuf
    head -c 20000000 /dev/urandom >weights
    filter_input 'stdbuf -o0 head -c 16000000; sleep 60'
    hs push sunbird:project --connections 1 "$@" >../said 2>&1 3>&- &
    local pid=$!
    wait_until 20 partial_holds_kib 13000
    sshd_signal_sessions STOP
    ends_with 1 "$pid"
    contains "$(cat ../said)" 'lost the connection to sunbird'
    [ ! -e "$SSHD_HOME/project/weights" ]

    sshd_signal_sessions KILL
    filter_input cat
    hs push sunbird:project --json "$@" >../totals
    arrived
    [[ $(<../totals) =~ \"sent_bytes\":\ *([0-9]+) ]]
    [ "${BASH_REMATCH[1]}" -lt 16000000 ]
}

@test "a dead link ends the push, and the next one resumes" {
    cluster_start
    be_impatient
    survives_dead_link
}

@test "the same over SFTP and the system ssh" {
    cluster_start
    be_impatient
    survives_dead_link --no-agent --transport openssh
}
