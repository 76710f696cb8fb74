#!/usr/bin/env bats
# The kernels of other CPUs, under emulation.
load ../../support/common

setup() {
    common_setup
    [ "$(uname -m)" = x86_64 ] || skip "emulates other CPUs from x86-64"
    native=$("$HPC_BUILD/tests/load/image/compare_kernels")
}

# build COMPILER
build() {
    "$1" -std=c11 -D_GNU_SOURCE -O2 -Wall -Wextra -Werror -Wno-missing-field-initializers \
        -ffp-contract=off -static -ffunction-sections -Wl,--gc-sections -I"$HPC_SOURCE"/{src,include} \
        -o compare "$HPC_SOURCE"/tests/load/image/compare_kernels.c "$HPC_SOURCE"/src/base/{buf,error}.c \
        "$HPC_SOURCE"/src/load/image/pixels/{crop,kernels*,pixels,resample*}.c -lm
}

@test "NEON gives the same bytes as scalar code, and as x86-64" {
    need aarch64-linux-gnu-gcc qemu-aarch64
    build aarch64-linux-gnu-gcc
    run -0 qemu-aarch64 ./compare
    [ "$output" = "neon ${native#* }" ]
}

@test "a CPU without AVX2 runs the scalar code" {
    need qemu-x86_64
    build cc
    run -0 qemu-x86_64 -cpu Nehalem ./compare
    [ "$output" = "scalar ${native#* }" ]
}
