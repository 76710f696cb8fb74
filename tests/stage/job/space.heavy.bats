#!/usr/bin/env bats
# Too little room, on a small tmpfs that only the test can see.
# shellcheck disable=SC2154,SC2016

load ../../support/common
load job

setup() {
    need_root "mount a small file system"
    need unshare nsenter
    unshare --mount true || skip "cannot make a mount namespace here"
    job_setup
    mkdir scratch
}

teardown() {
    [ -z "${STORE:-}" ] || job_teardown
}

# mount_small OPTIONS [DIR]: `inside` then runs commands that see it.
mount_small() {
    start unshare --mount sh -c 'mount -t tmpfs -o "$1" small "$2" && touch mounted && exec sleep 120' \
        - "$1" "${2:-scratch}"
    KEEPER=$PID
    wait_until 20 test -e mounted
}

inside() {
    nsenter --target "$KEEPER" --mount --wd "$@"
}

hpcstage_inside() {
    inside hpcstage "$@"
}

files_inside() {
    inside find "$1" -type f
}

@test "too few bytes are told before anything is written" {
    mount_small size=4m
    make_large_pack big 6
    run -1 hpcstage_inside extract big.tar.zst
    contains "$output" "big.tar.zst"
    contains "$output" "the data needs 6.3 MB, and 4.2 MB is free"
    contains "$output" "--include"
    run -1 hpcstage_inside extract big.tar.zst -C scratch/out
    contains "$output" "big.tar.zst: no room in $PWD/scratch/out: the data needs 6.3 MB"
    [ -z "$(inside ls -A scratch)" ]
    hpcstage_inside extract big.tar.zst --include 'parta[ab]'
}

@test "too few inodes are too" {
    mount_small nr_inodes=12
    make_pack pets
    run -1 hpcstage_inside extract pets.tar.zst
    contains "$output" "16 inodes, and 11 are free"
}

@test "a stream that fills the disk leaves nothing, and what was there is intact" {
    mount_small size=4m
    make_large_pack big 6
    tar -czf big.tar.gz big
    run -1 hpcstage_inside extract big.tar.gz
    contains "$output" "big.tar.gz"
    contains "$output" "No space left on device"
    [ -z "$(files_inside scratch)" ]

    inside sh -c 'mkdir scratch/big && echo old >scratch/big/partaa'
    run -1 hpcstage_inside extract big.tar.gz -C scratch
    [ "$(files_inside scratch)" = scratch/big/partaa ]
    [ "$(inside cat scratch/big/partaa)" = old ]
}

@test "eviction takes the least recently used copy that nobody holds, and no more" {
    mount_small size=10m
    for name in held old recent new; do
        make_large_pack $name 3
    done
    held=$(hpcstage_inside extract held.tar.zst)
    recent=$(hpcstage_inside run --keep recent.tar.zst -- echo {})
    old=$(hpcstage_inside run --keep old.tar.zst -- echo {})
    sleep 0.02
    hpcstage_inside run --keep recent.tar.zst -- true
    new=$(hpcstage_inside extract new.tar.zst)
    inside diff -r held "$held"
    inside diff -r recent "$recent"
    inside diff -r new "$new"
    inside test ! -e "$old"

    make_large_pack big 6
    run -1 hpcstage_inside extract big.tar.zst
    inside diff -r recent "$recent"
}

@test "a stream that does not tell its size evicts and tries again" {
    mount_small size=5m
    make_large_pack old 3
    make_large_pack new 3
    tar -czf new.tar.gz new
    hpcstage_inside run --keep old.tar.zst -- true
    hpcstage_inside run new.tar.gz -- diff -r new {}
}

@test "a stream that outgrows one scratch moves on to the next, where later runs find it" {
    mount_small size=4m
    inside sh -c 'mkdir scratch/same larger && mount -t tmpfs -o size=16m larger larger'
    make_large_pack big 6
    tar -czf big.tar.gz big
    unset HPCSTAGE_SCRATCH
    export SLURM_TMPDIR=$PWD/scratch L_SCRATCH=$PWD/scratch/same TMPDIR=$PWD/larger

    run -0 --separate-stderr hpcstage_inside extract big.tar.gz
    [[ $stderr == *"No space left on device; moving on to $TMPDIR/"*"run \`hpcstage clean"* ]]
    inside diff -r big "$output"
    [ -z "$(files_inside scratch)" ]
    run -0 hpcstage_inside extract big.tar.gz
    lacks "$output" "No space"
    contains "$output" "reused 6 files"

    run -1 hpcstage_inside extract - < <(cat big.tar.gz)
    lacks "$output" "moving on"
}

@test "so does one that outgrows the job's memory" {
    mount_small size=100m
    make_large_pack big 8
    tar -czf big.tar.gz big
    mkdir disk
    [ "$(stat -fc %T disk)" != tmpfs ] || skip "the tests' own folder is in memory"
    unset HPCSTAGE_SCRATCH
    SLURM_MEM_PER_NODE=6 SLURM_TMPDIR=$PWD/scratch L_SCRATCH=$PWD/disk \
        run -0 hpcstage_inside run big.tar.gz -- diff -r big {}
    contains "$output" "the job can spare; moving on to $PWD/disk/"
}

@test "racing tasks agree on a scratch that one copy nearly fills, even if it takes an eviction" {
    mount_small size=24m
    make_large_pack old 20
    make_large_pack new 20
    hpcstage_inside run --keep old.tar.zst -- true
    inside bash -c 'for i in $(seq 16); do hpcstage extract -q new.tar.zst & done; wait' >paths
    [ "$(wc -l <paths)" = 16 ]
    inside diff -r new "$(sort -u paths)"
}

@test "clean works when no byte and no inode is free" {
    mount_small size=1m,nr_inodes=40
    make_pack pets
    path=$(hpcstage_inside extract pets.tar.zst)
    run ! inside sh -c 'cat /dev/zero >scratch/filler; cd scratch; touch $(seq 40)'
    hpcstage_inside clean
    inside test ! -e "$path"
}

@test "a tmpfs counts against the job's memory, whether the source tells its size or not" {
    mount_small size=100m
    make_large_pack big 8
    tar -czf big.tar.gz big
    for source in big.tar.zst big.tar.gz; do
        SLURM_MEM_PER_NODE=6 run -1 hpcstage_inside extract $source
        contains "$output" "the job can spare"
        contains "$output" "--mem"
        [ -z "$(files_inside scratch)" ]
    done
    SLURM_MEM_PER_CPU=6 SLURM_CPUS_ON_NODE=2 run -0 hpcstage_inside extract big.tar.zst
    contains "$output" "is in memory, and takes 8.4 MB"
}

@test "a merge into another file system is refused before anything moves" {
    make_pack pets
    mkdir -p out/pets/emu
    mount_small size=1m out/pets/emu
    run -1 hpcstage_inside extract pets.tar.zst -C out
    contains "$output" "out/pets/emu is on another file system"
    [ -z "$(files_inside out)" ]
}

@test "so is a merge into a colleague's folder that we may not write" {
    make_pack pets
    make_data out/pets old
    chown 4242 out/pets/emu
    cp -a out before
    run -1 unprivileged hpcstage extract pets.tar.zst -C out
    contains "$output" "cannot write in $PWD/out/pets/emu: Permission denied"
    diff -r before out
}

@test "eviction moves a past job's output out first, and spares a copy whose output cannot go" {
    mount_small size=5m
    make_large_pack old 3
    make_large_pack new 3
    mkdir home
    path=$(inside env -C home setsid --wait hpcstage extract ../old.tar.zst)
    inside cp -r old/partaa "$path/model"
    rmdir home
    run -1 hpcstage_inside extract new.tar.zst
    inside cmp old/partaa "$path/model"

    mkdir home
    inside diff -r new "$(hpcstage_inside extract new.tar.zst)"
    cmp old/partaa home/old-output/model
}

@test "where only a part of the output fits, that part moves and the rest stays" {
    make_pack pets
    mkdir home
    mount_small size=1m home
    run -1 inside env -C home hpcstage run ../pets.tar.zst -- \
        bash -c 'seq 400000 | tee {}/large{,2,3,4} >/dev/null; seq 200 | split -l 1 - {}/score'
    contains "$output" "No space left"
    [ "$(inside sh -c 'cat home/pets-output/*')" = "$(seq 200)" ]
    seq 400000 | cmp - "$STORE"/*/data/pets/large
}
