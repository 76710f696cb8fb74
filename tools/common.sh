# shellcheck shell=bash
# What ./setup, the release script and the checks of other systems share.

jobs=$(getconf _NPROCESSORS_ONLN)
jobs=${HPC_JOBS:-$((jobs > 8 ? 8 : jobs))} # this may be a shared login node

say() {
    printf '==> %s\n' "$*" >&2
}

die() {
    printf 'setup: %s\n' "$*" >&2
    exit 1
}

has() {
    command -v "$1" >/dev/null
}

# quietly LOG COMMAND...: shows the output only after a failure.
quietly() {
    local log=$1
    shift
    mkdir -p "$(dirname "$log")"
    "$@" >"$log" 2>&1 && return
    tail -n 40 "$log" >&2
    printf 'setup: %s failed; all of its output is in %s\n' "$1" "$log" >&2
    return 1
}

# unpack TARBALL DIR: DIR becomes the tarball's one top folder.
unpack() {
    rm -rf "$2"
    mkdir -p "$2"
    tar -xf "$1" -C "$2" --strip-components 1 --no-same-owner
}

# build_tarball TARBALL DIR TARGET [CONFIGURE_FLAG...]: unpacks it as DIR and builds in DIR/build.
build_tarball() {
    local dir=$2/build
    unpack "$1" "$2"
    mkdir "$dir"
    say "Building in $dir"
    (cd "$dir" && quietly ./configure.out ../configure --disable-dependency-tracking "${@:4}")
    quietly "$dir/make.log" make -C "$dir" -j "$jobs" "$3"
}
