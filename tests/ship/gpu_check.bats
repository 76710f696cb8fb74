#!/usr/bin/env bats
# gpu-check's report, with this build's programs. The port of that name tries the real folder.

load ../support/common
load ../load/data

setup() {
    need hpcstage
    common_setup
    mkdir bin data
    cp "$HPC_SOURCE/packaging/gpu-check" run
    ln -s "$HPC_BUILD"/{hpcstage,tests/load/{drain,ring/test_gpu,ring/copy_overlap},tests/ship/write_corpus} bin
    # No torch is imported, which would take seconds.
    ln -s /bin/false bin/python3
    ln -s /bin/false bin/python
    export PATH=$PWD/bin:$PATH HPC_PYTHON=''
}

# replace PROGRAM SCRIPT
replace() {
    rm "bin/$1"
    printf '#!/bin/sh\n%s\n' "$2" >"bin/$1"
    chmod +x "bin/$1"
}

@test "without a GPU it says so, measures the rest, and leaves nothing" {
    CUDA_VISIBLE_DEVICES='' run -77 ./run --quick data
    contains "$output" "NOT RUN  the GPU tests and the copy benchmark: cannot use the device"
    contains "$output" "1 passed, 0 failed, 1 not run. Nothing ran on a GPU."
    grep -qE '^ +1( +[0-9]+ \(1\.0x\)){4}$' <<<"$output"
    rmdir data
}

@test "on the stand-in it runs every step, and names what it ran on" {
    run -0 on_standin ./run --quick data
    contains "$output" "GPU:  test stand-in, not a real GPU"
    contains "$output" "of the copy"
    contains "$output" "NOT RUN  the Python tests"
    contains "$output" "3 passed, 0 failed, 2 not run"
    grep -qE '^ +1( +[0-9]+ \(1\.0x\)){5}$' <<<"$output"
}

@test "a test that ran nothing and a wrong copy are failures" {
    replace test_gpu true
    # shellcheck disable=SC2016
    replace hpcstage '"$HPC_BUILD/hpcstage" "$@" && rm -f out/data/tables/0/00000.csv'
    run -1 on_standin ./run --quick data
    contains "$output" "FAIL     the ring's tests"
    contains "$output" "FAIL     pack, extract and the loader on 1 CPUs"
    contains "$output" "00000.csv"
}

@test "a driver that fails is not taken for a missing one" {
    replace copy_overlap 'echo out of memory; exit 1'
    run -1 ./run --quick data
    contains "$output" "FAIL     opening the GPU"
}

@test "the copy passes at its goal, and fails below it" {
    replace test_gpu false
    replace write_corpus false
    replace copy_overlap 'echo "the loader 9.0 GB/s, 90% of that"'
    run -1 ./run data
    contains "$output" "PASS     the copy: 90%"
    replace copy_overlap 'echo "the loader 8.9 GB/s, 89% of that"'
    run -1 ./run data
    contains "$output" "FAIL     the copy: 89%"
}
