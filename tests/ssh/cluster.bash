# What the SSH suites share. Each test gets its own sshd, and its own place for ssh masters.

# Prepares everything but the server. Prompts are counted, and at first not answered.
laptop_setup() {
    common_setup
    sshd_available || skip "sshd is not installed"
    XDG_RUNTIME_DIR=$(mktemp -d /tmp/hpcssh.XXXXXX) # short, as a socket's path must be
    export XDG_RUNTIME_DIR PROMPTS=$BATS_TEST_TMPDIR/prompts ASKPASS_ANSWER=false
    export SSH_ASKPASS=$BATS_TEST_TMPDIR/askpass SSH_ASKPASS_REQUIRE=force
    : >"$PROMPTS"
    cat >"$SSH_ASKPASS" <<'END'
#!/bin/sh
echo asked >>"$PROMPTS"
eval "$ASKPASS_ANSWER"
END
    chmod +x "$SSH_ASKPASS"
    started=()
}

# cluster_start [SETTING...]. The quantum-safe key exchange would double the time of each login.
cluster_start() {
    sshd_start "$BATS_TEST_TMPDIR/sshd" 'KexAlgorithms curve25519-sha256' "$@"
}

# Ends the processes listed in `started`, and every server.
laptop_teardown() {
    local pid file
    for pid in ${started[@]+"${started[@]}"}; do
        kill -KILL "$pid" 2>/dev/null || true
    done
    for file in "$BATS_TEST_TMPDIR"/*/sshd_config; do
        sshd_stop "${file%/*}"
    done
    [[ ${XDG_RUNTIME_DIR:-} != /tmp/hpcssh.* ]] || rm -rf "$XDG_RUNTIME_DIR"
}

# answer_prompts_with SHELL_COMMAND
answer_prompts_with() {
    ASKPASS_ANSWER=$1
}

prompts() {
    wc -l <"$PROMPTS" | tr -d ' '
}

# Enters a small project called "project".
make_project() {
    mkdir -p project/src && cd project || return
    : >.hpcsync
    echo 'print("train")' >train.py
    echo 'width = 8' >src/model.py
}

# hs COMMAND ARGUMENT...: hpcsync with the test server's settings.
hs() {
    timeout 60 hpcsync "$1" -F "$SSHD_CONFIG" "${@:2}"
}

arrived() {
    diff -r -x .hpctrash . "$SSHD_HOME/project"
}

# Pushes twice with an edit between. $output holds all that both runs said.
push_twice() {
    output=$(hs push -v sunbird:project "$@" 2>&1) && arrived &&
        echo '# edited' >>train.py &&
        output+=$(hs push -v sunbird:project "$@" 2>&1) && arrived
}

# Starts an ssh-agent that holds these key files.
start_ssh_agent() {
    export SSH_AUTH_SOCK=$XDG_RUNTIME_DIR/agent
    ssh-agent -D -a "$SSH_AUTH_SOCK" >/dev/null 3>&- &
    started+=($!)
    disown
    wait_until 5 test -S "$SSH_AUTH_SOCK"
    ssh-add -q "$@"
    sshd_client_setting 'IdentityAgent SSH_AUTH_SOCK'
}

# start_users_master [SETTING]: as an open `ssh sunbird` would be.
start_users_master() {
    sshd_client_setting "ControlPath $XDG_RUNTIME_DIR/%C"
    ssh -F "$SSHD_CONFIG" -MNf -o "${1:-ServerAliveInterval 0}" sunbird 3>&-
}

# Starts a cluster that is reached through the server that was started last.
start_behind_gate() {
    local gate=$SSHD_DIR port=$SSHD_PORT
    sshd_start "$BATS_TEST_TMPDIR/inner" 'KexAlgorithms curve25519-sha256'
    sshd_client_setting 'ProxyJump gate' 'Host gate' 'HostName 127.0.0.1' "Port $port" \
        "IdentityFile $gate/user_key" "UserKnownHostsFile $gate/known_hosts"
}

# Makes a silent link count as dead after two seconds.
be_impatient() {
    sshd_client_setting 'ServerAliveInterval 1' 'ServerAliveCountMax 1'
}

# Files another key for the server in known_hosts.
change_host_key() {
    echo "[127.0.0.1]:$SSHD_PORT $(cat "$SSHD_DIR/user_key.pub")" >"$SSHD_DIR/known_hosts"
}

# remote_program NAME SCRIPT: puts a shell script first on the remote PATH, by way of ~/.bashrc.
remote_program() {
    mkdir -p "$SSHD_HOME/bin"
    printf '#!/bin/sh\n%s\n' "$2" >"$SSHD_HOME/bin/$1"
    chmod +x "$SSHD_HOME/bin/$1"
    echo "PATH=$SSHD_HOME/bin:\$PATH" | tee -a "$SSHD_HOME/.bashrc" >>"$SSHD_HOME/.profile"
}

has_ended() {
    ! sshd_is_running "$1"
}
