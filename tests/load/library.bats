#!/usr/bin/env bats
# The shared library as a C programmer meets it.

load ../support/common
load data

setup_file() {
    export DATA=$BATS_FILE_TMPDIR/shapes
    make_shapes "$DATA"
}

setup() {
    common_setup
    library=$HPC_BUILD/.libs/libhpcload.so
    header=$HPC_SOURCE/include/hpcload.h
}

@test "the library exports the header's functions, versioned, and nothing else" {
    grep -v typedef "$header" | sed -nE 's/^[a-z].*[ *](hpcload_[a-z_]+)\(.*/\1/p' | sort >declared
    nm -D --defined-only --with-symbol-versions "$library" | awk '$2 != "A" { print $3 }' >exported
    sed -E 's/@@HPCLOAD_[0-9]+$//' exported | sort | diff declared -
    run ! grep -v @@HPCLOAD_ exported
}

# A release may add lines to this list. One that changes or goes breaks programs that exist.
@test "the ABI of release 1 is intact" {
    [ "$(getconf LONG_BIT)" = 64 ] || skip "the list is for 64-bit systems"
    grep -v '^#' "$BATS_TEST_DIRNAME/abi-1.txt" >promised
    {
        echo '#include <hpcload.h>'
        awk '$1 == "member" { printf "_Static_assert(offsetof(struct %s, %s) == %s && sizeof((struct %s *)0)->%s == %s, \"%s\");\n", $2, $3, $4, $2, $3, $5, $0 }
             $1 == "function" { name = $2; $1 = $2 = ""; printf "_Static_assert(__builtin_types_compatible_p(__typeof__(%s), %s), \"%s\");\n", name, $0, name; next }
             $1 == "constant" { printf "_Static_assert(%s == %s, \"%s\");\n", $2, $3, $0 }' promised
    } >abi.c
    [ "$(wc -l <abi.c)" -gt 100 ]
    cc -std=c11 -fsyntax-only -I"$HPC_SOURCE/include" abi.c

    for change in 's/int timeout_ms/long timeout_ms/' 's/bool shuffle/int shuffle/' '/HPCLOAD_INT8,/d'; do
        sed "$change" "$header" >hpcload.h
        run ! cc -std=c11 -fsyntax-only -I. abi.c
        contains "$output" "static"
    done

    nm -D --defined-only --with-symbol-versions "$library" | awk '{ print "symbol", $3 }' | sort >exported
    [ -z "$(grep ^symbol promised | sort | comm -23 - exported)" ]
    contains "$(readelf -d "$library")" "[libhpcload.so.0]"
}

@test "the library links only libc, zstd, xxHash and the codecs" {
    readelf -d "$library" | sed -nE 's/.*NEEDED.*\[(.*)\]/\1/p' >needed
    grep -q libzstd needed
    run ! grep -vE '^(lib(c|m|dl|rt|pthread|zstd|xxhash|jpeg|deflate|webp)\.so|ld-linux|ld64)' needed
}

@test "the library has no way to print, exit or abort" {
    nm -D --undefined-only "$library" | awk '{ sub(/@.*/, "", $2); print $2 }' >imported
    grep -qx snprintf imported || grep -qx __snprintf_chk imported
    run ! grep -xE '_?exit|abort|__assert_fail|std(out|err)|(__)?v?f?printf(_chk)?|f?puts|perror|signal|sigaction' imported
}

@test "the header compiles as C99 and as C++" {
    need c++
    cc -std=c99 -pedantic -Wall -Wextra -Werror -fsyntax-only -x c "$header"
    c++ -std=c++11 -pedantic -Wall -Wextra -Werror -fsyntax-only -x c++ "$header"
}

@test "a program builds against an installed library through pkg-config" {
    MAKEFLAGS='' make -s -C "$HPC_BUILD" DESTDIR="$PWD/root" install-libLTLIBRARIES \
        install-includeHEADERS install-pkgconfigDATA >/dev/null 2>&1
    pc=$(find "$PWD/root" -name hpcload.pc)
    read -ra flags < <(PKG_CONFIG_SYSROOT_DIR=$PWD/root PKG_CONFIG_ALLOW_SYSTEM_CFLAGS=1 \
        PKG_CONFIG_ALLOW_SYSTEM_LIBS=1 PKG_CONFIG_PATH=${pc%/*} pkg-config --cflags --libs hpcload)
    cc -O2 "$HPC_SOURCE/examples/train.c" "${flags[@]}" -lm -o train
    LD_LIBRARY_PATH=$(dirname "$(find "$PWD/root" -name libhpcload.so.0)") run -0 ./train "$DATA"
    assert_learnt "$output"
}

@test "the C example learns the same on the host and through the driver" {
    CUDA_VISIBLE_DEVICES='' run -0 "$HPC_BUILD/examples/train" "$DATA"
    assert_learnt "$output"
    contains "$output" "batches stayed on the host: "
    host=$(grep % <<<"$output")

    run -0 on_standin "$HPC_BUILD/examples/train" "$DATA"
    contains "$output" "batches went through the GPU (test stand-in"
    [ "$(grep % <<<"$output")" = "$host" ]
}

@test "the manual's first program runs" {
    awk '/^```/ { fence++; next } fence == 1' "$HPC_SOURCE/docs/libhpcload.md" >first.c
    cc -Wall -Wextra -Werror first.c -I"$HPC_SOURCE/include" "$library" -Wl,-rpath,"${library%/*}"
    run -0 ./a.out "$DATA/test"
    [ "$(cut -d ' ' -f 1 <<<"$output" | xargs)" = "64 64 22" ]
}

@test "the manual's recipe runs in its first program" {
    local page=$HPC_SOURCE/docs/libhpcload.md
    awk '/^```/ { inside = 0 } /^struct hpcload_op ops/ { inside = 1 } inside' "$page" >recipe.h
    awk '/^```/ { fence++; next } fence == 1' "$page" |
        sed -e '/struct hpcload_image_options image/,/};/c #include "recipe.h"' >deit.c
    grep -q recipe.h deit.c
    cc -Wall -Werror deit.c -I"$HPC_SOURCE/include" "$library" -Wl,-rpath,"${library%/*}"
    run -0 ./a.out "$DATA/test"
    [ "$(cut -d ' ' -f 1 <<<"$output" | xargs)" = "64 64 22" ]
}

@test "the C example names a broken image and an unreadable folder, and exits 1" {
    cp -r "$DATA" data
    truncate -s 60 data/train/rows1/301.png
    run -1 "$HPC_BUILD/examples/train" data
    contains "$output" "data/train/rows1/301.png: "

    chmod 0 data/train/rows2
    run -1 unprivileged "$HPC_BUILD/examples/train" data
    chmod 755 data/train/rows2
    contains "$output" "data/train/rows2"
    contains "$output" "Permission denied"
}

@test "packs from hpcstage give the folder's batches" {
    need hpcstage
    run -0 "$HPC_BUILD/tests/load/drain" "$DATA/train" hash
    expected=$(figure hash "$output")
    for level in 0 3; do
        hpcstage pack -q "$DATA" --level $level -o $level.tar.zst
        run -0 "$HPC_BUILD/tests/load/drain" $level.tar.zst/train hash threads=3
        [ "$(figure hash "$output")" = "$expected" ]
    done
}

@test "any allocation may fail" {
    "$HPC_BUILD/tests/load/starve"
}
