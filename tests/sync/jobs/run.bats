#!/usr/bin/env bats
# hpcsync run and hpcsync install.
# shellcheck disable=SC2016,SC2154 # remote shells expand these; bats sets $stderr

load ../../support/common
load ../../support/sshd
load ../../ssh/cluster

setup() {
    laptop_setup
    make_project
    cluster_start
}

teardown() {
    laptop_teardown
}

there() {
    hs run sunbird:project --transport openssh "$@"
}

passes_arguments_exactly() {
    local words=('' ' two  words ' "it's" '"' '$HOME' '`id`' '$(touch ran)' 'a!b' '!!' $'new\nline\n'
        "back\\" '\n\101' '%s%' '*' '~' '-n' '{a,b}' '#' ';' $'\xff\x01\r\x7f' 'naïve'
        "$(head -c 9000 /dev/zero | tr '\0' x)")
    local folder=$'-my $(touch ran) \'!pro\nject'
    hs run "sunbird:$folder" --transport openssh -- printf '[%s]' "${words[@]}" >../printed
    printf '[%s]' "${words[@]}" | cmp - ../printed
    [ -f "$SSHD_HOME/$folder/train.py" ]
    [ -z "$(find "$SSHD_HOME" -name ran)" ]
}

@test "arguments arrive exactly under bash, with the login's PATH and functions" {
    passes_arguments_exactly
    echo 'echo from-bashrc' >"$SSHD_HOME/.bashrc"
    printf '%s\n' 'echo from-profile; cd /' 'export SITE=swansea' \
        'module() { echo "$1 $2 at $SITE in ${PWD##*/}"; }' >"$SSHD_HOME/.bash_profile"
    run -0 --separate-stderr there --json -- module load cuda
    [ "$output" = 'load cuda at swansea in project' ]
    contains "$stderr" from-profile
}

@test "the same under sh" {
    sshd_use_shell /bin/sh
    passes_arguments_exactly
    echo 'export SITE=swansea' >"$SSHD_HOME/.profile"
    [ "$(there -- printenv SITE)" = swansea ]
}

@test "the same under tcsh" {
    need tcsh
    sshd_use_shell "$(command -v tcsh)"
    printf '%s\n' 'echo Welcome' 'set backslash_quote' >"$SSHD_HOME/.cshrc"
    passes_arguments_exactly
    echo 'setenv SITE swansea' >"$SSHD_HOME/.login"
    [ "$(there -- printenv SITE)" = swansea ]
    run -3 there -- sh -c 'exit 3'
}

@test "the same under zsh and fish" {
    need zsh fish
    mkdir -p "$SSHD_HOME/.config/fish"
    echo 'export SITE=zsh' >"$SSHD_HOME/.zprofile"
    echo 'status is-login; and set -x SITE fish' >"$SSHD_HOME/.config/fish/config.fish"
    local shell
    for shell in zsh fish; do
        sshd_use_shell "$(command -v $shell)"
        passes_arguments_exactly
        [ "$(there -- printenv SITE)" = $shell ]
    done
}

@test "the status is the command's" {
    hs run sunbird:project -- test -f src/model.py
    [ "$(sshd_logins)" = 1 ] # a second could reach a node that does not see the files yet
    run -7 there -- sh -c 'exit 7'
    run -255 there -q -- sh -c 'exit 255'
    [ -z "$output" ]
    run -143 there -- sh -c 'kill $$'
    run -127 there -- no-such-program
    contains "$output" no-such-program
}

@test "input and both outputs are streamed" {
    mkfifo ../input
    there -q -- sh -c 'echo first; echo warning >&2; cat' <../input >../out 2>../errors 3>&- &
    exec 5>../input
    wait_until 10 grep -q first ../out
    wait_until 10 grep -q warning ../errors
    echo second >&5
    exec 5>&-
    ends_with 0 $!
    [ "$(cat ../out ../errors)" = $'first\nsecond\nwarning' ]
    [ "$(there -- yes | head -n 1)" = y ]
    there -q -- head -c 3000000 /dev/zero 2>&1 | { sleep 0.4 && cat; } >../slowly-read
    [ "$(wc -c <../slowly-read)" -eq 3000000 ]
}

@test "there is a terminal only if we have one, and ^C reaches the command" {
    need script
    ssh -F "$SSHD_CONFIG" -tt sunbird true </dev/null ||
        skip "an sshd without root cannot hand out terminals on this machine"
    run -1 there -- test -t 1
    local line="hpcsync run -F '$SSHD_CONFIG' sunbird:project --transport openssh --"
    { wait_until 10 test -e "$SSHD_HOME/project/ready" && printf '\3'; } |
        timeout 20 script -qec "$line sh -c 'tty; touch ready; sleep 15'" /dev/null >../out ||
        echo $? >../status
    contains "$(cat ../out)" /dev/
    [ "$(cat ../status)" = 130 ]
}

@test "stale code is never run: 125" {
    there -- true
    echo 'edited there' >"$SSHD_HOME/project/train.py"
    echo 'edited here too' >train.py
    run -125 there -- touch ran
    contains "$output" train.py
    contains "$output" 'did not start touch'
    [ ! -e "$SSHD_HOME/project/ran" ]
    run -0 there --no-push -- cat train.py
    [ "$output" = 'edited there' ]
}

@test "a missing folder and a refused login are 125 too" {
    run -125 there --no-push -- true
    contains "$output" 'cannot enter sunbird:project'
    sshd_client_setting 'User nobody-there'
    run -125 there --no-push -- true
    contains "$output" 'Permission denied'
}

@test "a link that breaks under the command is told from its status" {
    there -- sh -c 'touch ready; sleep 30' >../said 2>&1 3>&- &
    local pid=$!
    wait_until 10 test -e "$SSHD_HOME/project/ready"
    sshd_signal_sessions KILL
    ends_with 255 "$pid"
    contains "$(cat ../said)" 'may still be running'
}

@test "a link that breaks before the command says anything is no refusal, and no reason to run it again" {
    there -- true
    echo 'mkdir ready && sleep 30' >"$SSHD_HOME/.profile"
    # The session outlasts its master, as it may on a busy machine.
    mkdir ../bin
    cat >../bin/ssh <<END
#!/bin/sh
$(command -v ssh) "\$@"
status=\$?
case "\$*" in *ProxyCommand=false*) while [ \$status = 255 ] && [ -S "\$2" ]; do sleep 0.01; done ;; esac
exit \$status
END
    chmod +x ../bin/ssh
    PATH=$PWD/../bin:$PATH there --no-push -- true >../said 2>&1 3>&- &
    local pid=$!
    wait_until 10 test -e "$SSHD_HOME/ready"
    sshd_signal_sessions KILL
    ends_with 255 "$pid"
    contains "$(cat ../said)" 'may still be running there'
    [ "$(sshd_logins)" = 1 ]
}

@test "arguments that are too long for SSH are refused, and the login survives" {
    local word
    printf -v word '%0120000d' 0
    [ "$(there -- printf %s "$word")" = "$word" ]
    run -125 there -- true "$word" "$word" "$word"
    contains "$output" 'arguments exceed 130 kB'
    there -- true
    [ "$(sshd_logins)" = 1 ]
}

@test "sbatch finds the folders of its logs, which ignore files left out" {
    echo 'logs/' >.rsyncignore
    printf '%s\n' '#!/bin/bash' '#SBATCH --output=logs/%x/%j.out' '#SBATCH -e logs/errors/%j' \
        'python train.py' >job.sh
    remote_program squeue true
    remote_program sbatch 'echo "$@"; find logs -type d | sort'
    run -0 --separate-stderr there -- sbatch -J first job.sh
    [ "$output" = $'-J first job.sh\nlogs\nlogs/errors\nlogs/first' ]
    local folder=$'-p `touch ran` "\'\n;'
    there -- sbatch "--output=$folder/out" job.sh
    [ -d "$SSHD_HOME/project/$folder" ]
    [ ! -e "$SSHD_HOME/project/ran" ]
}

@test "a local folder runs the command too" {
    run -0 --separate-stderr hpcsync run ../mirror -- sh -c 'cat train.py; echo "${PWD##*/}"'
    [ "$output" = $'print("train")\nmirror' ]
    run -4 hpcsync run ../mirror -- sh -c 'exit 4'
}

@test "install puts a static hpcstage there, and says if the PATH lacks it" {
    [ -x "$HPC_BUILD/hpcstage-static" ] || skip "hpcstage-static was not built"
    local installed=$SSHD_HOME/.local/bin/hpcstage
    cd "$HOME"
    run -0 hs install sunbird
    contains "$output" "sunbird:$installed"
    contains "$output" 'is not on the PATH'
    cmp "$HPC_BUILD/hpcstage-static" "$installed"
    run ! ldd "$installed"

    echo 'PATH=$HOME/.local/bin:$PATH' >"$SSHD_HOME/.profile"
    run -0 hs install sunbird --json
    contains "$output" '"on_path":true'
    lacks "$output" 'is not on the PATH'

    cd "$BATS_TEST_TMPDIR/work/project"
    tar -czf src.tar.gz src
    there -- sh -c 'hpcstage pack src.tar.gz -o src.tar.zst && hpcstage extract src.tar.zst -C out'
    diff -r src "$SSHD_HOME/project/out/src"
}

@test "an hpcstage that does not run there leaves the old one in place" {
    mkdir -p "$SSHD_HOME/.local/bin"
    echo old >"$SSHD_HOME/.local/bin/hpcstage"
    printf '#!/bin/sh\nexit 1\n' >../broken
    HPCSYNC_HPCSTAGE=../broken run -1 hs install sunbird
    contains "$output" 'hpcstage cannot run on sunbird'
    [ "$(ls -A "$SSHD_HOME/.local/bin") $(cat "$SSHD_HOME/.local/bin/hpcstage")" = 'hpcstage old' ]
    run -2 hs install ../mirror
    echo 'remote sunbird: elsewhere' >.hpcsync
    run -1 hs install sunbird
    contains "$output" .hpcsync:1
}

@test "a master that dies just before the command starts is replaced" {
    there -- true
    mkdir ../bin
    cat >../bin/ssh <<END
#!/bin/sh
case "\$*" in *ProxyCommand=false*)
    if mkdir "$BATS_TEST_TMPDIR/died" 2>/dev/null; then
        $(command -v ssh) -q -F "$SSHD_CONFIG" -S "\$2" -O exit sunbird
        while [ -S "\$2" ]; do sleep 0.01; done
    fi ;;
esac
exec $(command -v ssh) "\$@"
END
    chmod +x ../bin/ssh
    PATH=$PWD/../bin:$PATH run -0 --separate-stderr there --no-push -- echo started
    [ -d "$BATS_TEST_TMPDIR/died" ]
    [ "$output" = started ]
}
