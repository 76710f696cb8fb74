# For suites on the cluster of slurm-cluster. Load it after job.
# shellcheck disable=SC2034 # the suites read the variables

CLUSTER=$HPC_SOURCE/tests/stage/job/slurm-cluster

cluster_setup_file() {
    NO_CLUSTER=$("$CLUSTER" missing)
    export NO_CLUSTER SHARED=$BATS_FILE_TMPDIR/shared
    [ -z "$NO_CLUSTER" ] || return 0
    "$CLUSTER" start "$SHARED" $$
    cp "$HPC_BUILD/hpcstage" "$SHIM" "$SHARED/bin"
}

cluster_teardown_file() {
    [ -n "$NO_CLUSTER" ] || "$CLUSTER" stop "$SHARED"
}

# Each test gets a folder on the shared storage, with the pack pets.tar.zst in it, and empty nodes.
cluster_setup() {
    [ -z "$NO_CLUSTER" ] || skip "$NO_CLUSTER"
    common_setup
    mkdir -m 777 "$SHARED/home/$BATS_TEST_NUMBER"
    cd "$SHARED/home/$BATS_TEST_NUMBER" || return
    make_pack pets
    rm -f "$SHARED/task-prolog"
    on_nodes 'umount -l /local 2>/dev/null; rm -rf /local /flash /tmp/hpcstage-* /dev/shm/hpcstage-*'
}

cluster_teardown() {
    [ -n "$NO_CLUSTER" ] || [ -n "${BATS_TEST_COMPLETED:-}" ] || {
        student scancel --user=student
        tail -n 30 slurm-*.out
    }
}

student() {
    "$CLUSTER" user "$SHARED" login "$@"
}

# on HOST SCRIPT, and on_nodes SCRIPT: as root.
on() {
    "$CLUSTER" root "$SHARED" "$1" bash -c "$2"
}

on_nodes() {
    on n1 "$1" && on n2 "$1"
}

# local_disk [SIZE_ON_N1 SIZE_ON_N2]: gives jobs a $SLURM_TMPDIR, which nobody cleans up.
local_disk() {
    on n1 "mkdir /local && mount -t tmpfs -o size=${1:-64m} local /local"
    on n2 "mkdir /local && mount -t tmpfs -o size=${2:-64m} local /local"
    echo 'echo export SLURM_TMPDIR=/local' >"$SHARED/task-prolog"
}

# submit SBATCH_ARGUMENT...: the script comes from stdin, unless one is named. Sets $JOB.
submit() {
    JOB=$({ echo '#!/bin/bash' && cat; } | student sbatch --parsable "$@")
}

has_ended() {
    [ -z "$(student squeue --noheader --jobs="$1")" ]
}

# await JOB: sets $status to the job's exit code, or 128 and its signal, and $output to its log.
await() {
    local job=$1
    wait_until 60 has_ended "$job"
    [[ $(student scontrol show job "$job") =~ \ ExitCode=([0-9]+):([0-9]+) ]]
    status=$((BASH_REMATCH[2] ? 128 + BASH_REMATCH[2] : BASH_REMATCH[1]))
    output=$(cat "slurm-$job"*.out)
}

# job_ends_with STATUS SBATCH_ARGUMENT...: submits, awaits and checks.
job_ends_with() {
    submit "${@:2}"
    await "$JOB"
    [ "$status" = "$1" ]
}

nodes_are_clean() {
    diff /dev/null <(on_nodes 'find /local /flash /dev/shm /tmp -path "*/hpcstage-*/*" 2>/dev/null; true')
}
