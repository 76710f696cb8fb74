#!/usr/bin/env bats
# The transports and the agent's upload on their own, through tests/ssh/relay. A script that echoes
# its input stands in for the agent.

load ../support/common
load ../support/sshd
load cluster

# What relay exits with: enum error_code.
USAGE=3 UNSUPPORTED=6 REFUSED=7 REMOTE=9

setup() {
    laptop_setup
    export HPCSYNC_AGENT=$PWD/agent
    # shellcheck disable=SC2016
    printf '#!/bin/sh\n[ "$1" = --version ] || exec cat\necho 1.0\n' >agent
}

teardown() {
    laptop_teardown
}

# relay [KIND [STREAMS]]
relay() {
    timeout 60 "$HPC_BUILD/tests/ssh/relay" "$SSHD_CONFIG" "${HOST:-sunbird}" "${1:-auto}" "${2:-1}"
}

# echoes PART [KIND [STREAMS]]: a line comes back, and PART is among the messages.
echoes() {
    run -0 relay "${@:2}" <<<ping
    [ "${lines[-1]}" = ping ]
    contains "$output" "$1"
}

uploads() {
    find "$SSHD_HOME/.cache/hpcsync" -type f
}

@test "bulk data comes back unchanged by both ways, across key exchanges" {
    cluster_start 'RekeyLimit 2M'
    head -c 12000000 /dev/urandom >data
    relay libssh <data >back
    cmp data back
    relay openssh <data >back
    cmp data back
}

@test "libssh prefers AES-GCM, and keeps to the allowed ciphers" {
    cluster_start 'LogLevel DEBUG1'
    echoes libssh
    grep -q 'client->server cipher: aes128-gcm' "$SSHD_LOG"
    sshd_client_setting 'Ciphers aes256-ctr'
    echoes libssh
    grep -q 'client->server cipher: aes256-ctr' "$SSHD_LOG"
}

@test "extra streams are connections under libssh" {
    cluster_start 'MaxSessions 1'
    echoes 'streams: 4' auto 4
    [ "$(sshd_logins)" = 4 ]
}

@test "a refused channel means fewer channels, never a second login" {
    cluster_start 'MaxSessions 3'
    echoes 'streams: 3' openssh 6
    [ "$(sshd_logins)" = 1 ]
}

@test "libssh finds hashed names, aliases and RSA keys" {
    ssh-keygen -q -t rsa -b 2048 -N '' -f rsa
    cluster_start "HostKey $PWD/rsa"
    cp rsa.pub "$SSHD_DIR/authorized_keys"
    echo "cluster $(cat rsa.pub)" >known
    ssh-keygen -qHf known
    sshd_client_setting 'HostKeyAlias cluster' "UserKnownHostsFile $PWD/none $PWD/known" \
        "IdentityFile $PWD/rsa"
    echoes 'through libssh'
}

@test "what libssh cannot honour goes through the system ssh" {
    cluster_start
    sshd_client_setting 'BindAddress 127.0.0.1'
    echoes 'system ssh: BindAddress'
    run -$REFUSED relay libssh
    contains "$output" 'through libssh: BindAddress'

    local setting
    for setting in 'ProxyCommand false' 'CertificateFile none.pub' 'RevokedHostKeys /dev/null' \
        'SetEnv A=b' 'RekeyLimit 1G' 'PubkeyAuthentication no' 'AddKeysToAgent confirm' \
        'PreferredAuthentications password' 'IdentityFile %d/key'; do
        sshd_write_client_config
        sshd_client_setting "$setting"
        run -$REFUSED relay libssh
        contains "$output" "${setting% *}"
    done

    sshd_write_client_config
    ssh-keygen -qs "$SSHD_DIR/host_key" -I test -n "$(id -un)" "$SSHD_DIR/user_key.pub"
    echo "cert-authority $(cat "$SSHD_DIR/host_key.pub")" >"$SSHD_DIR/authorized_keys"
    echoes 'system ssh: a key has a certificate'
}

@test "a server with no algorithm that libssh has is left to the system ssh" {
    cluster_start 'Ciphers aes128-ctr' 'MACs umac-128-etm@openssh.com'
    echoes 'system ssh: libssh shares no algorithm'
    echoes 'it needed that before'
}

@test "a revoked or negated host key is not accepted" {
    cluster_start
    echo "@revoked * $(cat "$SSHD_DIR/host_key.pub")" >'revoked keys'
    sshd_client_setting "UserKnownHostsFile $SSHD_DIR/known_hosts '$PWD/revoked keys'"
    run -$REFUSED relay
    sshd_write_client_config
    cat 'revoked keys' >>"$SSHD_DIR/known_hosts"
    run -$REFUSED relay
    sshd_client_setting 'HostKeyAlias cluster'
    echo "*,!cluster $(cat "$SSHD_DIR/host_key.pub")" >"$SSHD_DIR/known_hosts"
    run -$REFUSED relay
    [ "$(sshd_logins)" = 0 ]
}

@test "with IdentitiesOnly, other keys of the ssh-agent are not offered" {
    cluster_start
    ssh-keygen -q -t ed25519 -N '' -f other
    cp other.pub "$SSHD_DIR/authorized_keys"
    start_ssh_agent other
    run -$REFUSED relay
    sshd_client_setting 'IdentitiesOnly no'
    echoes 'through libssh'
}

@test "a host that needs the system ssh is remembered until the keys change" {
    cluster_start
    ssh-keygen -q -t ed25519 -N secret -f locked
    cp locked.pub "$SSHD_DIR/authorized_keys"
    sshd_client_setting "IdentityFile $PWD/locked"
    answer_prompts_with 'echo secret'
    echoes 'accepts none of the keys'
    echoes 'it needed that before'
    ssh-keygen -qp -P secret -N '' -f locked
    echoes 'through libssh'
    [ "$(prompts)" = 2 ]
}

@test "so is one that hangs up on too many keys, which ssh offers in another order" {
    cluster_start 'MaxAuthTries 1'
    ssh-keygen -q -t ed25519 -N '' -f other
    cp other.pub "$SSHD_DIR/authorized_keys"
    start_ssh_agent other
    sshd_client_setting 'IdentitiesOnly no' "IdentityFile $PWD/other.pub"
    echoes 'accepts none of the keys'
    echoes 'it needed that before'
}

@test "a socket folder that somebody else could have planted is not used" {
    cluster_start
    mkdir -m 700 elsewhere
    ln -s "$PWD/elsewhere" "$XDG_RUNTIME_DIR/hpcsync"
    echoes 'is not a private folder' openssh
    rm "$XDG_RUNTIME_DIR/hpcsync"
    mkdir -m 777 "$XDG_RUNTIME_DIR/hpcsync"
    touch -d 2001-01-01 elsewhere "$XDG_RUNTIME_DIR/hpcsync"
    echoes 'is not a private folder' openssh
    [ -z "$(find elsewhere "$XDG_RUNTIME_DIR/hpcsync" -newer agent)" ]
}

@test "a host that a shell would read in its own way is refused" {
    cluster_start
    sshd_client_setting 'Match exec "true %h %r"' 'Host *' 'HostName 127.0.0.1' 'Port 1'
    local host
    # shellcheck disable=SC2016
    for host in '-oProxyCommand=>ran' -V me@-V '$(>ran)' '`>ran`@sunbird' 'a;>ran' 'a b' "a'b" \
        'a"b' $'a\nb' 'me@$HOME'; do
        HOST=$host run -$USAGE relay
        contains "$output" "is not a host's name"
    done
    [ ! -e ran ]
    HOST='DOMAIN\me@example.org@sunbird' run -$REMOTE relay
}

@test "the agent is uploaded once, and again when it differs or is damaged" {
    cluster_start
    echoes uploading
    [ "$(sshd_logins)" = 1 ]
    cmp agent "$(uploads)"
    echoes streams
    lacks "$output" uploading

    truncate -s 10 "$(uploads)"
    echoes uploading
    cmp agent "$(uploads)"
    tr -c '' '\0' <agent >"$(uploads)" # as a crash leaves it
    echoes uploading
    cmp agent "$(uploads)"
    touch -d '40 days ago' "$(uploads)"
    echo '# another release' >>agent
    echoes uploading
    cmp agent "$(uploads)"
}

@test "racing uploads all end with a whole agent" {
    cluster_start
    head -c 3000000 /dev/zero | tr '\0' '#' >>agent
    local pids=() pid i
    for i in 1 2 3 4; do
        relay <<<"ping $i" >"out$i" 3>&- &
        pids+=($!)
    done
    for pid in "${pids[@]}"; do wait "$pid"; done
    [ "$(cat out?)" = "$(printf 'ping %s\n' 1 2 3 4)" ]
    cmp agent "$(uploads)"
}

@test "an upload that is cut leaves nothing" {
    cluster_start
    remote_program head "exec $(command -v head) -c 20"
    run -$UNSUPPORTED relay
    [ -z "$(uploads)" ]
}

@test "an agent that cannot run there is reported, and not kept" {
    cluster_start
    printf '#!/bin/sh\necho "FATAL: kernel too old" >&2; exit 1\n' >broken
    HPCSYNC_AGENT=$PWD/broken run -$UNSUPPORTED relay
    contains "$output" 'it does not start: kernel too old'
    [ -z "$(uploads)" ]

    rm -r "$SSHD_HOME/.cache"
    touch "$SSHD_HOME/.cache"
    run -$UNSUPPORTED relay
    contains "$output" 'cannot be written'
}

@test "the build for the far machine is chosen" {
    cluster_start
    remote_program uname 'echo Linux riscv64'
    run -$UNSUPPORTED relay
    contains "$output" 'no build for Linux riscv64'

    # An installed layout. The build's ELF header is all that is looked at before it is sent.
    mkdir -p prefix/tests/ssh prefix/tests/libexec/hpcstage
    cp "$HPC_BUILD/tests/ssh/relay" prefix/tests/ssh
    cp agent prefix/tests/libexec/hpcstage/hpcsync-agent
    printf '\177ELF\2\1\1\0\0\0\0\0\0\0\0\0\2\0\363\0%080d' 0 \
        >prefix/tests/libexec/hpcstage/hpcsync-agent-riscv64
    HPCSYNC_AGENT='' HPC_BUILD=$PWD/prefix run -$UNSUPPORTED relay
    contains "$output" 'uploading hpcsync-agent (100 B)'
}

@test "a start-up file that reads a line, traces, or switches shell does no harm" {
    cluster_start
    echo 'read -r answer; set -x' >"$SSHD_HOME/.bashrc"
    echoes uploading
    echo 'exec sh' >"$SSHD_HOME/.bashrc"
    run -$UNSUPPORTED relay <<<"touch $PWD/ran"
    [ ! -e ran ]
}

@test "one that prints without end is given up" {
    cluster_start
    echo 'yes Welcome' >"$SSHD_HOME/.bashrc"
    run -$UNSUPPORTED relay
    contains "$output" Welcome
}

# hold KIND: leaves a stream idle, with its messages in the file KIND.
hold() {
    local kind=$1
    mkfifo "$1.in"
    relay "$kind" <>"$1.in" >"$1" 2>&1 3>&- &
    held+=($!)
    wait_until 10 grep -qs streams "$1"
}

# link_dies SIGNAL KIND...: sends SIGNAL to the server's end of the streams that are held.
link_dies() {
    local pid kind
    sshd_signal_sessions "$1"
    for pid in "${held[@]}"; do
        ends_with $REMOTE "$pid"
    done
    for kind in "${@:2}"; do
        contains "$(<"$kind")" 'lost the connection to sunbird'
    done
}

@test "a link that is cut is noticed by both ways" {
    cluster_start
    hold libssh
    hold openssh
    link_dies KILL libssh openssh
}

@test "so is a silent one, even under the user's master, which sends no keepalives" {
    cluster_start
    be_impatient
    hold libssh
    hold openssh
    start_users_master
    hold auto
    link_dies STOP libssh openssh auto
    contains "$(<libssh)" 'stopped answering'
    contains "$(<auto)" 'ssh -O exit sunbird'
}

@test "a kept master whose link died meanwhile gives way to one new login" {
    cluster_start
    be_impatient
    start_users_master 'ServerAliveInterval 1'
    sshd_signal_sessions STOP
    echoes streams
    [ "$(sshd_logins)" = 2 ]
}

@test "an idle link that is alive stays up" {
    cluster_start
    be_impatient
    start_users_master
    { sleep 3.3 && echo late; } | relay libssh >direct 3>&- &
    { sleep 3.3 && echo late; } | relay auto >shared
    ends_with 0 $!
    [ "$(cat direct shared)" = $'late\nlate' ]
}
