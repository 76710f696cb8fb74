#!/usr/bin/env bats
# No lost work and no stale code, over a local folder, the agent and SFTP.
# shellcheck disable=SC2030,SC2031,SC2154 # bats sets status, output and stderr

load sync

round_trip() {
    put a.py 'with space' $'new\nline' ./-dash "\$(quote')" $'bad\xff' deep/er/file private/key
    : >empty
    mkdir hollow
    chmod 755 a.py
    chmod 400 private/key
    chmod 700 private
    ln -s nowhere dangling
    head -c 3000000 /dev/urandom >large
    touch -t 202001020304 large empty
    chmod 444 large
    push
    mkdir ../back
    pull -C ../back
    local copy
    for copy in "$FAR" ../back; do
        diff -r --no-dereference . "$copy"
        diff <(describe .) <(describe "$copy")
    done
    rm -rf ../back
    run -0 push
    contains "$output" "$FAR is up to date"
}

describe() {
    find "$1" -mindepth 1 -type f -printf '%P %m %Ts\n' -o -printf '%P %y %m\n' | LC_ALL=C sort
}

@test "files, folders, links, modes and times go there and back" {
    on_every_route round_trip
}

conflicts() {
    put mine theirs both module
    push
    echo laptop | tee mine both stranger
    echo cluster | tee "$FAR"/{theirs,both,stranger}

    run -0 --separate-stderr hpcsync status "${REMOTE[@]}"
    [ "$(tr -s ' ' <<<"$output")" = "changed on both both
changed locally mine
differs, never synced stranger
changed remotely theirs" ]

    run -1 pull
    contains "$output" "conflict: both (changed on both)"
    contains "$output" "conflict: stranger"
    holds theirs cluster
    holds mine laptop

    echo again >"$FAR/module"
    run -1 push
    contains "$output" "conflict: module (changed remotely)"
    contains "$output" "3 conflicts"
    holds "$FAR/mine" laptop
    holds "$FAR/both" cluster

    push --force
    holds "$FAR/both" laptop
    holds "$FAR"/.hpctrash/*/both cluster
    holds "$FAR"/.hpctrash/*/module again
    [ "$(stat -c %a "$FAR"/.hpctrash/*)" = 700 ]
}

@test "a file that changed at the destination is a conflict, and the rest goes on" {
    on_every_route conflicts
}

calm_pull() {
    put edited deleted
    push
    echo laptop >edited
    rm deleted
    run -0 pull
    contains "$output" "kept: edited (changed locally)"
    holds edited laptop
    [ ! -e deleted ]
    pull deleted
    holds deleted deleted
    pull --force --no-trash
    holds edited edited
    [ ! -e .hpctrash ]
}

@test "a pull leaves what changed only on the laptop, and exits 0" {
    on_every_route calm_pull
}

removal() {
    put keep1 keep2 keep3 keep4 gone/file touched
    push
    put "$FAR"/{job.out,fetched.out}
    pull fetched.out
    echo "the job's" >"$FAR/touched"
    rm -r gone touched fetched.out

    run -0 push
    contains "$output" "not removed: gone/file"
    [ -f "$FAR/gone/file" ]
    run -0 push --delete
    contains "$output" "kept: fetched.out (no sync put it there"
    [ "$(files_in "$FAR")" = "fetched.out job.out keep1 keep2 keep3 keep4 touched" ]
    [ ! -e "$FAR/gone" ]
    holds "$FAR"/.hpctrash/*/gone/file gone/file
    pull
    [ ! -e .hpctrash ]
}

@test "only what a push sent, unchanged since, is removed there: job output is safe" {
    on_every_route removal
}

branch_switch() {
    git init -q -b main
    echo '*.cfg' >.gitignore
    put train.py model.py data.py utils.py shape
    git add . && git commit -qm first
    git switch -qc feature
    rm shape
    put pkg/new.py forced.cfg shape/now_a_folder
    git add -Af && git commit -qm second
    push
    put "$FAR/slurm-1.out"

    # A second laptop, with a fresh clone and no record, sends nothing and still tidies up.
    git clone -q . ../clone
    cd ../clone || return
    run -0 push
    contains "$output" "up to date"
    git switch -q main
    push
    [ "$(files_in "$FAR")" = ".gitignore data.py model.py shape slurm-1.out train.py utils.py" ]
    [ ! -e "$FAR/pkg" ]
    git init -q "$FAR"
    lacks "$(git -C "$FAR" status --short)" hpctrash

    # The first laptop cannot undo the second one's edit unawares.
    echo second >train.py
    push
    cd - || return
    rm -rf ../clone
    git switch -q main
    run -1 push
    contains "$output" "conflict: train.py"
}

@test "a branch switch leaves no stale module, also from a second laptop" {
    on_every_route branch_switch
}

committed_later() {
    git init -q -b main
    put train.py model.py data.py
    git add . && git commit -qm first
    git switch -qc feature
    put new.py 'two words.py' notes pkg/a.py
    mkdir -p pkg/empty/inner
    push
    git add -- *.py pkg && git commit -qm second
    git switch -q main
    git stash -qu # makes a commit of notes, which git has never tracked
    run -0 push
    contains "$output" "not removed: notes"
    [ ! -e "$FAR/pkg" ]
    [ "$(files_in "$FAR")" = "data.py model.py notes train.py" ]
}

@test "nor does one that was pushed before it was committed" {
    on_every_route committed_later
}

@test "a module that came by a pull is not removed after a branch switch, but is pointed out" {
    git init -q -b main
    put train.py "$FAR/theirs.py"
    git add . && git commit -qm first
    git switch -qc feature
    pull
    git add . && git commit -qm second
    pull
    git switch -q main
    run -0 push
    contains "$output" "kept: theirs.py (no sync put it there"
    [ -f "$FAR/theirs.py" ]
}

purged_scratch() {
    put code.py lib/util.py "$FAR"/results/{1,2,3,4,5}
    push
    pull
    rm "$FAR"/lib/util.py "$FAR"/results/{1,2,3,4}
    run -1 pull --delete
    contains "$output" "--max-delete 4"
    run -1 pull --delete --max-delete 3
    [ "$(files_in results)" = "1 2 3 4 5" ]
    pull --delete --max-delete 4
    [ "$(files_in .)" = "code.py lib/util.py results/5" ]
    push
    holds "$FAR/lib/util.py" lib/util.py
}

@test "a purged scratch folder is refilled by a push, and does not empty the laptop" {
    on_every_route purged_scratch
}

remote_link() {
    put data/old keep1 keep2
    push
    mv "$FAR/data" "$FAR.scratch"
    ln -s "$FAR.scratch" "$FAR/data"
    rm data/old
    put data/new
    run -1 push --force --delete
    contains "$output" "conflict: data (a link"
    run -1 pull --force --delete
    [ -L "$FAR/data" ]
    [ ! -L data ]
    [ "$(files_in "$FAR.scratch")" = old ]

    # A link that the user names is followed, and so is the root.
    push data/new
    holds "$FAR.scratch/new" data/new
    mv "$FAR" "$FAR.real"
    ln -s "$FAR.real" "$FAR"
    pull data
    holds data/old data/old
    [ -L "$FAR/data" ]
}

@test "a link there is not replaced, written or deleted through because of a folder here" {
    on_every_route remote_link
}

folder_in_the_way() {
    put out/sent keep1 keep2
    push
    put "$FAR/out/job.log"
    rm -r out
    put out
    run -1 push --delete --force
    contains "$output" "conflict: out (a folder"
    [ -f "$FAR/out/job.log" ]
    rm "$FAR/out/job.log"
    push --force
    holds "$FAR/out" out

    mkdir "$FAR/logs"
    put logs
    run -1 push
    contains "$output" "--force overwrites"
    push --force
    holds "$FAR/logs" logs
}

@test "a file replaces a folder only when nothing in it would be lost" {
    on_every_route folder_in_the_way
}

adoption() {
    put a.py sub/b.py
    head -c 5000000 /dev/urandom >large
    touch -t 202001020304 large
    rsync -a ./ "$FAR"
    # An edit that keeps the size and the time, which rsync would miss.
    echo A.PY >a.py
    touch -r "$FAR/a.py" a.py
    run -1 --separate-stderr push --json
    [ "$(json '[(c["path"], c["action"]) for c in d["changes"]]')" = "[('a.py', 'conflict')]" ]
    [ "$(json 'd["sent_bytes"] + d["received_bytes"] < 20000')" = True ]
    echo edited >sub/b.py
    push sub
    holds "$FAR/sub/b.py" edited
}

@test "a copy that rsync made is adopted without sending it again" {
    need rsync python3
    on_every_route adoption
}

ignored_paths() {
    printf '%s\n' 'results/' '*.pyc' >.rsyncignore
    put a.py a.pyc keep1 keep2 "$FAR"/{b.pyc,results/run/x.pyc,.git/config,.hpcsync}
    push --delete
    run -0 pull --delete
    contains "$output" "not pulled: results/"
    [ "$(files_in .)" = ".rsyncignore a.py a.pyc keep1 keep2" ]

    # What the rules come to ignore is left where it is.
    echo a.py >>.rsyncignore
    rm a.py
    push --delete
    [ -f "$FAR/a.py" ]
    [ ! -e "$FAR/a.pyc" ]
    pull results/ .git
    [ -f results/run/x.pyc ]
    [ -f .git/config ]
}

@test "the laptop's rules govern both ends, and a named path travels whole" {
    on_every_route ignored_paths
}

modes() {
    put job.sh
    push
    chmod +x job.sh
    pull
    run -0 push -v
    contains "$output" "chmod job.sh"
    [ -x "$FAR/job.sh" ]
    chmod g-rx "$FAR/job.sh"
    run -0 push
    contains "$output" "up to date"
}

@test "a change of mode alone is carried over" {
    on_every_route modes
}

status_of_modes() {
    put here there both same
    chmod 666 same # the umask there makes it 644
    push
    [ -z "$(hpcsync status "${REMOTE[@]}")" ]
    chmod +x here both "$FAR/there"
    chmod 600 "$FAR/both"
    run -0 --separate-stderr hpcsync status "${REMOTE[@]}"
    [ "$output" = $'mode changed on both  both\nmode changed locally  here\nmode changed remotely there' ]
    contains "$(hpcsync status "${REMOTE[@]}" --json)" '"path":"here","action":"differs","reason":"mode-local"'
    push
    pull
    [ -x "$FAR/here" ]
    [ -x there ]
    [ -z "$(hpcsync status "${REMOTE[@]}")" ]

    put adopted
    cp adopted "$FAR"
    chmod +x adopted
    [ "$(hpcsync status "${REMOTE[@]}")" = 'differs, never synced adopted' ]
}

@test "status lists a change of mode, but not what the umask does" {
    on_every_route status_of_modes
}

old_trash() {
    local recent
    recent=$(date -u -d '13 days ago' +%FT%H%M%SZ)-000000
    put file "$FAR"/.hpctrash/{2020-01-01T000000Z-000000,"$recent",other}/sub/file
    put "$FAR"/.hpctmp.0123456789abcdef
    echo "hpcstage is still packing this" >"$FAR"/.hpctmp.fedcba9876543210
    push
    [ "$(cd "$FAR/.hpctrash" && echo *)" = "$recent other" ]
    [ "$(files_in "$FAR")" = ".hpctmp.fedcba9876543210 file" ]
}

@test "trash older than 14 days and old litter are cleared away, but no file in the making" {
    on_every_route old_trash
}

at_once() {
    local i pids=()
    mkdir -p one two
    for i in {1..150}; do
        echo one >"one/$i"
        echo two >"two/$i"
    done
    head -c 6000000 /dev/urandom >one/large
    head -c 6000000 /dev/urandom >two/large
    for i in one two one; do
        push -q -C $i 2>/dev/null 3>&- &
        pids+=($!)
    done
    for i in "${pids[@]}"; do
        reap "$i"
    done
    cmp -s one/large "$FAR/large" || cmp two/large "$FAR/large"
    [ "$(cat "$FAR"/[0-9]* | grep -cx 'one\|two')" = 150 ]
    push -C one --force
    diff -r -x .hpctrash one "$FAR"
}

@test "syncs that run at once do not corrupt each other" {
    on_every_route at_once
}

@test "--checksum finds a change that keeps size and time, over SFTP" {
    use_route sftp
    put file
    push
    echo FILE >"$FAR/file"
    touch -r file "$FAR/file"
    pull
    holds file file
    pull --checksum
    holds file FILE
}

@test "a change that keeps size and time is found without it, through the agent" {
    use_route agent
    put file
    push
    echo FILE >"$FAR/file"
    touch -r file "$FAR/file"
    pull
    holds file FILE
}

@test "every spelling of one folder shares its record" {
    use_route agent
    put file
    local spelling name=spelling$$
    # shellcheck disable=SC2088 # the far end expands it
    for spelling in "$name/sub" "~/$name/sub/" "$SSHD_HOME/$name/./sub"; do
        echo "$spelling" >file
        run -0 hpcsync push -F "$SSHD_CONFIG" "sunbird:$spelling"
        contains "$output" "to sunbird:$SSHD_HOME/$name/sub"
    done
}

@test "a damaged record makes a sync careful, not careless" {
    put file
    push
    echo junk >>"$XDG_STATE_HOME"/hpcsync/*.record
    echo edited >file
    run -1 push
    contains "$output" "cannot use the sync record"
    holds "$FAR/file" file
}

@test "a folder that cannot be read for a while is not forgotten" {
    put keep1 keep2 keep3 shut/gone
    push
    rm shut/gone
    chmod 0 "$FAR/shut"
    run -1 unprivileged hpcsync push --delete "$FAR"
    chmod 755 "$FAR/shut"
    push --delete
    [ "$(files_in "$FAR")" = "keep1 keep2 keep3" ]
}

@test "a remote folder that has come to be another one is seen as such" {
    use_route agent
    put file
    mkdir "$FAR.1" "$FAR.2"
    ln -s "$FAR.1" "$FAR"
    push
    push
    echo edited >file
    echo "someone else's" >"$FAR.2/file"
    ln -sfn "$FAR.2" "$FAR"
    run -1 push
    contains "$output" "never synced"
    contains "$output" "$FAR.2"
    ln -sfn "$SSHD_HOME" "$FAR"
    run -1 push --delete
    contains "$output" "home folder"
    rm "$FAR"
    run -1 pull
    contains "$output" "No such file"
}

# lose FILE BYTES: as a power loss does.
lose() {
    touch -r "$1" ../time && truncate -s "$2" "$1" && touch -r ../time "$1"
}

power_loss() {
    put sent edited "$FAR"/{fetched,emptied}
    push && pull
    lose "$FAR/sent" 2
    lose fetched 2
    lose emptied 0
    echo e >edited
    local command
    for command in push pull; do
        run -1 $command
        contains "$output" "conflict: sent (cut short remotely)"
        contains "$output" "conflict: fetched (cut short locally)"
        contains "$output" "3 conflicts"
    done
    holds "$FAR/edited" e

    lose edited 0 && lose edited 2
    push --force sent
    pull --checksum --force fetched emptied edited
    diff -r -x .hpctrash . "$FAR"
    holds sent sent
    holds edited e
    holds emptied "$FAR/emptied"
}

@test "a copy that a power loss has cut does not replace the whole one" {
    on_every_route power_loss
}

@test "a pull that keeps a change does not claim to be up to date" {
    put file
    push
    echo edited >file
    run -0 pull
    contains "$output" "1 kept"
    lacks "$output" "up to date"
}
