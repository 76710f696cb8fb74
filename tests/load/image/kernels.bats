#!/usr/bin/env bats
load ../../support/common

@test "this CPU's vector code is chosen, and gives the scalar code's bytes" {
    run -0 "$HPC_BUILD/tests/load/image/compare_kernels"
    if grep -qw avx2 /proc/cpuinfo; then
        contains "$output" avx2
    elif [ "$(uname -m)" = aarch64 ]; then
        contains "$output" neon
    fi
}
