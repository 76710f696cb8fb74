#!/usr/bin/env bats
# What a job writes into its staged data is kept, and never passes for the source's.
# shellcheck disable=SC2154,SC2016,SC1083,SC2030,SC2031,SC2034

load ../../support/common
load job

setup() {
    job_setup
    make_pack pets
    SOURCE=$PWD/pets.tar.zst
    mkdir a b
    mkfifo go
}

teardown() {
    job_teardown
    [ -z "${ELSEWHERE:-}" ] || rm -rf "$ELSEWHERE"
}

# has_files DIR PATH...: exactly these files and links, at any depth.
has_files() {
    diff <(find "$1" ! -type d -printf '%P\n' | LC_ALL=C sort) <(printf '%s\n' "${@:2}")
}

# start_waiting FOLDER BEFORE [AFTER]: a run there, which waits for `release` between two scripts.
start_waiting() {
    start env -C "$1" hpcstage run "$SOURCE" -- sh -c "$2; touch ../ready; cat ../go; ${3:-}"
    wait_until 20 test -e ready
    rm ready
}

release() {
    echo >go
    finish "$PID"
    [ "$status" = 0 ]
}

added_and_changed_files_arrive() {
    run -0 hpcstage run -q pets.tar.zst -- sh -c 'cd {} && mkdir -p runs/1 empty &&
        seq 400000 >runs/1/model.pt && chmod 600 runs/1/model.pt && ln -s 1 runs/last &&
        echo more >>cat/1.txt && printf X 1<>cat/2.txt && sed -i s/first/FIRST/ dog/1.txt &&
        rm emu/1.txt && ln emu/2.txt ../../../../spare && chmod -R go-r dog && mkfifo pipe'
    contains "$output" "moved 5 files"
    contains "$output" "$PWD/pets-output"
    has_files pets-output cat/1.txt cat/2.txt dog/1.txt runs/1/model.pt runs/last
    seq 400000 | cmp - pets-output/runs/last/model.pt
    [ "$(cat pets-output/cat/* pets-output/dog/*)" = $'first cat 1\nmore\nXirst cat 2\nFIRST dog 1' ]
    [ "$(stat -c %a pets-output/runs/1/model.pt pets-output/dog)" = $'600\n711' ]
    holds "$STORE"
}

@test "added and changed files move to where run was started, and nothing else does" {
    added_and_changed_files_arrive
}

@test "the same from another file system" {
    ELSEWHERE=$(mktemp -d /dev/shm/output.XXXXXX)
    HPCSTAGE_SCRATCH=$ELSEWHERE STORE=$ELSEWHERE/hpcstage-$(id -u)
    added_and_changed_files_arrive
}

@test "a command that only reads leaves nothing, and one that fails loses nothing" {
    cd a
    hpcstage run "$SOURCE" -- chmod -R u+w {}
    tar -cf - -C .. pets | hpcstage run - -- diff -r ../pets {}
    holds .
    run -3 hpcstage run "$SOURCE" -- sh -c 'echo 1 >{}/log; exit 3'
    run -137 hpcstage run "$SOURCE" -- sh -c 'echo 2 >{}/log; kill -KILL $$'
    SLURM_JOB_ID=77 hpcstage run "$SOURCE" -- sh -c 'echo 3 >{}/log'
    [ "$(cat pets-output/log pets-output-2/log pets-output-77-*/log)" = $'1\n2\n3' ]
}

@test "so for a stream, a single file, several sources, and a folder that is moved in" {
    tar -cf - pets | hpcstage run - -- sh -c 'echo new >{}/cat/new'
    [ "$(find ./*-output -type f -exec cat {} +)" = new ]

    echo weights >model.pt
    mkdir older && echo old >older/file
    hpcstage run model.pt pets.tar.zst -- sh -c 'echo index >{1}.idx; mv older {2}'
    has_files model*-output model.pt.idx
    has_files pets-output older/file
}

@test "a kept copy is left as it was staged, or is not reused" {
    path=$(hpcstage run --keep pets.tar.zst -- sh -c 'mkdir {}/fox {}/gnu; touch {}/fox/1; echo {}')
    has_files pets-output fox/1
    diff -r pets "$path"
    run -0 hpcstage run --keep pets.tar.zst -- sh -c 'printf X 1<>{}/cat/1.txt'
    contains "$output" reused
    has_files pets-output-2 cat/1.txt
    run -0 hpcstage run pets.tar.zst -- diff -r pets {}
    lacks "$output" reused
}

@test "a member whose mode alone has changed is no output, even if the disk cannot hold its mtime" {
    for mtime in 1600000001 $((1 << 50)); do
        python3 -c 'import io, sys, tarfile
with tarfile.open("times.tar", "w") as tar:
    for name, mtime in ("a", 1500000000), ("b", int(sys.argv[1])):
        member = tarfile.TarInfo(name)
        member.size, member.mtime = 1, mtime
        tar.addfile(member, io.BytesIO(b"x"))' "$mtime"
        hpcstage run times.tar -- chmod 600 {}/a {}/b
        [ ! -e times-output ]
    done
}

@test "each sharer gets what it wrote, and takes nothing from under the other" {
    start_waiting a 'echo a >{}/early' 'cat {}/early >{}/late'
    run -0 env -C b hpcstage run "$SOURCE" -- sh -c 'echo b >{}/mine'
    contains "$output" "copied 1 file"
    has_files b pets-output/mine
    release
    [ "$(cat a/pets-output/{early,late})" = $'a\na' ]
    holds "$STORE"
}

@test "the tasks of one job deliver once, unless the other was killed" {
    export SLURM_JOB_ID=77
    start_waiting a 'touch {}/0'
    env -C a hpcstage run "$SOURCE" -- touch {}/1
    holds a
    release
    has_files a/pets-output-77-* 0 1

    start_waiting b true
    kill -KILL "$PID"
    finish "$PID"
    echo >go
    env -C b hpcstage run "$SOURCE" -- touch {}/2
    has_files b/pets-output-77-* 2
}

@test "a copy that its user has overwritten stays that user's, and the next gets its own" {
    start_waiting a 'printf X 1<>{}/cat/1.txt' 'grep -q Xirst {}/cat/1.txt'
    env -C b hpcstage run "$SOURCE" -- diff -r ../pets {}
    holds b
    release
    has_files a pets-output/cat/1.txt
    holds "$STORE"
}

@test "an overwritten file is never reused, even with its size and mtime, in scratch or with -C" {
    for where in "" "-C out"; do
        # shellcheck disable=SC2086
        path=$(in_past_session extract pets.tar.zst $where)
        touch -r "$path/dog/3.txt" stamp
        printf X 1<>"$path/dog/3.txt"
        touch -r stamp "$path/dog/3.txt"
        # shellcheck disable=SC2086
        diff -r pets "$(hpcstage extract pets.tar.zst $where)"
    done
}

@test "the output of a killed run is delivered by clean, or before the copy is reused" {
    for next in clean "run $SOURCE -- diff -r pets {}"; do
        run setsid --wait env -C a hpcstage run "$SOURCE" -- sh -c 'touch {}/model; kill -KILL $PPID'
        holds a
        # shellcheck disable=SC2086
        run -0 hpcstage $next
        contains "$output" "$PWD/a/pets-output"
        has_files a pets-output/model
        holds "$STORE"
        rm -r a/pets-output
    done
}

@test "clean delivers what was written after extract" {
    echo result >"$(env -C a hpcstage extract "$SOURCE")/result"
    hpcstage clean
    has_files a pets-output/result
    holds "$STORE"
}

@test "output that cannot be moved fails the run, and stays until it can be or is given up" {
    strand() {
        chmod 555 a
        run -1 unprivileged env -C a hpcstage run "$SOURCE" -- sh -c 'echo kept >{}/model'
        contains "$output" "cannot write in $PWD/a"
    }
    strand
    run -1 unprivileged hpcstage clean
    contains "$output" "kept 1"
    unprivileged hpcstage run pets.tar.zst -- diff -r pets {}
    [ "$(cat "$STORE"/*/data/pets/model)" = kept ]
    chmod 755 a
    hpcstage clean
    [ "$(<a/pets-output/model)" = kept ]
    holds "$STORE"

    strand
    unprivileged hpcstage clean --force
    holds "$STORE"
}

@test "a folder that cannot be read, or a starting folder that has gone, keeps the copy too" {
    run -1 unprivileged hpcstage run pets.tar.zst -- sh -c 'mkdir {}/shut; touch {}/shut/1; chmod 0 {}/shut'
    chmod 700 "$STORE"/*/data/pets/shut
    hpcstage clean
    has_files pets-output shut/1

    run -4 env -C b hpcstage run "$SOURCE" -- sh -c 'touch {}/1; rmdir ../b; exit 4'
    run -1 hpcstage clean
    ls "$STORE"/*/data/pets/1
}

@test "output survives when the copy is extracted again or mended under its user" {
    for again in --restage "--"; do
        path=$(hpcstage extract pets.tar.zst)
        echo mine | tee "$path/model" >"$path/cat/cache"
        [ "$again" = --restage ] || rm "$path/dog/1.txt"
        [ "$(hpcstage extract "$again" pets.tar.zst)" = "$path" ]
        hpcstage clean
        has_files pets-output cat/cache model
        rm -r pets-output
    done
}

@test "a link to other output by its absolute path still leads there" {
    hpcstage run pets.tar.zst -- sh -c 'mkdir -p {}/runs/1 && echo 3 >{}/runs/3.pt &&
        ln -s {}/runs/3.pt {}/runs/1/best.pt && ln -s {}/runs/1 {}/latest && ln -s /etc {}/away'
    mv pets-output moved
    [ "$(<moved/latest/best.pt)" = 3 ]
    [ "$(readlink moved/away)" = /etc ]
}

@test "what is written beside the data is output too, with or without a top folder" {
    tar -cf flat.tar -C pets cat dog
    for source in pets.tar.zst flat.tar; do
        hpcstage run --keep "$source" -- sh -c 'echo 1 >{}.cache; mkdir {}/../cat
            echo 2 >{}/../output.txt; echo 3 >{}/../lease.txt; echo 4 >{}/../cat/4.txt'
        [ "$(find "${source%%.*}-output" -type f -exec cat {} + | sort | xargs)" = "1 2 3 4" ]
        hpcstage run "$source" -- sh -c '! test -e {}.cache && diff -r pets/cat {}/cat'
    done
}

@test "with -C what a new version of the source lacks is set aside, and nothing else is" {
    mkdir -p set/{cat,dog,eel} more/set/eel && touch set/{cat/1,cat/2,dog/1,eel/1} more/set/eel/1
    tar cf set.tar set && tar cf more.tar -C more set
    hpcstage extract set.tar more.tar -C out
    hpcstage extract set.tar -C out --include cat # other options make no other version
    echo mine >out/set/cat/notes
    rm -r set/{cat/2,dog,eel} && tar cf set.tar set
    run -0 hpcstage extract set.tar -C out
    has_files out/set cat/1 cat/2 cat/notes eel/1 # cat/2 was also asked for by --include
    [ ! -e out/set/dog ]
    has_files out/.hpcstage-edits/* set/dog/1
    contains "$output" "no longer in the source"

    mkdir other && touch other/1 && tar cf set.tar other # the name alone is the same
    hpcstage extract set.tar -C out
    has_files out/set cat/1 cat/2 cat/notes eel/1
}

@test "with -C an edited member is set aside, and what the source itself changed is not" {
    hpcstage extract pets.tar.zst -C out
    echo corrected >out/pets/cat/1.txt
    run -0 hpcstage extract pets.tar.zst -C out
    diff -r pets out/pets
    kept=$(echo out/.hpcstage-edits/*)
    contains "$output" "$PWD/$kept"
    has_files "$kept" pets/cat/1.txt
    [ "$(<"$kept/pets/cat/1.txt")" = corrected ]

    rm -r out/.hpcstage-edits
    make_pack pets "the second"
    hpcstage extract pets.tar.zst -C out
    hpcstage extract pets.tar.zst -C out --restage
    holds out .hpcstage pets
    diff -r pets out/pets
}
