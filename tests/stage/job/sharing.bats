#!/usr/bin/env bats
# Staging in scratch: one copy for all, its reuse, its leases, and clean.
# shellcheck disable=SC2154,SC2016,SC2030,SC2031

load ../../support/common
load job

setup() {
    job_setup
    make_pack pets
}

teardown() {
    job_teardown
}

@test "data goes into a private folder, and extract says who must clean up" {
    run -0 --separate-stderr hpcstage extract pets.tar.zst
    [[ $output == "$STORE"/pets-*/pets ]]
    diff -r pets "$output"
    [ "$(stat -c %a "$STORE")" = 700 ]
    contains "$stderr" 'run `hpcstage clean`'

    run -0 env -u HPCSTAGE_SCRATCH SLURM_TMPDIR="$PWD/scratch" hpcstage extract pets.tar.zst
    contains "$output" reused
    lacks "$output" clean
}

@test "a single file's path is its copy" {
    echo weights >model.pt
    path=$(hpcstage extract model.pt)
    [[ $path == "$STORE"/*/model.pt ]]
    cmp model.pt "$path"
}

@test "--json describes each data set" {
    run -0 --separate-stderr hpcstage extract --json pets.tar.zst pets
    python3 - "$output" <<'END'
import json, os, sys
result = json.loads(sys.argv[1])
assert result["nodes"] == 1
assert [each["source"] for each in result["datasets"]] == ["pets.tar.zst", "pets"]
for each in result["datasets"]:
    assert (each["files"], each["bytes"], each["reused"]) == (12, 144, False)
    assert sorted(os.listdir(each["path"])) == ["cat", "dog", "emu"]
END
}

@test "sixteen racing tasks share one copy, with flock and on Lustre without" {
    race 16 extract pets.tar.zst
    [ "$extractions" = 1 ]
    diff -r pets "$path"
    hpcstage clean

    export LD_PRELOAD=$SHIM SHIM_LUSTRE=$PWD SHIM_NO_FLOCK=1
    race 16 extract pets.tar.zst
    [ "$extractions" = 1 ]
    diff -r pets "$path"
    hpcstage clean
    holds "$STORE"
}

@test "a changed pack, a changed folder and other options each get a copy of their own" {
    from_pack=$(hpcstage extract pets.tar.zst)
    from_folder=$(hpcstage extract pets)
    [ "$(hpcstage extract pets)" = "$from_folder" ]
    holds "$(hpcstage extract pets.tar.zst --exclude cat/)" dog emu

    cp -a pets before
    make_pack pets FIRST
    diff -r pets "$(hpcstage extract pets.tar.zst)"
    diff -r pets "$(hpcstage extract pets)"
    diff -r before "$from_pack"
    diff -r before "$from_folder"
}

@test "a thinned copy that is in use is mended in place, and one that is not is replaced" {
    path=$(hpcstage extract pets.tar.zst)
    rm "$path/cat/3.txt"
    touch "$path/cache"
    [ "$(hpcstage extract pets.tar.zst)" = "$path" ]
    diff -r -x cache pets "$path"
    [ -e "$path/cache" ]
    hpcstage clean

    in_past_session extract pets.tar.zst
    rm "$path/cat/3.txt"
    touch "$path/cache"
    [ "$(hpcstage extract pets.tar.zst)" = "$path" ]
    diff -r pets "$path"
}

@test "the next extraction, of any source, clears a killed one's work" {
    make_pack toys
    start_paused extract pets.tar.zst
    kill -KILL "$PID"
    finish "$PID"
    run ! no_leftovers "$STORE"
    hpcstage extract toys.tar.zst
    no_leftovers "$STORE"
    lacks "$(ls "$STORE")" pets
}

@test "a task that waits takes over from a killed extractor" {
    start_paused extract pets.tar.zst
    first=$PID
    start hpcstage extract pets.tar.zst >path
    kill -KILL "$first"
    finish "$PID"
    [ "$status" = 0 ]
    diff -r pets "$(<path)"
    no_leftovers "$STORE"
}

@test "a failure publishes nothing, and gives back the sources before it" {
    tar -czf - pets | head -c -20 >cut.tar.gz
    run -1 --separate-stderr hpcstage extract pets.tar.zst cut.tar.gz
    [ -z "$output" ]
    contains "$stderr" cut.tar.gz
    holds "$STORE"
}

@test "a salvaged copy is printed, fails, and is never taken for a whole one" {
    mkdir noise
    head -c 3M /dev/urandom | split -b 100K - noise/
    hpcstage pack -q noise -o noise.tar.zst
    printf damage | dd of=noise.tar.zst bs=1 seek=1500000 conv=notrunc status=none
    for _ in 1 2; do
        run -1 --separate-stderr hpcstage extract noise.tar.zst --salvage
        contains "$stderr" "the rest is damaged"
        cmp noise/aa "$output/aa"
    done
    run -1 --separate-stderr hpcstage extract noise.tar.zst
    [ -z "$output" ]
}

@test "many sources fit under a low limit on descriptors" {
    for i in $(seq 80); do
        echo "$i" >"file$i.txt"
    done
    (ulimit -n 64 && hpcstage extract file?.txt file??.txt >paths)
    diff <(seq 80) <(xargs cat <paths)
}

@test "clean ends the caller's own leases and those of ended sessions, and nothing else" {
    make_pack toys
    hpcstage extract pets.tar.zst
    in_past_session extract toys.tar.zst
    hpcstage extract pets.tar.zst -C scratch/mine
    mkdir "$STORE/notes"
    run -0 --separate-stderr hpcstage clean --json
    contains "$output" '"removed": 2,'
    holds "$STORE" notes
    diff -r pets scratch/mine/pets
}

@test "clean keeps what another session holds, even after its leader has gone" {
    setsid --wait bash -c 'hpcstage extract pets.tar.zst >path; sleep 60 & echo $! >pid' \
        >/dev/null 2>&1 3>&-
    STARTED+=("$(<pid)")
    run -0 hpcstage clean
    contains "$output" "the session of process"
    diff -r pets "$(<path)"

    kill "$(<pid)"
    STARTED=()
    cleaned() { hpcstage clean -q && [ ! -e "$(<path)" ]; }
    wait_until 10 cleaned
}

@test "one task's clean leaves the data to a sibling that still runs" {
    mkfifo go
    start bash -c 'data=$(hpcstage extract pets.tar.zst | tail -1); touch ready; read -r <go
        diff -r pets "$data" && hpcstage clean'
    wait_until 20 test -e ready
    bash -c 'hpcstage extract pets.tar.zst && hpcstage clean'
    echo >go
    finish "$PID"
    [ "$status" = 0 ]
    holds "$STORE"
}

@test "a script's clean leaves the data of the script that started it" {
    make_pack toys
    path=$(hpcstage extract pets.tar.zst)
    bash -c 'trap "hpcstage clean" EXIT; hpcstage extract toys.tar.zst'
    diff -r pets "$path"
    lacks "$(ls "$STORE")" toys
    bash -c 'hpcstage clean; true'
    holds "$STORE"
}

@test "clean leaves an extraction that is under way" {
    start_paused extract pets.tar.zst >path
    run -0 hpcstage clean
    contains "$output" "kept 1"
    kill -CONT "$PID"
    finish "$PID"
    diff -r pets "$(<path)"
}

@test "a job's lease is live while Slurm cannot say otherwise" {
    path=$(SLURM_JOB_ID=77 in_past_session extract pets.tar.zst)
    run -0 env PATH=/nowhere "$HPC_BUILD/hpcstage" clean
    contains "$output" "job 77 is using it"
    diff -r pets "$path"
    SLURM_JOB_ID=77 hpcstage clean
    holds "$STORE"
}

@test "a lease from a later release is respected, and a damaged one is not" {
    path=$(in_past_session extract pets.tar.zst)
    printf 'hpcstage lease\n\2\0\0\0' >"$path/../../lease.later"
    run -0 hpcstage clean
    contains "$output" "a later hpcstage is using it"
    : >"$path/../../lease.later"
    hpcstage clean
    holds "$STORE"
}

@test "read-only folders in the data are staged, mended and removed without root" {
    chmod -R a-w pets
    tar -cf shut.tar pets
    path=$(unprivileged hpcstage extract shut.tar)
    unprivileged hpcstage run shut.tar --restage -- diff -r pets {}
    [ "$(stat -c %a "$path/cat")" = 555 ]
    unprivileged hpcstage clean
    holds "$STORE"
    unprivileged hpcstage run shut.tar -- true
    holds "$STORE"
}

@test "a link or an open folder under the store's name is passed over" {
    mkdir -p scratch bait/pets-0123456789abcdef
    chmod 700 bait
    ln -s ../bait "$STORE"
    mkdir -m 777 "$STORE-1"
    [[ $(hpcstage extract pets.tar.zst) == "$STORE-2"/* ]]
    hpcstage clean
    holds bait pets-0123456789abcdef
    holds "$STORE-1"
    holds "$STORE-2"
}

@test "a shared folder is used only when the user names it" {
    mkdir scratch
    export LD_PRELOAD=$SHIM SHIM_LUSTRE=/
    [ "$(hpcstage scratch)" = "$PWD/scratch" ]
    run -125 env -u HPCSTAGE_SCRATCH SLURM_TMPDIR="$PWD/scratch" hpcstage run pets.tar.zst -- touch ran
    contains "$output" "\$SLURM_TMPDIR ($PWD/scratch): lustre, which is shared"
    contains "$output" "/tmp: lustre"
    contains "$output" "\$PBS_JOBFS: not set"
    contains "$output" HPCSTAGE_SCRATCH
    [ ! -e ran ]
    holds scratch
}

@test "a named scratch that will not do is an error, not a reason to go elsewhere" {
    touch scratch
    run -1 hpcstage extract pets.tar.zst
    contains "$output" "$PWD/scratch): cannot be written: Not a directory"
    lacks "$output" /dev/shm
}
