#!/usr/bin/env bats
# hpcsync run with a real Slurm behind the sshd.

load ../../support/common
load ../../support/sshd
load ../../ssh/cluster

SLURM=$HPC_SOURCE/tests/stage/job/slurm-cluster

setup() {
    laptop_setup
    local missing
    missing=$("$SLURM" missing)
    [ -z "$missing" ] || skip "$missing"
    shared=$BATS_TEST_TMPDIR/shared
    "$SLURM" start "$shared" $$ 3>&-
    make_project
    cluster_start
    # The sshd is root's and the job is the student's, so the files must be open to both.
    remote_program sbatch "PATH='$PATH' exec $SLURM user $shared login sbatch \"\$@\""
    echo 'umask 0' >>"$SSHD_HOME/.profile"
}

teardown() {
    [ -z "${shared:-}" ] || "$SLURM" stop "$shared"
    laptop_teardown
}

@test "a job writes its logs into folders that were never pushed, and a pull fetches them" {
    echo 'logs/' >.rsyncignore
    cat >job.sh <<'END'
#!/bin/bash
#SBATCH -J vit --out "logs/%x runs/%j.out"  # abbreviated and quoted
#SBATCH -elogs/errors/%j.err
cat src/model.py
echo warning >&2
END
    local remote=sunbird:$shared/home/project job
    job=$(hs run "$remote" -- sbatch --parsable job.sh)
    wait_until 60 grep -qs warning "$shared/home/project/logs/errors/$job.err"
    hs pull "$remote" logs
    [ "$(cat "logs/vit runs/$job.out")" = 'width = 8' ]
}
