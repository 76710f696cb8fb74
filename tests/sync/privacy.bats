#!/usr/bin/env bats
# Nothing becomes more readable than its owner made it, over a local folder, the agent and SFTP.
# shellcheck disable=SC2030,SC2031,SC2154 # bats sets output

load sync

# modes_are "MODE..." PATH...
modes_are() {
    local found
    found=$(stat -c %a "${@:2}" | xargs)
    [ "$found" = "$1" ] || {
        echo "${*:2} have the modes $found, not $1" >&2
        return 1
    }
}

private_root() {
    local host=${REMOTE[2]:+sunbird:} flags=("${REMOTE[@]/#*$FAR/-v}")
    put file sub/file
    chmod 700 .
    hpcsync push "${flags[@]}" "$host$FAR/new/root"
    modes_are "700 700 700 644 755" "$FAR"{,/new{,/root{,/file,/sub}}}
    hpcsync copy "${flags[@]}" "$host$FAR/new/root/file" "$FAR.back/new/"
    modes_are "700 700 644" "$FAR".back{,/new{,/file}}

    mkdir "$FAR.open"
    run -0 hpcsync copy "${flags[@]}" file sub "$host$FAR.open"
    contains "$output" "made private"
    modes_are "755 600 700 644" "$FAR".open{,/file,/sub{,/file}}
    mkdir "$FAR.pulled"
    hpcsync pull "${flags[@]}" "$host$FAR/new/root" -C "$FAR.pulled"
    modes_are "755 600 700" "$FAR".pulled{,/file,/sub}
    [ -z "$(hpcsync status "${flags[@]}" "$host$FAR/new/root" -C "$FAR.pulled")" ]
}

@test "a private root makes a private one, and keeps private what goes into an open one" {
    on_every_route private_root
}

private_folders() {
    put keys/deep/id group/list later/old
    head -c 3000000 /dev/urandom >keys/large
    chmod 700 keys
    chmod 750 group
    mkdir -p "$FAR"/{keys/deep,group,later}
    chmod 2755 "$FAR/later"
    push keys/deep/id
    push
    modes_are "755 600 600 640" "$FAR"/{keys,keys/deep/id,keys/large,group/list}

    chmod 700 later
    pull
    push
    modes_are "700 2700" later "$FAR/later"
    put shut/file
    push
    chmod 700 "$FAR/shut"
    push
    modes_are "755 700" shut "$FAR/shut"
    pull
    modes_are 700 shut
    chmod 755 "$FAR/shut"
    push
    pull
    modes_are "700 755" shut "$FAR/shut"
}

@test "what a folder shuts in stays shut in, also where that folder is open or was shut later" {
    on_every_route private_folders
}

private_destination() {
    put edited script forced opened large "$FAR/log"
    chmod 600 opened
    push
    pull
    chmod 600 "$FAR"/{edited,script,forced,large} log
    echo new >edited
    echo theirs >"$FAR/forced"
    head -c 3000000 /dev/urandom >large
    chmod +x script
    chmod 644 opened
    push --force
    modes_are "600 700 600 600 644" "$FAR"/{edited,script,forced,large,opened}
    holds "$FAR/edited" new

    put "$FAR/secret.log"
    pull secret.log
    chmod 600 secret.log
    echo more >>"$FAR/secret.log"
    pull secret.log
    modes_are 600 secret.log
    cmp secret.log "$FAR/secret.log"
}

@test "a file that was made private at the destination stays so when it is replaced" {
    on_every_route private_destination
}

@test "so does one that is renamed" {
    put secret other
    push
    chmod 600 "$FAR/secret"
    mv secret renamed
    push --delete
    modes_are 600 "$FAR/renamed"
}

@test "init keeps a private .hpcsync private" {
    hpcsync init sunbird:one
    chmod 600 .hpcsync
    hpcsync init sunbird:two
    modes_are 600 .hpcsync
}
