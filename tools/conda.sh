# shellcheck shell=bash
# Compilers and libraries from conda-forge, for a user without root and for an old glibc.

conda_loader=(binutils c-compiler make pkg-config libdeflate libjpeg-turbo libwebp-base xxhash zstd)
# shellcheck disable=SC2034 # these are read by name
{
    conda_build=("${conda_loader[@]}" autoconf automake libtool bzip2 libarchive liblzma-devel zlib)
    conda_sync=(libssh libutf8proc zstd-static) # conda-forge has no librsync
    conda_test=(bats-core cmocka)
}

# Prints the program. conda itself is often only a shell function, which leaves CONDA_EXE behind.
conda_program() {
    local name
    for name in micromamba "${MAMBA_EXE:-}" mamba conda "${CONDA_EXE:-}"; do
        type -P "$name" && return
    done
    return 1
}

# conda_install ENV PACKAGE...: creates ENV or adds to it. On Linux everything is for glibc 2.17,
# since a cluster's compute nodes may be older than its login node.
conda_install() {
    local env=$1 verb=create
    shift
    [ ! -d "$env/conda-meta" ] || verb=install
    case $(uname -sm) in
    "Linux x86_64") set -- "$@" sysroot_linux-64=2.17 ;;
    "Linux aarch64") set -- "$@" sysroot_linux-aarch64=2.17 ;;
    esac
    CONDA_OVERRIDE_GLIBC=2.17 "$(conda_program)" $verb --yes --prefix "$env" \
        --override-channels --channel conda-forge "$@"
}

# conda_use ENV: what is built from here on finds ENV's libraries without its being active.
conda_use() {
    export PATH=$1/bin:$PATH CC=$1/bin/cc PKG_CONFIG_PATH=$1/lib/pkgconfig
    export CPPFLAGS="-isystem $1/include ${CPPFLAGS:-}"
    export LDFLAGS="-L$1/lib -Wl,-rpath,$1/lib ${LDFLAGS:-}"
}
