#!/usr/bin/env bats
# pack, extract into scratch and a merge with -C, with each call in turn going wrong.
# shellcheck disable=SC2154

load ../support/common
load ../stage/job/job
load sweep

KINDS=(ENOSPC EDQUOT EIO short kill memory)

setup() {
    job_setup
    mkdir -p pets/cat pets/dog
    echo new cat >pets/cat/1
    echo new dog >pets/dog/1
    ln -s cat/1 pets/link
    hpcstage pack -q pets -o pets.tar.zst >/dev/null
}

teardown() {
    job_teardown
}

# sweep_all PREPARE JUDGE ARGUMENT...
sweep_all() {
    local kind
    for kind in "${KINDS[@]}"; do
        sweep hpcstage "$kind" "$1" "$2" hpcstage -j 1 "${@:3}"
    done
}

# An error must speak of the user's own paths.
names_no_hidden_path() {
    local line
    while read -r line; do
        [[ $line != *error:*.hpctmp.* || $line == *.lock* ]] || sweep_failed
    done <"$BATS_TEST_TMPDIR/said"
}

# has_only DIR NAME...: like `holds`, without starting a process.
has_only() {
    local -r GLOBIGNORE=.:..
    local found=("$1"/*) wanted=("${@:2}")
    [ -e "${found[0]}" ] || found=()
    [ "${found[*]##*/}" = "${wanted[*]}" ] || {
        echo "$1 has ${found[*]##*/}"
        return 1
    }
}

old_pack() {
    echo old >box/pets.tar.zst
}

pack_is_old_or_new() {
    names_no_hidden_path
    cmp -s pets.tar.zst box/pets.tar.zst || [[ $1 != 0 && $(<box/pets.tar.zst) == old ]]
    if ! has_only box pets.tar.zst; then
        # A lock's file is removed only by one who is sure to hold it.
        [[ $1 == 137 || $(<"$BATS_TEST_TMPDIR/struck") == @(unlink|flock|fstat|lstat) ]]
        hpcstage pack -q -j 1 pets -o box >/dev/null
        cmp pets.tar.zst box/pets.tar.zst
        has_only box pets.tar.zst
    fi
}

@test "pack leaves the old pack or the new one, and no leftovers past the next run" {
    mkdir box
    sweep_all old_pack pack_is_old_or_new pack pets -o box
}

empty_scratch() {
    [ ! -e scratch ] || rm -r scratch
}

copy_is_whole_or_absent() {
    names_no_hidden_path
    [[ $1 != 0 && ! -e $COPY/data ]] || diff -r --no-dereference pets "$COPY/data/pets"
    if [ "$1" = 1 ]; then
        [ ! -e "$COPY" ]
    else
        hpcstage extract -q -j 1 pets.tar.zst >/dev/null
        diff -r --no-dereference pets "$COPY/data/pets"
        no_leftovers scratch
        hpcstage clean -q
        has_only "$STORE"
    fi
}

@test "a copy in scratch is whole or absent, and the next run completes it" {
    COPY=$(hpcstage extract -q pets.tar.zst)
    COPY=${COPY%/data/pets}
    sweep_all empty_scratch copy_is_whole_or_absent extract pets.tar.zst
}

old_folder() {
    rm -rf out
    cp -a old out
}

files_are_old_or_new() {
    names_no_hidden_path
    [[ $(<out/pets/cat/1) == @(old|new)\ cat && $(<out/pets/cat/mine) == mine ]]
    [[ ! -e out/pets/dog || $(<out/pets/dog/1) == "new dog" ]]
    [ "$1" != 0 ] || diff -r --no-dereference merged out/pets
    hpcstage extract -q -j 1 "$SOURCE" -C out >/dev/null
    diff -r --no-dereference merged out/pets
    has_only out .hpcstage pets
}

prepare_merge() {
    SOURCE=$1
    mkdir -p old/pets/cat
    echo old cat >old/pets/cat/1
    echo mine >old/pets/cat/mine
    cp -a pets merged
    cp old/pets/cat/mine merged/cat
}

@test "a merge leaves each file old or new, and the next run completes it" {
    prepare_merge pets.tar.zst
    sweep_all old_folder files_are_old_or_new extract pets.tar.zst -C out
}

# What is written does not depend on the source, so the other readers get their own faults only.
member_is_right() {
    [[ $1 != 0 || $(<"$BATS_TEST_TMPDIR/said") == "new cat" ]]
}

@test "a compressed tar, a zip and inner archives are read right or not at all" {
    need zip
    zip -qry pets.zip pets
    tar -czf outer.tgz pets.zip
    for kind in EIO short memory; do
        sweep hpcstage $kind true member_is_right \
            hpcstage cat -q -j 1 --nested outer.tgz pets/pets/cat/1
    done
}

no_output() {
    rm -rf out
}

out_is_right_or_absent() {
    if [ "$1" = 0 ]; then cmp "${COMPARED[@]}"; else [ ! -e out ]; fi
}

@test "two threads that share a large file stop together" {
    seq 200000 >large
    hpcstage pack -q large --level 0 >/dev/null
    for kind in EIO short; do
        COMPARED=(large.tar.zst out)
        sweep hpcstage $kind no_output out_is_right_or_absent hpcstage pack -j 2 large --level 0 -o out
        COMPARED=(large out/large)
        sweep hpcstage $kind no_output out_is_right_or_absent hpcstage extract -j 2 large.tar.zst -C out
    done
}
