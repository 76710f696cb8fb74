#!/usr/bin/env bats
# hpcstage extract -C
# shellcheck disable=SC2154,SC2030,SC2031

load ../../support/common
load job

setup() {
    job_setup
    make_pack pets
}

teardown() {
    job_teardown
}

@test "members land where tar puts them, beside one bookkeeping file" {
    run -0 --separate-stderr hpcstage extract pets.tar.zst -C new/out
    [ "$output" = "$PWD/new/out/pets" ]
    contains "$stderr" "staged 12 files"
    diff -r pets new/out/pets
    holds new out
    holds new/out .hpcstage pets
    [ -f new/out/.hpcstage ]
    [ "$(stat -c %a new/out)" = 755 ]
}

@test "the path is the folder itself for loose members, and a filter never changes it" {
    tar -cf loose.tar -C pets cat dog
    [ "$(hpcstage extract loose.tar -C a)" = "$PWD/a" ]
    [ "$(hpcstage extract loose.tar -C b --include cat/)" = "$PWD/b" ]
    holds b .hpcstage cat
    [ "$(hpcstage extract pets.tar.zst -C c --include dog/)" = "$PWD/c/pets" ]
    holds c/pets dog
}

@test "a repeated run writes nothing, unless told to restage" {
    hpcstage extract pets.tar.zst -C out
    before=$(stat -c '%i %z' out/pets/cat/1.txt out)
    run -0 hpcstage extract pets.tar.zst -C out
    contains "$output" "reused 12 files"
    [ "$(stat -c '%i %z' out/pets/cat/1.txt out)" = "$before" ]

    echo scribble >out/pets/cat/1.txt
    hpcstage extract pets.tar.zst -C out --restage
    diff -r pets out/pets
}

@test "a file that went missing or was replaced comes back, and added ones stay" {
    hpcstage extract pets.tar.zst -C out
    echo cache >out/pets/cat/labels.cache
    contains "$(hpcstage extract pets.tar.zst -C out 2>&1)" reused

    for harm in 'rm out/pets/cat/2.txt' 'rm -r out/pets/emu' 'sed -i s/first/x/ out/pets/dog/1.txt'; do
        $harm
        contains "$(hpcstage extract pets.tar.zst -C out 2>&1)" staged
        diff -r -x labels.cache pets out/pets
    done
    [ -f out/pets/cat/labels.cache ]
}

@test "several sources share a folder, and one that another overwrote is extracted again" {
    make_pack toys
    run -0 --separate-stderr hpcstage extract pets.tar.zst toys.tar.zst -C out
    [ "$output" = "$PWD/out/pets"$'\n'"$PWD/out/toys" ]
    contains "$(hpcstage extract pets.tar.zst toys.tar.zst -C out 2>&1)" "reused 24 files"

    make_data later/pets second
    tar -cf later.tar --mtime=@1000000000 -C later pets # newer files would be kept, as edits
    hpcstage extract later.tar -C out
    diff -r later/pets out/pets
    hpcstage extract pets.tar.zst -C out
    diff -r pets out/pets
    holds out .hpcstage pets toys
}

@test "merging keeps the user's files and folder modes, and replaces a link rather than follow it" {
    mkdir -p out/pets/cat
    chmod 700 out/pets/cat
    echo mine >out/pets/cat/mine.txt
    echo precious >outside
    ln -s "$PWD/outside" out/pets/cat/1.txt
    hpcstage extract pets.tar.zst -C out
    diff -r -x mine.txt pets out/pets
    [ "$(cat out/pets/cat/mine.txt outside)" = $'mine\nprecious' ]
    [ "$(stat -c %a out/pets/cat)" = 700 ]
}

@test "an obstacle stops the merge before anything moves" {
    mkdir elsewhere
    for obstacle in 'ln -s ../../elsewhere out/pets/emu' 'touch out/pets/emu' \
        'mkdir -p out/pets/emu/4.txt'; do
        rm -rf out before
        mkdir -p out/pets/cat
        echo old >out/pets/cat/1.txt
        $obstacle
        cp -a out before
        run -1 hpcstage extract pets.tar.zst -C out
        contains "$output" "pets.tar.zst"
        contains "$output" "out/pets/emu"
        contains "$output" "move it away"
        diff -r --no-dereference before out
        holds elsewhere
    done
}

@test "a cut archive or a missing source publishes nothing" {
    head -c -20 pets.tar.zst >cut.tar.zst
    tar -czf - pets | head -c -20 >cut.tar.gz
    mkdir box
    make_data old/pets old
    cp -a old before
    for source in cut.tar.zst cut.tar.gz missing.tar; do
        run -1 --separate-stderr hpcstage extract "$source" -C box/out
        [ -z "$output" ]
        contains "$stderr" "$source"
        holds box
        run -1 hpcstage extract "$source" -C old
        diff -r before old
    done
    run -1 hpcstage extract pets.tar.zst missing.tar -C box/out
    holds box
}

@test "a destination that is no folder, or cannot be written, is named" {
    touch file
    run -1 hpcstage extract pets.tar.zst -C file
    contains "$output" "$PWD/file: Not a directory"
    mkdir -m 555 shut
    run -1 unprivileged hpcstage extract pets.tar.zst -C shut
    contains "$output" "$PWD/shut: Permission denied"
    run -2 hpcstage extract pets.tar.zst -C ''
}

@test "a whole copy in a folder that we may not write is reused" {
    hpcstage extract pets.tar.zst -C out
    chmod 555 out
    run -0 unprivileged hpcstage extract pets.tar.zst -C out
    contains "$output" reused
}

@test "the bookkeeping name never costs anyone a file" {
    mkdir out
    echo mine >out/.hpcstage
    run -1 hpcstage extract pets.tar.zst -C out
    contains "$output" "out/.hpcstage was not written by hpcstage"
    [ "$(cat out/.hpcstage)" = mine ]

    tar -cf clash.tar -C out .hpcstage -C ../pets cat
    run -1 hpcstage extract clash.tar -C a
    contains "$output" "--exclude /.hpcstage"
    hpcstage extract clash.tar -C a --exclude /.hpcstage

    hpcstage extract pets.tar.zst -C b
    tar -cf again.tar -C b .hpcstage pets
    hpcstage extract again.tar -C c
    contains "$(hpcstage extract again.tar -C c 2>&1)" reused
}

@test "stdin is extracted every time" {
    tar -cf - pets | hpcstage extract - -C out
    diff -r pets out/pets
    make_data pets second
    tar -cf - pets | hpcstage extract - -C out
    diff -r pets out/pets
}

@test "read-only folders arrive, merge and keep their modes without root" {
    chmod -R a-w pets
    tar -cf shut.tar pets
    mkdir out
    unprivileged hpcstage extract shut.tar -C out
    unprivileged hpcstage extract shut.tar -C out --restage
    diff -r pets out/pets
    [ "$(stat -c %a out/pets out/pets/cat)" = $'555\n555' ]
    no_leftovers out
}

@test "sixteen racing runs extract once, with flock, with it refused, and on Lustre" {
    for setting in NOTHING=1 SHIM_NO_FLOCK=1 "SHIM_LUSTRE=$PWD"; do
        rm -rf box
        mkdir -p box/there
        for dir in box/new box/there; do
            (
                export LD_PRELOAD=$SHIM "${setting?}"
                race 16 extract pets.tar.zst -C "$dir"
                [ "$extractions" = 1 ]
            )
            diff -r pets "$dir/pets"
        done
        no_leftovers box
    done
}

@test "nothing shows during the work, and a folder that is made meanwhile is merged into" {
    start_paused extract pets.tar.zst -C out
    [ ! -e out ]
    mkdir out
    touch out/mine
    kill -CONT "$PID"
    finish "$PID"
    [ "$status" = 0 ]
    diff -r pets out/pets
    holds out .hpcstage mine pets
    no_leftovers .
}

@test "a run that waits for another can be stopped" {
    start_paused extract pets.tar.zst -C out
    run -143 timeout --preserve-status 0.3 hpcstage extract pets.tar.zst -C out
    kill -CONT "$PID"
    finish "$PID"
    [ "$status" = 0 ]
    diff -r pets out/pets
}

@test "a folder that was swapped for an older one with the same names is extracted again" {
    make_data older/pets older
    hpcstage extract pets.tar.zst -C out
    mv out/pets/dog away
    mv older/pets/dog out/pets
    hpcstage extract pets.tar.zst -C out
    diff -r pets out/pets
}

@test "on shared storage, only data that has reached the servers gets a receipt" {
    export LD_PRELOAD=$SHIM SHIM_NO_FLUSH=1
    hpcstage extract pets.tar.zst -C local
    holds local .hpcstage pets
    SHIM_LUSTRE=$PWD run -0 hpcstage extract pets.tar.zst -C shared
    contains "$output" "will not be reused"
    holds shared pets
}

@test "a merge gives a read-only folder back its very mode, whatever the umask" {
    mkdir -p out/pets/cat
    chmod 575 out/pets/cat
    umask 077
    unprivileged hpcstage extract pets.tar.zst -C out
    diff -r pets out/pets
    [ "$(stat -c %a out/pets/cat)" = 575 ]
}

@test "a folder is not copied onto itself" {
    before=$(stat -c %i pets/cat/1.txt)
    for source in pets ./pets/ pets/cat/..; do
        run -1 hpcstage extract $source -C .
        contains "$output" "onto itself"
    done
    [ "$(stat -c %i pets/cat/1.txt)" = "$before" ]
}

@test "an error names the archive and the member, not the hidden folder" {
    head -c 100K /dev/urandom >pets/dog/large
    tar -cf work pets
    for dir in new .; do
        run -1 bash -c "ulimit -f 50 && exec hpcstage extract work -C $dir"
        contains "$output" "cannot stage work: cannot write $(realpath $dir)/pets/dog/large: File too large"
    done
}

@test "a link or an empty file under the bookkeeping name is neither read nor dropped" {
    mkdir link empty
    ln -s /dev/null link/.hpcstage
    touch empty/.hpcstage
    for dir in link empty; do
        tar -cf clash.tar -C $dir .hpcstage -C ../pets cat
        run -1 hpcstage extract clash.tar -C out
        contains "$output" "--exclude /.hpcstage"
    done
}

@test "a pack of a folder that is being extracted into takes none of that work" {
    mkdir out
    start_paused extract pets.tar.zst -C out
    hpcstage pack out
    run -0 hpcstage list out.tar.zst
    lacks "$output" hpctmp
}

@test "tar's habits get the command that does the same" {
    for habit in '-xzf a.tgz' 'xvf a.tar' 'extract -xf a.tar' 'untar a.tar' a.tgz; do
        read -ra words <<<"$habit"
        run -2 hpcstage "${words[@]}"
        contains "$output" "hpcstage extract ARCHIVE"
    done
    run -2 hpcstage -czf a.tgz pets
    contains "$output" "hpcstage pack DIR"
    run -2 hpcstage tvf a.tar
    contains "$output" "hpcstage list ARCHIVE"
    run -2 hpcstage extract -f a.tar
    contains "$output" "without -f"
    run -2 hpcstage pack pets -o a.tar.gz
    contains "$output" "end the name with .tar.zst"
    run -1 hpcstage extract pets.tar.zst out
    contains "$output" "a destination takes -C DIR"
    run -2 hpcstage run pets.tar.zst sh -c true
    contains "$output" "put -- before"
}
