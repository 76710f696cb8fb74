#!/usr/bin/env bats
# What the CUDA toolkit can check without a GPU, and what needs one.

load ../../support/common
load ../data

setup() {
    common_setup
    toolkit=${CUDA_HOME:-/usr/local/cuda}
    kernel=$HPC_SOURCE/src/load/ring/cuda/normalize
}

need_toolkit() {
    [ -x "$toolkit/bin/nvcc" ] || skip "GPU: there is no CUDA toolkit in $toolkit (set CUDA_HOME)"
}

need_gpu() {
    run "$HPC_BUILD/tests/load/ring/copy_overlap" --probe
    [ "$status" != 77 ] || skip "GPU: $output"
}

build_cuda_example() {
    "$toolkit/bin/nvcc" -O2 -Werror all-warnings "$@" "$HPC_SOURCE/examples/train.cu" \
        -I"$HPC_SOURCE/include" -L"$HPC_BUILD/.libs" -lhpcload -Xlinker -rpath="$HPC_BUILD/.libs" -o train
}

@test "the checked-in PTX comes from the present source, and suits a P100" {
    contains "$(head -n 1 "$kernel.ptx")" "(cksum $(cksum <"$kernel.cu"))"
    grep -qx '.target sm_60' "$kernel.ptx"
    grep -qx '.version 6.0' "$kernel.ptx"
}

@test "make ptx regenerates it" {
    need clang
    MAKEFLAGS='' make -s -C "$HPC_BUILD" ptx PTX_OUTPUT="$PWD/fresh.ptx"
    # The instructions depend on clang's version; the interface must not.
    interface='cksum|^\.(target|visible)|^\s\.param'
    diff <(grep -E "$interface" "$kernel.ptx") <(grep -E "$interface" fresh.ptx)
}

@test "ptxas compiles it for every GPU that the toolkit knows" {
    need_toolkit
    mapfile -t gpus < <("$toolkit/bin/nvcc" --list-gpu-code)
    [ ${#gpus[@]} -gt 3 ]
    for gpu in "${gpus[@]}"; do
        "$toolkit/bin/ptxas" --warning-as-error -arch "$gpu" "$kernel.ptx" -o kernel.cubin
    done
}

@test "our driver prototypes and constants are those of cuda.h" {
    need_toolkit
    compile=(cc -std=c11 -Werror -fsyntax-only -isystem "$toolkit/include" -include cuda.h)
    "${compile[@]}" -I"$HPC_SOURCE/src" "$BATS_TEST_DIRNAME/prototypes.c"

    mkdir -p wrong/load/ring/cuda
    sed 's/address, size_t bytes/address, unsigned bytes/' "${kernel%/*}/driver.h" >wrong/load/ring/cuda/driver.h
    run ! "${compile[@]}" -Iwrong -I"$HPC_SOURCE/src" "$BATS_TEST_DIRNAME/prototypes.c"
    contains "$output" cuMemAlloc_v2
}

# cuda.h renames a function whose old symbol has another interface. cuEventElapsedTime kept its own,
# and drivers before CUDA 12.8 lack the new name.
@test "we ask the driver for the symbols that cuda.h would" {
    need_toolkit
    sed -nE 's/^ +X\((cu[A-Za-z]+(_v2)?),.*/\1/p' "${kernel%/*}/driver.h" | grep -v ElapsedTime >ours
    [ "$(wc -l <ours)" -gt 25 ]
    sed 's/_v2$//; s/^/symbol /' ours | cc -E -P -isystem "$toolkit/include" -include cuda.h - |
        sed -n 's/^symbol //p' | diff ours -
}

@test "the toolkit's stub has every symbol, and is not taken for a driver" {
    need_toolkit
    make_shapes data
    ln -s "$toolkit/lib64/stubs/libcuda.so" libcuda.so.1
    LD_LIBRARY_PATH=$PWD run -1 "$HPC_BUILD/tests/load/drain" data/test device=cuda
    contains "$output" "is the toolkit's stub"
    LD_LIBRARY_PATH=$PWD run -0 "$HPC_BUILD/tests/load/drain" data/test device=auto
}

@test "the CUDA example compiles and links, and says why it cannot run without a GPU" {
    need_toolkit
    build_cuda_example
    CUDA_VISIBLE_DEVICES='' run -1 ./train data
    contains "$output" "cannot use the device 'cuda:0'"
}

@test "the CUDA example learns on a real GPU" {
    need_gpu
    need_toolkit
    build_cuda_example -arch=native
    make_shapes data
    run -0 ./train data
    assert_learnt "$output"
}
