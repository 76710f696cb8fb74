#!/usr/bin/env bats
# Each shell gets real keystrokes in a real terminal, and the test reads the line that results.

load ../support/common

setup() {
    common_setup
    need tmux
    mkdir -p "$HOME/.ssh/conf.d" results
    printf '%s\n' 'Host sunbird *.wild' 'Include conf.d/*' >"$HOME/.ssh/config"
    echo 'host=izar' >"$HOME/.ssh/conf.d/epfl"
    hpcsync init sunbird:vit --name vision
    touch imagenet.tar.zst imagenet.txt 'two words.zip'
    socket=$(mktemp -u /tmp/hpcstage-tmux.XXXXXX)
}

teardown() {
    [ -z "${socket:-}" ] || tmux -S "$socket" kill-server || true
    rm -f "${socket:-}"
}

last_line_is() {
    [ "$(tmux -S "$socket" capture-pane -p | grep . | tail -n 1)" = "$1" ]
}

# completes TYPED EXPECTED: '|' is typed after the tab, to show where the cursor was.
completes() {
    tmux -S "$socket" send-keys C-u
    tmux -S "$socket" send-keys -l "$1"
    tmux -S "$socket" send-keys Tab '|'
    wait_until 20 last_line_is "ready> $2|" || {
        tmux -S "$socket" capture-pane -p
        return 1
    }
}

try_everything_in() {
    tmux -S "$socket" -f /dev/null new-session -d -x 120 -y 20 "$@"
    wait_until 20 last_line_is "ready>"
    completes 'hpcsync che' 'hpcsync check-ignore '
    completes 'hpcsync push --dry' 'hpcsync push --dry-run '
    completes 'hpcsync push -n vis' 'hpcsync push -n vision '
    completes 'hpcsync pull iz' 'hpcsync pull izar '
    completes 'hpcsync pull vision res' 'hpcsync pull vision results/'
    completes 'hpcsync init sun' 'hpcsync init sunbird:'
    completes 'hpcsync push --transport op' 'hpcsync push --transport openssh '
    completes 'hpcstage verify ima' 'hpcstage verify imagenet.tar.zst '
    completes 'hpcstage list tw' 'hpcstage list two\ words.zip '
    completes 'hpcstage extract x -C re' 'hpcstage extract x -C results/'
    completes 'hpcstage run x -- sha512s' 'hpcstage run x -- sha512sum '
}

@test "bash completes commands, flags, hosts, remotes and archives" {
    printf 'PS1="ready> "; source %q\n' "$HPC_SOURCE/completions/hpcstage.bash" >"$HOME/rc"
    try_everything_in bash --noprofile --rcfile "$HOME/rc"
}

@test "zsh does too" {
    need zsh
    printf 'PS1="ready> "; fpath+=(%q); unsetopt auto_remove_slash; ZLE_SPACE_SUFFIX_CHARS="|"
        autoload compinit; compinit -u -D\n' "$HPC_SOURCE/completions" >"$HOME/.zshrc"
    try_everything_in zsh -d
}

@test "fish does too" {
    need fish
    mkdir -p "$XDG_CONFIG_HOME/fish" "$HOME/.local/share/fish/generated_completions" \
        "$HOME/.cache/fish/generated_completions"
    printf 'set fish_autosuggestion_enabled 0; function fish_prompt; printf "ready> "; end
        source "%s"\n' "$HPC_SOURCE/completions/hpcstage.fish" >"$XDG_CONFIG_HOME/fish/config.fish"
    try_everything_in fish
}
