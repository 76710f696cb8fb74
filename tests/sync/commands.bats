#!/usr/bin/env bats
# The project's root, .hpcsync, and the commands and flags around a sync.
# shellcheck disable=SC2030,SC2031,SC2154 # bats sets status, output and stderr

load sync

@test "init records a remote under its host's name, and keeps the rest of the file" {
    echo '# ours' >.hpcsync
    hpcsync init me@sunbird:/scratch/vit/
    hpcsync init '[::1]:x' --name six
    hpcsync init "$FAR" --name mirror
    hpcsync init sunbird:other
    holds .hpcsync "# ours
remote sunbird = sunbird:other
remote six = [::1]:x
remote mirror = $FAR"
    hpcsync push mirror
    [ -f "$FAR/.hpcsync" ]
    run -2 hpcsync init sunbird
    run -1 hpcsync init sunbird:x --name 'two words'
}

@test ".hpcsync works as any editor saves it" {
    need iconv
    put file
    local text=$'\n  # note\r\nREMOTE \t Mirror=  '"$FAR"$'  \r\n\r\nPersist = 0' encoding
    for encoding in UTF-8 UTF-16LE UTF-16BE; do
        printf '\xef\xbb\xbf%s' "$text" | iconv -f UTF-8 -t $encoding >.hpcsync
        rm -rf "$FAR"
        hpcsync push mirror
        [ -f "$FAR/file" ]
    done
}

@test "a comment, in whatever encoding, is no part of a setting" {
    put file
    printf '# caf\xe9\nremote mirror = %s  # the\xc2\xa0copy\npersist = 0\t#never\n' "$FAR#1" >.hpcsync
    hpcsync push mirror
    [ -f "$FAR#1/file" ]
    run -1 hpcsync init 'sunbird:run #1'
    contains "$output" "does not fit on a line"
}

@test "nor are quotes around a name, a value or a folder" {
    use_route agent
    put file
    printf '%s\n' "remote \"a\" = \"$FAR/a b\" # note" "remote b = sunbird:'$FAR/c d'" "persist = '0'" >.hpcsync
    hpcsync push a file
    hpcsync push -F "$SSHD_CONFIG" b file
    [ "$(files_in "$FAR")" = "a b/file c d/file" ]
}

@test ".hpcsync in another encoding, or with what cannot be seen, is refused with the cause" {
    local pair
    for pair in 'remote a = h:caf\xe9\n|is not UTF-8' 'remote a = h:d\xc2\xa0\n|no-break space' \
        'remote a = h:d\rpersist = 0\r|CR alone' 'remote a = h:d\rpersist = 0\n|CR that ends no' \
        '#\0\n\0|byte order mark' '\xff\xfe#\0\x3d\xd8|broken UTF-16'; do
        printf '%b' "${pair%|*}" >.hpcsync
        run -1 hpcsync ls
        contains "$output" "${pair#*|}"
    done
}

@test "a mistake in .hpcsync is named with its line" {
    local line
    # shellcheck disable=SC2016 # not for the shell to expand
    for line in 'persist = soon' 'remote = h:d' 'remote b = nowhere' 'remote b = h:' 'colour = red' \
        '[sunbird]' 'remote A = h:again' 'remote b = "h:d' "remote b = h:a/'b c'" 'remote b = h: d' \
        'remote "b = h:d' 'remote b = h:/scratch/$USER/vit'; do
        printf 'remote a = h:d\n\n%s\n' "$line" >.hpcsync
        run -1 hpcsync ls
        contains "$output" ".hpcsync:3: "
    done
}

@test "the root is the nearest marked folder, and a PATH starts where the user stands" {
    put .hpcsync.not top sub/a sub/b sub/inner/c
    : >.hpcsync
    cd sub
    push a ../top
    [ "$(files_in "$FAR")" = "sub/a top" ]
    push -C .. sub/b
    ln -s "$OLDPWD" ../../alias
    push "$BATS_TEST_TMPDIR/alias/sub/inner/"
    [ "$(files_in "$FAR")" = "sub/a sub/b sub/inner/c top" ]
    mkdir inner/.git
    cd inner
    [ "$(hpcsync ls 2>/dev/null)" = c ]
}

@test "the home folder is never chosen as the root" {
    put "$HOME"/{secret,project/file}
    : >"$HOME/.hpcsync"
    cd "$HOME/project"
    [ "$(hpcsync ls)" = file ]
    cd "$HOME"
    run -1 hpcsync ls
    contains "$output" "-C"
    contains "$(hpcsync ls -C .)" secret
}

@test "a bare host means the project's name in the home folder there" {
    use_route agent
    put vit/file
    cd vit
    run -0 hpcsync push -F "$SSHD_CONFIG" sunbird
    contains "$output" "hpcsync init sunbird:"
    contains "$output" "to sunbird:$SSHD_HOME/vit"
    [ -f "$SSHD_HOME/vit/file" ]
}

@test "ls lists what a push sends, under every flag" {
    printf '%s\n' '*.log' 'data/' >.rsyncignore
    echo '/b.py' >../more
    put a.py b.py c.py x.log y.log data/set
    local flags=(--exclude c.py --include x.log --exclude-from ../more)
    [ "$(hpcsync ls "${flags[@]}" | xargs)" = ".rsyncignore a.py x.log" ]
    push "${flags[@]}"
    [ "$(files_in "$FAR")" = ".rsyncignore a.py x.log" ]
    [ "$(hpcsync ls -0 --no-ignore | xargs -0)" = "$(files_in .)" ]
    [ "$(hpcsync ls --json data)" = '["data/set"]' ]
    run -1 hpcsync ls missing
}

@test "check-ignore names the rule, its file and its line" {
    printf '%s\n' '# logs' '*.log' 'build/' >.gitignore
    put sub/keep.log
    echo '!keep.log' >sub/.gitignore
    run -0 hpcsync check-ignore a.log sub/keep.log build/ build/x train.py
    [ "$output" = $'ignored\ta.log\t.gitignore:2: *.log
selected\tsub/keep.log\tsub/.gitignore:1: !keep.log
ignored\tbuild/\t.gitignore:3: build/
ignored\tbuild/x\t.gitignore:3: build/
selected\ttrain.py\tno rule' ]
    [ "$(hpcsync check-ignore --json a.log)" = \
        '[{"path":"a.log","ignored":true,"origin":".gitignore","line":2,"rule":"*.log"}]' ]
}

@test "an ignore file from Windows works, and a rule that misleads gets a warning" {
    need iconv
    put a.dat keep.dat code.py
    printf '*.dat\r\n!keep.dat\r\n' | iconv -t UTF-16 >.rsyncignore
    run -0 push
    contains "$output" ".rsyncignore:2"
    [ "$(files_in "$FAR")" = ".rsyncignore code.py" ]
}

dry_run() {
    put keep1 keep2 edited gone dir/new
    run -0 push -n
    [ ! -e "$FAR" ]
    push keep1 keep2 edited gone
    echo longer text >edited
    rm gone
    local before
    before=$(ls -lR --full-time "$FAR" "$XDG_STATE_HOME"/hpcsync/*.record)
    run -0 --separate-stderr push -n --delete
    [ "$output" = "mkdir  dir
send   dir/new
send   edited
remove gone" ]
    contains "$stderr" "would push 2 files"
    [ "$before" = "$(ls -lR --full-time "$FAR" "$XDG_STATE_HOME"/hpcsync/*.record)" ]
}

@test "-n lists the work and changes nothing" {
    on_every_route dry_run
}

@test "--json is one document on stdout, and -q says nothing" {
    need python3
    put $'odd"\nname'
    run -0 --separate-stderr push --json
    [ "$(json 'd["files"], d["bytes"], d["changes"][0]["path"], d["remote"]')" = \
        "(1, 10, 'odd\"\\nname', '$FAR')" ]
    put "$FAR/theirs"
    run -0 --separate-stderr hpcsync status --json "$FAR"
    [ "$(json 'd["changes"]')" = "[{'path': 'theirs', 'action': 'differs', 'reason': 'only-remote'}]" ]
    run -1 --separate-stderr push --json missing
    [ "$(json 'd["failed"], "missing" in d["failures"][0]["message"]')" = "(1, True)" ]
    run -0 pull -q
    [ -z "$output" ]
}

# The names start a line of their own, recolour a terminal, are not UTF-8, and look like code.
hostile_names() {
    # shellcheck disable=SC2016
    NAMES=($'a\nhpcsync: done' $'b\e[31m\a' $'c\xff\xc2\x9b' 'd"\n' '$(touch ran)' '-e %s%n')
    put "${NAMES[@]}"
    mkdir "$FAR"
    echo theirs | tee "${NAMES[@]/#/$FAR/}"
}

@test "a hostile name reaches JSON byte for byte" {
    need python3
    hostile_names
    local names='[__import__("os").fsencode(name) for name in NAMES] == sorted(__import__("os").listdir(b"."))'
    run -1 --separate-stderr push --json
    [ "$(json "${names/NAMES/(c[\"path\"] for c in d[\"changes\"])}")" = True ]
    run -0 --separate-stderr hpcsync ls --json
    [ "$(json "${names/NAMES/d}")" = True ]
    run -0 --separate-stderr hpcsync check-ignore --json -- *
    [ "$(json "${names/NAMES/sorted(c[\"path\"] for c in d)}")" = True ]
    run -1 --separate-stderr push --json -- "gone${NAMES[1]}"
    [ "$(json '"goneb\x1b[31m\a" in d["failures"][0]["message"]')" = True ]
}

@test "a hostile name cannot command a terminal or fake a line" {
    need script
    hostile_names
    export FAR NO_COLOR=1 TERM=dumb
    local command
    # shellcheck disable=SC2016
    for command in 'push "$FAR"' 'status "$FAR"' 'push -n --force "$FAR"' ls 'check-ignore -- *' \
        'copy ./* "$FAR"' 'push -v --force "$FAR"'; do
        SHELL=/bin/sh script -qc "hpcsync $command" /dev/null </dev/null >../screen || true
        contains "$(<../screen)" 'a\nhpcsync: done'
        contains "$(<../screen)" 'b\x1b[31m\x07'
        contains "$(<../screen)" 'c\xff\xc2\x9b'
        lacks "$(<../screen)" $'\e[31m'
    done
    [ ! -e ran ]
    diff -r -x .hpctrash . "$FAR"
}

@test "a first push shows its largest folders" {
    put src/a.py big/a
    head -c 100000 /dev/zero >big/a
    run -0 push
    contains "$output" "largest folders are big/ 100 kB, src/"
    put more
    run -0 push
    lacks "$output" "big/"
}

limited_rate() {
    head -c 300000 /dev/urandom >noise
    run -0 --separate-stderr push --json --bwlimit 1M
    [ "$(json 'd["elapsed_ms"] >= 250')" = True ]
}

@test "--bwlimit holds the rate down" {
    need python3
    on_every_route limited_rate
}

copies() {
    local host=${REMOTE[2]:+sunbird:} flags=("${REMOTE[@]/#*$FAR/-v}")
    put set/a set/sub/b.log set/.git/HEAD other/single unrelated
    echo '*.log' | tee .rsyncignore >set/.gitignore
    hpcsync copy "${flags[@]}" set/ other/single "$host$FAR/new/place"
    [ "$(files_in "$FAR/new/place")" = "set/.git/HEAD set/.gitignore set/a set/sub/b.log single" ]
    hpcsync copy "${flags[@]}" "$host$FAR/new/place/set" "$host$FAR/new/place/single" ./back
    diff -r set back/set
    holds back/single other/single

    echo newer >other/single
    hpcsync copy "${flags[@]}" other/single "$host$FAR/new/place"
    echo theirs >"$FAR/new/place/single"
    run -1 hpcsync copy "${flags[@]}" missing/x other/single unrelated "$host$FAR/new/place"
    contains "$output" "conflict: single"
    contains "$output" "missing: No such file"
    holds "$FAR/new/place/single" theirs
    [ -f "$FAR/new/place/unrelated" ]
}

@test "copy goes either way, reads no ignore file, and keeps the conflict rule" {
    on_every_route copies
}

@test "copy refuses what it cannot mean" {
    put a/file b/file
    run -2 offline copy a/file sunbird
    contains "$output" "sunbird:DIR"
    run -2 offline copy sunbird:a sunbird:b
    run -2 offline copy sunbird:a a/file ./c
    run -1 hpcsync copy a/file b/file ./c
    contains "$output" "two of the sources are called file"
    run -1 hpcsync copy a a/inside
    [ "$(files_in .)" = "a/file b/file" ]
    put 12:30.log
    run -2 offline copy 12:30.log ./c
    contains "$output" "write ./12:30.log"
}

@test "the whole tree goes through the system ssh as through libssh" {
    use_route agent
    echo 'persist = 0' >.hpcsync
    put sub/file
    local transport
    for transport in libssh openssh; do
        head -c 20000000 /dev/urandom >large
        push --transport $transport --connections 3
        diff -r . "$FAR"
    done
}
