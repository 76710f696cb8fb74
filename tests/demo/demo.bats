#!/usr/bin/env bats
# The demo is also the one test that takes data through every part in turn.

load ../support/common

setup() {
    common_setup
    export TMPDIR=$PWD
}

assert_trained() {
    [[ ${lines[-1]} =~ ^test\ accuracy:\ ([0-9]+) ]]
    [ "${BASH_REMATCH[1]}" -ge 80 ]
    contains "$output" "Arrived: .rsyncignore job.sbatch train.c"$'\n'
    [ -z "$(ls -A)" ]
}

@test "without the data set, the demo trains on generated images sent over SSH" {
    need sshd
    FASHION_MNIST=/nonexistent run -0 "$HPC_SOURCE/examples/demo/run" "$HPC_BUILD"
    contains "$output" "generated images"
    contains "$output" "throw-away sshd"
    assert_trained
}

@test "without an sshd, the demo uses a local folder" {
    mkdir "$HOME/bin"
    ln -s "$(type -P false)" "$HOME/bin/sshd"
    FASHION_MNIST=/nonexistent PATH=$HOME/bin:$PATH run -0 "$HPC_SOURCE/examples/demo/run" "$HPC_BUILD"
    contains "$output" "a local folder stands in"
    assert_trained
}
