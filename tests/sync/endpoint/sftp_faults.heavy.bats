#!/usr/bin/env bats
# Whole syncs over SFTP that fail at each step in turn. Afterwards every file is old or new, and a
# rerun converges, keeps what it replaces in the trash, and leaves no litter.

sweep_sftp() {
    "$HPC_BUILD/tests/sync/endpoint/sftp_faults" "$1*"
}

@test "the connection is cut at each request of a push and of a pull" {
    sweep_sftp cut
}

@test "hpcsync is killed at each request" {
    sweep_sftp killed
}

@test "the server refuses each request" {
    sweep_sftp refused
}

@test "the server meets a full disk or a short write, or is killed, at each call" {
    sweep_sftp injected
}
