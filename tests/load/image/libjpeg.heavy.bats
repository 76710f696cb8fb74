#!/usr/bin/env bats
# The JPEG decoder with each other libjpeg-turbo at hand: conda's, where the Python
# environment has one. HPC_JPEG_PREFIXES lists more, as in "/opt/turbo-1.5 /opt/turbo-3.3".
load ../../support/common

setup() {
    common_setup
}

# check_prefix PREFIX: builds the decoder's tests against the libjpeg there, and runs them.
check_prefix() {
    local name flags
    # Nothing else of the prefix may be seen, since a conda environment has every other library too.
    rm -rf jpeg && mkdir jpeg
    cp -P "$1"/include/j{config,error,morecfg,peglib}.h "$1"/lib/libjpeg.so* jpeg
    read -ra flags < <(pkg-config --cflags --libs libdeflate libwebp libxxhash cmocka)
    cc -std=c11 -D_GNU_SOURCE -Ijpeg -I"$HPC_SOURCE"/{src,include} -c "${flags[@]}" \
        "$BATS_TEST_DIRNAME"/{test_image,test_jpeg_trial,encode}.c \
        "$HPC_SOURCE"/src/load/image/codec/{entropy,jpeg,jpeg_trial}.c
    for name in test_image test_jpeg_trial; do
        cc -pthread -o $name $name.o {encode,entropy,jpeg,jpeg_trial}.o \
            "$HPC_BUILD"/{tests/.libs/libsupport,.libs/libdecode,.libs/libtree}.a \
            -Ljpeg -ljpeg -Wl,-rpath,"$PWD/jpeg" "${flags[@]}" -lm -ldl
        contains "$(ldd $name)" "$PWD/jpeg/libjpeg.so"
        ./$name
    done
}

@test "the decoder passes its tests with other releases, and uses our loop with them" {
    read -ra prefixes <<<"${HPC_JPEG_PREFIXES:-}"
    conda=$("${HPC_PYTHON:-python3}" -c 'import sys; print(sys.prefix)')
    [ ! -f "$conda/lib/libjpeg.so.8" ] || prefixes+=("$conda")
    [ ${#prefixes[@]} != 0 ] || skip "needs a Python from conda, or HPC_JPEG_PREFIXES"
    for prefix in "${prefixes[@]}"; do
        echo "with $prefix:"
        check_prefix "$prefix"
    done
}
