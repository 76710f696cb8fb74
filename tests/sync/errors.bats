#!/usr/bin/env bats
# Bad input gets a message that names the side, the path and the cause, and harms nothing.
# shellcheck disable=SC2030,SC2031,SC2154 # bats sets status, output and stderr

load sync

@test "an unreadable file fails alone" {
    put good secret
    chmod 0 secret
    run -1 unprivileged hpcsync push "$FAR"
    contains "$output" "local: cannot open $(pwd -P)/secret: Permission denied"
    [ "$(files_in "$FAR")" = good ]
}

@test "no removal follows an incomplete scan" {
    put keep1 keep2 keep3 gone locked/file
    push
    rm gone
    put new
    chmod 0 locked
    run -1 unprivileged hpcsync push --delete "$FAR"
    chmod 755 locked
    contains "$output" "locked: Permission denied"
    [ "$(files_in "$FAR")" = "gone keep1 keep2 keep3 locked/file new" ]
}

@test "a folder that cannot be written fails its files alone" {
    put good shut/file
    push
    echo edited | tee good shut/file
    chmod 555 "$FAR/shut"
    run -1 unprivileged hpcsync push "$FAR"
    chmod 755 "$FAR/shut"
    contains "$output" "remote folder: cannot create $FAR/shut/file: Permission denied"
    holds "$FAR/good" edited
    holds "$FAR/shut/file" shut/file
}

@test "a quota there fails the large file, and leaves its old version and no litter" {
    use_route agent
    put large small
    push
    head -c 5000000 /dev/urandom >large
    echo edited >small
    printf '#!/bin/sh\nulimit -f 2000\nexec sh "$@"\n' >../limited
    chmod +x ../limited
    sshd_use_shell "$PWD/../limited"
    run push
    sshd_use_shell "$(command -v bash)"
    [ "$status" = 1 ]
    contains "$output" "sunbird: cannot write $FAR/large: File too large"
    holds "$FAR/large" large
    holds "$FAR/small" edited
    [ "$(files_in "$FAR")" = "large small" ]
}

full_disk() {
    put "$FAR"/{small,large}
    pull
    echo edited >"$FAR/small"
    head -c 5000000 /dev/urandom >"$FAR/large"
    touch -t 202101020304 "$FAR/large"
    run -1 sh -c 'ulimit -f 2000; exec hpcsync pull "$@"' - "${REMOTE[@]}"
    contains "$output" "local: cannot write $(pwd -P)/large: File too large"
    holds large "$FAR/large"
    holds small edited
    [ "$(files_in .)" = "large small" ]
}

@test "so does one here" {
    on_every_route full_disk
}

@test "a host that does not answer is named" {
    use_route agent
    sshd_start "$BATS_TEST_TMPDIR/gone"
    sshd_stop
    put file
    run -1 hpcsync push -F "$SSHD_CONFIG" sunbird:project
    contains "$output" sunbird
    contains "$output" "refused"
}

missing_sources() {
    put file
    run -1 pull
    contains "$output" "$FAR: No such file or directory"
    run -1 push file mistyped
    contains "$output" "local: cannot find mistyped"
    [ -f "$FAR/file" ]
    run -1 pull mistyped
    contains "$output" "cannot find mistyped in $FAR"
    REMOTE=("${REMOTE[@]/%$FAR/$FAR/file}")
    run -1 push
    contains "$output" "$FAR/file"
}

@test "a missing folder or PATH, and a remote that is a file" {
    on_every_route missing_sources
}

@test "empty paths and paths outside the project are refused" {
    put file ../outside
    run -1 hpcsync push ''
    contains "$output" "empty path"
    run -1 offline push sunbird:
    contains "$output" "empty path"
    run -1 push ''
    contains "$output" "empty path"
    run -1 push ../outside
    contains "$output" "outside the project"
    run -2 offline push -- -oProxyCommand=x:dir
    [ ! -e "$FAR" ]
}

@test "--delete is refused at / and at the home folder" {
    put file
    run -1 hpcsync push -n --delete /
    contains "$output" "--delete is refused in /"
    run -1 hpcsync push --delete "$HOME/."
    contains "$output" "home folder"
    mkdir "$FAR"
    run -1 pull -C "$HOME" --delete
    contains "$output" "home folder"
    use_route agent
    run -1 hpcsync push -F "$SSHD_CONFIG" --delete 'sunbird:~'
    contains "$output" "sunbird: --delete is refused"
    run -1 hpcsync push -F "$SSHD_CONFIG" --delete --no-agent "sunbird:$SSHD_HOME"
    contains "$output" "home folder"
}

@test "a folder is not synced into itself" {
    put file
    run -1 hpcsync push ./
    contains "$output" "both source and destination"
    run -1 hpcsync push ./mirror
    contains "$output" "lies inside"
    run -1 hpcsync push ../
    hpcsync push --exclude /mirror ./mirror
    [ "$(files_in .)" = "file mirror/file" ]
}

@test "special files are skipped with a warning" {
    put file
    mkfifo pipe
    run -0 push
    contains "$output" "skipped: pipe"
    [ "$(files_in "$FAR")" = file ]
}

@test "rsync's habits get an answer" {
    put src/file
    run -2 hpcsync -avz . sunbird:project
    contains "$output" "hpcsync push"
    run -2 offline push src sunbird:project
    contains "$output" "the remote comes first"
    run -2 offline push build/out
    contains "$output" "a local folder starts with"
    run -2 push --transport telnet
    run -2 push -avzu
    contains "$output" "always recurses"
    run -2 push --info=progress2
    contains "$output" "shows progress"
    run -2 push --files-from=lists/code
    contains "$output" "name each PATH"
    run -2 push --bwlimit=5000
    contains "$output" "rsync would read it as 5000K"
    run -2 hpcsync push . mirror
    contains "$output" "try: hpcsync push mirror ."
    hpcsync init "$FAR" --name mirror
    run -2 offline push src mirror
    contains "$output" "try: hpcsync push mirror src"
    [ ! -e "$FAR" ]
}

@test "scp's habit of naming the new file works, unless a slash says otherwise" {
    put model.pt
    hpcsync copy model.pt "$FAR.named/model.pt"
    [ "$(files_in "$FAR.named")" = model.pt ]
    hpcsync copy model.pt "$FAR/model.pt/"
    [ "$(files_in "$FAR")" = model.pt/model.pt ]
}

@test "what cannot go to the trash stays where it is" {
    put keep1 keep2 gone forced
    push
    rm gone
    echo theirs | tee "$FAR"/{forced,.hpctrash}
    run -1 push --delete --force
    contains "$output" "gone was left alone"
    contains "$output" "--no-trash"
    holds "$FAR/gone" gone
    holds "$FAR/forced" theirs
}

@test "a path is carried far past the kernel's limit, and refused past our own" {
    local name
    name=$(printf %0250d 0)
    (for _ in {1..65}; do mkdir "$name" && cd "$name"; done && echo deep >file)
    use_route agent
    push
    [ "$(find "$FAR" -type f -execdir cat {} +)" = deep ]
    (for _ in {1..65}; do cd "$name"; done && echo deeper >"$name")
    put other
    run -1 push
    contains "$output" "File name too long"
    [ -f "$FAR/other" ]
}

@test "a .hpcsync of over 1 MiB is refused" {
    truncate -s 10G .hpcsync
    run -1 hpcsync ls
    contains "$output" ".hpcsync: it is over the limit"
}

@test "a PATH without its REMOTE is no remote folder, and a name that is not recorded is pointed out" {
    put train.py results/log
    echo results/ >.gitignore
    hpcsync init "$FAR" --name backup
    local command word
    for command in push pull; do
        for word in ./results results results/ train.py; do
            offline $command $word
        done
    done
    [ "$(files_in .)" = ".gitignore .hpcsync results/log train.py" ]
    [ "$(files_in "$FAR")" = "results/log train.py" ]
    hpcsync push "$PWD/results"
    run -1 offline push bakcup
    contains "$output" "but has backup"
}

@test "an exclusion holds inside an ignored PATH, with or without --no-ignore" {
    put "$FAR"/results/{log,last.ckpt}
    echo results/ >.gitignore
    pull --exclude '*.ckpt' results/
    [ "$(files_in results)" = log ]
    pull --no-ignore --exclude '*.ckpt' results/
    [ "$(files_in results)" = log ]
}
