#!/usr/bin/env bats
# Each site's scratch, laid out on the nodes of a real Slurm, and the example job scripts.
# shellcheck disable=SC2154,SC2016

load ../../support/common
load job
load cluster

setup_file() {
    cluster_setup_file
    [ -z "$NO_CLUSTER" ] || return 0
    cat >"$SHARED/bin/python" <<'END'
#!/bin/sh
diff -r pets "$3" && echo "$(hostname) ran $1 on $3" || exit
[ "$4" != --out ] || echo "$(hostname) wrote in $5"
[ "$4" != --out ] || echo done >"$5/$1.$(hostname)"
END
    chmod 755 "$SHARED/bin/python"
}

teardown_file() {
    cluster_teardown_file
}

setup() {
    cluster_setup
}

teardown() {
    cluster_teardown
}

# on_n1 [VARIABLE=VALUE...] CMD...: as the student, in what looks like job 7.
on_n1() {
    "$CLUSTER" user "$SHARED" n1 env SLURM_JOB_ID=7 "$@"
}

# example NAME: runs examples/jobs/NAME.sh as it is, on a partition that we have.
example() {
    cp "$HPC_SOURCE/examples/jobs/$1.sh" .
    job_ends_with 0 --partition=all "$1.sh" pets.tar.zst </dev/null
    nodes_are_clean
}

@test "every site's convention is found, in order" {
    places=(/v/slurm /local/scratch/student/slrmtmp.7 /flash/scratch /v/sherlock-job /v/sherlock /v/csc
        /lscratch/7 /mnt/bb/student /scratch/student/job_7 /v/psc /v/dod /v/nci /v/tmp)
    variables=(SLURM_TMPDIR=/v/slurm L_SCRATCH_JOB=/v/sherlock-job L_SCRATCH=/v/sherlock
        LOCAL_SCRATCH=/v/csc LOCAL=/v/psc LOCALWORKDIR=/v/dod PBS_JOBFS=/v/nci TMPDIR=/v/tmp/)
    on n1 "install -d -o student ${places[*]}"
    for place in "${places[@]}"; do
        [ "$(on_n1 "${variables[@]}" hpcstage scratch)" = "$place" ]
        on n1 "rmdir $place"
    done
    [ "$(on_n1 "${variables[@]}" hpcstage scratch)" = /tmp ]
    [ "$(on_n1 LD_PRELOAD=../../bin/shim.so SHIM_LUSTRE=/tmp hpcstage scratch)" = /dev/shm ]
}

@test "scratch -v and --json say why each place was passed over" {
    make_large_pack big 4
    local_disk 2m
    on n1 'install -d -m 777 /flash/scratch; install -d /local/shut
        install -d -o 4242 -m 1777 /local/theirs; ln -s /tmp /local/link; chown -h 4242 /local/link'
    variables=(SLURM_TMPDIR=/local L_SCRATCH_JOB=/local/shut L_SCRATCH=/local/theirs
        LOCAL_SCRATCH=/local/link LOCAL=here LOCALWORKDIR=/nowhere)
    run -0 --separate-stderr on_n1 "${variables[@]}" hpcstage scratch -v big.tar.zst
    [ "$output" = /tmp ]
    contains "$stderr" '$SLURM_TMPDIR (/local): tmpfs, the data needs 4.2 MB, and 2.1 MB is free'
    contains "$stderr" '/flash/scratch: another user could swap the data, through /flash/scratch'
    contains "$stderr" '(/local/shut): cannot be written: Permission denied'
    contains "$stderr" 'swap the data, through /local/theirs'
    contains "$stderr" 'swap the data, through /local/link'
    contains "$stderr" '(here): not an absolute path'
    contains "$stderr" '(/nowhere): does not exist'
    contains "$stderr" 'hpcstage: using /tmp: tmpfs'

    on_n1 "${variables[@]}" hpcstage scratch --json big.tar.zst | python3 -c '
import json, sys
result = json.load(sys.stdin)
assert (result["path"], result["file_system"], result["cleaned"]) == ("/tmp", "tmpfs", False)
assert result["candidates"][0] == {"name": "$SLURM_TMPDIR", "verdict": "small", "path": "/local"}'
}

@test "another user who takes our folder's name first gets nothing" {
    on n1 'install -d -o 4242 -m 777 /tmp/hpcstage-4711 /tmp/hpcstage-bait
        ln -s hpcstage-bait /tmp/hpcstage-4711-1; chown -h 4242 /tmp/hpcstage-4711-1'
    path=$(on_n1 hpcstage extract pets.tar.zst)
    [[ $path == /tmp/hpcstage-4711-2/* ]]
    run ! on n1 "setpriv --reuid 4242 --regid 4242 --clear-groups ls $path"
    on_n1 hpcstage clean

    on n1 'rmdir /tmp/hpcstage-4711-2; install -d -o 4242 /tmp/hpcstage-4711-{2..9}'
    [[ $(on_n1 hpcstage run pets.tar.zst -- echo {}) == /dev/shm/* ]]
    nodes_are_clean
}

@test "another user's lock beside a -C folder, or leftovers in it, holds nobody up" {
    on n1 'install -d -o student -m 777 /local/out; chmod 1777 /local'
    # The lock that a run takes in /local while /local/out is missing.
    lock=$(on_n1 sh -c 'LD_PRELOAD=../../bin/shim.so SHIM_SIGNAL=9 SHIM_NAME=dog \
        hpcstage extract pets.tar.zst -C /local/probe/out; cd /local/probe; ls .*.lock')
    on n1 "ln -s nowhere /local/$lock; chown -h 4242 /local/$lock
        install -d -o 4242 -m 700 /local/out/.hpctmp.57a6e00012345678{,/pets}"
    on_n1 hpcstage extract pets.tar.zst -C /local/out
    on_n1 diff -r pets /local/out/pets
}

@test "the test cluster ends with its owner" {
    sleep 60 3>&- &
    owner=$!
    "$CLUSTER" start "$BATS_TEST_TMPDIR/other" $owner
    mapfile -t hosts < <(cat "$BATS_TEST_TMPDIR"/other/slurm/*.pid)
    ps "${hosts[@]}"
    kill -KILL $owner
    all_ended() { [ -z "$(ps -o state= "${hosts[@]}" | tr -d "Z\n")" ]; }
    wait_until 30 all_ended
}

@test "{out} has one path in every job, where the disk of the job's folder offers one" {
    local_disk
    on n1 'install -d -o student /tmp/job.7 /tmp/job.8 /local/job.7'
    where() { on_n1 SLURM_JOB_ID="$1" SLURM_TMPDIR="$2" hpcstage run -q --out runs -- echo '{out}'; }
    path=$(where 7 /tmp/job.7)
    [[ $path == /tmp/hpcstage-4711/* ]]
    [ "$(where 8 /tmp/job.8)" = "$path" ]
    [[ $(where 7 /local/job.7) == /local/job.7/* ]]
}

@test "the Sunbird example" {
    example sunbird
    contains "$output" "ran train.py on /tmp/hpcstage-4711/"
}

@test "the SCG example, and a clean that finds an earlier job's folder" {
    on_nodes 'install -d -m 1777 /local/scratch'
    example scg
    [ "$(grep -c 'ran train.py on /local/scratch/student/slrmtmp\.' <<<"$output")" = 4 ]
    [ "$(cat runs/seed-[1-4]/train.py.* | wc -l)" = 4 ]

    on_n1 SLURM_JOB_ID=9999 hpcstage extract pets.tar.zst
    on_n1 hpcstage clean
    nodes_are_clean
}

@test "the Izar example" {
    echo 'mkdir -p "/tmp/$SLURM_JOB_ID"; echo "export TMPDIR=/tmp/$SLURM_JOB_ID"' >"$SHARED/task-prolog"
    example izar
    [ "$(grep -c "n1 ran train.py on /tmp/$JOB/" <<<"$output")" = 2 ]
    [ "$(grep -c "n2 ran train.py on /tmp/$JOB/" <<<"$output")" = 2 ]
    holds "runs/$JOB" train.py.n1 train.py.n2
    contains "$output" "n2 wrote in /tmp/hpcstage-4711/"
}

@test "the BMRC example, whose clean-up does not hide a failure" {
    on_nodes 'install -d -m 1777 /flash/scratch'
    example bmrc
    contains "$output" "ran evaluate.py on /flash/scratch/hpcstage-4711/"
    [ "$(cat "runs/$JOB"/{train,evaluate}.py.* | wc -l)" = 2 ]

    rm pets/cat/1.txt
    job_ends_with 1 --partition=all bmrc.sh pets.tar.zst </dev/null
    nodes_are_clean
}

@test "the DRAC example" {
    local_disk
    example drac
    contains "$output" "ran train.py on /local/hpcstage-4711/"
    [ "$(cat runs/a/train.py.*)" = "done" ]
}
