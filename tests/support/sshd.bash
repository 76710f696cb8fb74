# A throw-away sshd on a free loopback port, for bats suites and plain bash alike. It runs as
# whoever starts it, with keys, settings and a remote home of its own: ~/.ssh is never read.
#
#     sshd_start "$folder"
#     ssh -F "$SSHD_CONFIG" sunbird pwd      # prints $SSHD_HOME
#     sshd_stop
#
# The other functions act on the server whose folder is $SSHD_DIR: the one started last.

# Prints the first of its arguments that is a program.
sshd_first_program() {
    local name
    for name; do
        command -v "$name" && return
    done
    return 1
}

sshd_program() {
    sshd_first_program sshd /usr/sbin/sshd /usr/local/sbin/sshd
}

# Whether a server can be started here.
sshd_available() {
    sshd_program >/dev/null && command -v ssh >/dev/null && command -v ssh-keygen >/dev/null
}

# sshd_start DIR [SETTING...]: each SETTING is a line of sshd_config, and overrides ours.
# Exports SSHD_DIR, SSHD_CONFIG (for -F), SSHD_HOME, SSHD_PORT and SSHD_LOG.
sshd_start() {
    mkdir -p "$1/home" "$1/empty" || return
    SSHD_DIR=$(cd "$1" && pwd -P) || return
    shift
    export SSHD_DIR SSHD_PORT
    export SSHD_CONFIG=$SSHD_DIR/ssh_config SSHD_HOME=$SSHD_DIR/home SSHD_LOG=$SSHD_DIR/log

    local key
    for key in host_key user_key; do
        [ -f "$SSHD_DIR/$key" ] || ssh-keygen -q -t ed25519 -N '' -f "$SSHD_DIR/$key" || return
    done
    cp "$SSHD_DIR/user_key.pub" "$SSHD_DIR/authorized_keys"
    # Root's sshd insists on this empty folder, which the system's service would have made.
    [[ $EUID != 0 || -d /run/sshd ]] || mkdir -p /run/sshd

    sshd_use_shell "$(sshd_first_program bash sh)"
    sshd_write_server_config "$@"
    sshd_listen || return
    sshd_write_client_config
}

# sshd_start_sftp_only DIR [SETTING...]: a transfer node, which runs no commands.
sshd_start_sftp_only() {
    local home
    mkdir -p "$1/home" && home=$(cd "$1/home" && pwd -P) || return
    # sshd takes no quotes here, and would quietly serve the real home instead.
    if [[ $home == *[[:space:]%]* ]]; then
        echo "an SFTP-only sshd needs a folder without spaces or %: $home" >&2
        return 1
    fi
    sshd_start "$1" "ForceCommand internal-sftp -d $home" "${@:2}"
}

# sshd_use_shell PATH: the account's login shell from now on. sshd takes the home and the shell
# from the password file, so every session goes through this script, which swaps them for ours.
sshd_use_shell() {
    cat >"$SSHD_DIR/session" <<END
export HOME='$SSHD_HOME' SHELL='$1'
unset SHLVL
cd || exit
[ -n "\$SSH_ORIGINAL_COMMAND" ] || exec "\$SHELL" -l
exec "\$SHELL" -c "\$SSH_ORIGINAL_COMMAND"
END
}

sshd_write_server_config() {
    local sftp_server
    sftp_server=$(sshd_first_program /usr/lib/openssh/sftp-server \
        /usr/libexec/{openssh/,ssh/,}sftp-server /usr/lib/ssh/sftp-server \
        "$(dirname "$(sshd_program)")/../libexec/sftp-server") || sftp_server=false
    {
        printf '%s\n' "$@"
        cat <<END
HostKey "$SSHD_DIR/host_key"
AuthorizedKeysFile "$SSHD_DIR/authorized_keys"
PidFile none
StrictModes no
PasswordAuthentication no
ChallengeResponseAuthentication no
PermitUserRC no
PrintLastLog no
MaxStartups 100
SetEnv "HOME=$SSHD_DIR/empty"
ForceCommand exec /bin/sh '$SSHD_DIR/session'
Subsystem sftp $sftp_server
END
    } >"$SSHD_DIR/sshd_config"
}

# Tries ports below the range that the kernel hands to clients, until sshd gets one.
sshd_listen() {
    local pid
    for _ in {1..20}; do
        SSHD_PORT=$((10000 + RANDOM % 20000))
        : >"$SSHD_LOG"
        # bats waits for whoever holds descriptor 3.
        "$(sshd_program)" -D -f "$SSHD_DIR/sshd_config" -E "$SSHD_LOG" \
            -o "ListenAddress 127.0.0.1:$SSHD_PORT" </dev/null &>"$SSHD_DIR/errors" 3>&- &
        pid=$!
        disown "$pid"
        echo "$pid" >"$SSHD_DIR/pid"
        while kill -0 "$pid" 2>/dev/null; do
            [[ $(<"$SSHD_LOG") != *'Server listening'* ]] || return 0
            sleep 0.01
        done
        grep -q 'Address already in use' "$SSHD_LOG" || break
    done
    rm -f "$SSHD_DIR/pid"
    echo "sshd did not start: $(cat "$SSHD_DIR/errors" "$SSHD_LOG")" >&2
    return 1
}

# Also undoes sshd_client_setting.
sshd_write_client_config() {
    echo "[127.0.0.1]:$SSHD_PORT $(cat "$SSHD_DIR/host_key.pub")" >"$SSHD_DIR/known_hosts"
    cat >"$SSHD_CONFIG" <<END
Host sunbird
    HostName 127.0.0.1
    Port $SSHD_PORT
    User $(id -un)
Host *
    IdentityFile "$SSHD_DIR/user_key"
    IdentitiesOnly yes
    IdentityAgent none
    UserKnownHostsFile "$SSHD_DIR/known_hosts"
    GlobalKnownHostsFile /dev/null
    StrictHostKeyChecking yes
    UpdateHostKeys no
END
}

# sshd_client_setting SETTING...: lines of ssh_config for `sunbird`, which override earlier ones.
sshd_client_setting() {
    local rest
    rest=$(cat "$SSHD_CONFIG")
    printf '%s\n' 'Host sunbird' "$@" "$rest" >"$SSHD_CONFIG"
}

# How many logins have succeeded.
sshd_logins() {
    grep -c '^Accepted ' "$SSHD_LOG" || true
}

sshd_is_running() {
    local state
    state=$(ps -o stat= -p "$1") && [[ $state != *Z* ]]
}

# The ids of the processes below one, parents first.
sshd_descendants() {
    ps -A -o pid= -o ppid= | awk -v top="$1" '
        { children[$2] = children[$2] " " $1 }
        END {
            for (queue[last = 0] = top; at <= last; at++) {
                count = split(children[queue[at + 0]], found)
                for (i = 1; i <= count; i++) print (queue[++last] = found[i])
            }
        }'
}

# sshd_signal_sessions SIGNAL: to every connection and what runs in it, but not to the listener.
# KILL cuts the links; STOP makes them go silent, as when a laptop loses its network.
sshd_signal_sessions() {
    local pid
    for pid in $(sshd_descendants "$(<"$SSHD_DIR/pid")"); do
        kill "-$1" "$pid" 2>/dev/null || true
    done
}

# sshd_stop [DIR]: ends the server and its sessions. An ssh master ends with its connection.
sshd_stop() {
    local SSHD_DIR=${1:-${SSHD_DIR:-}} pid
    [ -f "$SSHD_DIR/pid" ] || return 0
    pid=$(cat "$SSHD_DIR/pid")
    # Stopped first, so that it accepts nobody while its sessions are being ended.
    kill -STOP "$pid" 2>/dev/null || true
    sshd_signal_sessions KILL
    kill -KILL "$pid" 2>/dev/null || true
    rm -f "$SSHD_DIR/pid"
}
