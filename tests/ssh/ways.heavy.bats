#!/usr/bin/env bats
# The ways in that need root. Each server has a mount namespace of its own, so that the machine's
# passwords, PAM settings and mounts stay as they are.

load ../support/common
load ../support/sshd
load cluster

OTP_SECRET=6870637379e6e632074657374206b65790a1b2c3

setup() {
    laptop_setup
    need_root "give sshd its own mounts"
    unshare --mount true || skip "needs mount namespaces"
    make_project
}

teardown() {
    laptop_teardown
}

# with_mounts COMMANDS: the next server runs these first, in its namespace.
with_mounts() {
    mkdir "$BATS_TEST_TMPDIR/bin"
    cat >"$BATS_TEST_TMPDIR/bin/sshd" <<END
#!/bin/sh
exec unshare --mount sh -ec '$1; exec "\$@"' - $(sshd_program) "\$@"
END
    chmod +x "$BATS_TEST_TMPDIR/bin/sshd"
    PATH=$BATS_TEST_TMPDIR/bin:$PATH cluster_start "${@:2}"
}

start_with_password() {
    need openssl
    local password
    password=$(openssl rand -hex 16)
    echo "root:$(openssl passwd -6 "$password"):19000:0:99999:7:::" >../shadow
    with_mounts "mount --bind $PWD/../shadow /etc/shadow" 'PermitRootLogin yes' \
        'PasswordAuthentication yes' 'PubkeyAuthentication no'
    answer_prompts_with "echo $password"
}

# Each code is good once, and the nth prompt is answered with the nth code.
start_with_one_time_code() {
    need oathtool
    [ -n "$(find /usr/lib* -name pam_oath.so -print -quit)" ] || skip "libpam-oath is not installed"
    mkdir ../pam.d
    (umask 077 && echo "HOTP root - $OTP_SECRET" >../codes)
    printf '%s\n' "auth required pam_oath.so usersfile=$PWD/../codes window=5" \
        'account required pam_permit.so' 'session required pam_permit.so' >../pam.d/sshd
    with_mounts "mount --bind $PWD/../pam.d /etc/pam.d" 'UsePAM yes' 'PermitRootLogin yes' \
        'KbdInteractiveAuthentication yes' 'AuthenticationMethods publickey,keyboard-interactive' "$@"
    answer_prompts_with "oathtool -c \$(wc -l <$PROMPTS) $OTP_SECRET"
}

@test "a password: one prompt" {
    start_with_password
    push_twice
    [ "$(prompts) $(sshd_logins)" = '1 1' ]
}

@test "a wrong password is asked for once" {
    start_with_password
    answer_prompts_with 'echo wrong'
    run -1 hs push sunbird:project
    contains "$output" 'Permission denied'
    [ "$(prompts)" = 1 ]
}

@test "a key and a one-time code: one prompt, upload, bulk data and a command included" {
    echo 'Open your authenticator' >../banner
    start_with_one_time_code 'MaxSessions 2' "Banner $PWD/../banner"
    head -c 60000000 /dev/urandom >weights
    push_twice --connections 6
    contains "$output" 'it asks for a second factor'
    contains "$output" 'Open your authenticator'
    contains "$output" 'uploading hpcsync-agent'
    contains "$output" 'it needed that before'
    hs run sunbird:project -- test -f weights
    [ "$(prompts) $(sshd_logins)" = '1 1' ]
}

@test "a wrong code is asked for once" {
    start_with_one_time_code
    answer_prompts_with 'echo 000000'
    run -1 hs push sunbird:project
    contains "$output" 'cannot log in to sunbird'
    [ "$(prompts)" = 1 ]
}

@test "a one-time code at the jump host" {
    start_with_one_time_code
    start_behind_gate
    push_twice
    [ "$(prompts)" = 1 ]
}

@test "a noexec home: SFTP on the same login, and nothing is uploaded in vain" {
    local home=$BATS_TEST_TMPDIR/sshd/home
    with_mounts "mount --bind $home $home; mount -o remount,bind,noexec $home" 'MaxSessions 1'
    push_twice --transport openssh
    contains "$output" noexec
    lacks "$output" uploading
    [ -z "$(ls -A "$home/.cache/hpcsync")" ]
    hs run sunbird:project --transport openssh -- test -f train.py
    [ "$(sshd_logins)" = 1 ]
}

@test "a full home: no agent is kept, and SFTP names the file that does not fit" {
    with_mounts "mount -t tmpfs -o size=256k tmpfs $BATS_TEST_TMPDIR/sshd/home"
    head -c 500000 /dev/urandom >weights
    run -1 hs push sunbird:project
    contains "$output" 'No space left on device'
    contains "$output" 'cannot write weights'
    contains "$output" quota
    run -0 ssh -F "$SSHD_CONFIG" sunbird find . -type f -name '.hpctmp.*' -o -name weights
    [ -z "$output" ]
}

@test "a ControlPath that another user has taken is passed over" {
    cluster_start
    start_users_master
    chown 12345 "$XDG_RUNTIME_DIR"/????????????????????*
    sshd_client_setting 'ControlMaster auto'
    push_twice
    contains "$output" "is somebody else's"
    [ "$(sshd_logins)" = 2 ]
}

@test "so are a folder for our sockets and one for the agent that another user made first" {
    cluster_start
    install -d -m 700 -o 12345 "$XDG_RUNTIME_DIR/hpcsync" "$SSHD_HOME/.cache/hpcsync"
    push_twice --transport openssh
    contains "$output" 'is not a private folder of yours'
    contains "$output" ".cache/hpcsync is somebody else's"
    [ -z "$(find "$XDG_RUNTIME_DIR/hpcsync" "$SSHD_HOME/.cache/hpcsync" -mindepth 1)" ]
}

@test "further connections keep to the address of the first, though the name moves on" {
    cluster_start
    echo '127.0.0.1 login' >../hosts
    echo "echo '127.0.0.2 login' >'$PWD/../hosts'" >"$SSHD_HOME/.bashrc"
    sshd_client_setting 'HostName login' "HostKeyAlias [127.0.0.1]:$SSHD_PORT"
    # shellcheck disable=SC2016
    HPCSYNC_AGENT=$HPC_BUILD/hpcsync-agent run unshare --mount sh -c 'mount --bind ../hosts /etc/hosts &&
        exec "$@" </dev/null' - "$HPC_BUILD/tests/ssh/relay" "$SSHD_CONFIG" sunbird libssh 3
    contains "$output" 'streams: 3'
}

@test "a mistyped host, where no resolver can be reached" {
    cluster_start
    local way
    for way in auto openssh; do
        run -1 unshare --net hpcsync push -F "$SSHD_CONFIG" --transport $way sunbrid:project
        contains "$output" 'resolve'
        contains "$output" sunbrid
    done
}
