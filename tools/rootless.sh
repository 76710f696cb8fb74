# shellcheck shell=bash
# Builds with what a user has where apt cannot help: the system's libraries, loaded modules or conda.
# shellcheck disable=SC2154 # $build and $configure_flags are setup's

# Installed programs go on using its libraries, so it cannot live in ./build.
conda_env=${HPC_CONDA_ENV:-${XDG_DATA_HOME:-$HOME/.local/share}/hpcstage/conda}

wants() {
    [[ " ${configure_flags[*]-} " != *" --disable-$1 "* ]]
}

# links FUNCTION FLAG...: whether a program that calls FUNCTION links.
links() {
    # shellcheck disable=SC2086 # these variables hold several words
    echo "char $1(void); int main(void) { return $1(); }" |
        ${CC:-cc} ${LDFLAGS:-} -x c - -o "$build/probe" "${@:2}" 2>/dev/null
}

can_build() {
    has "${CC:-cc}" && has make && has pkg-config &&
        { [ -x configure ] || { has autoreconf && has automake && { has libtoolize || has glibtoolize; }; }; } &&
        pkg-config --exists 'libzstd >= 1.4.0' 'libxxhash >= 0.8.0' &&
        { ! wants stage || pkg-config --exists 'libarchive >= 3.3.3' libdeflate liblzma zlib; } &&
        { ! wants loader || pkg-config --exists libjpeg libdeflate libwebp; }
}

can_build_sync() {
    pkg-config --exists 'libssh >= 0.9.0' libutf8proc && links rs_sig_args -lrsync
}

can_link_agent() {
    local flags=(-static -lrsync -lzstd -lxxhash -pthread)
    links rs_sig_begin "${flags[@]}" || links rs_sig_begin "${flags[@]}" -lb2 -lgomp
}

# conda_group GROUP: installs it, once.
conda_group() {
    local packages="conda_$1[@]"
    [ ! -f "$conda_env/hpcstage-$1" ] || return 0
    say "Installing from conda-forge into $conda_env: ${!packages}"
    quietly "$build/conda-$1.log" conda_install "$conda_env" "${!packages}" &&
        touch "$conda_env/hpcstage-$1"
}

# provide_from_conda GROUP...
provide_from_conda() {
    conda_group build || die "conda could not install what the build needs"
    ! wants sync || conda_group sync || say "Going on without the packages for hpcsync"
    [[ " $* " != *" test "* ]] || conda_group test
    conda_use "$conda_env"
}

# The programs have to find a module's libraries later, in jobs that do not load it.
remember_modules() {
    local dirs dir
    IFS=: read -ra dirs <<<"${LIBRARY_PATH:-}:${LD_LIBRARY_PATH:-}"
    for dir in "${dirs[@]}"; do
        # A stubs folder holds libraries that are only for linking, such as CUDA's.
        [[ $dir == /* && $dir != *[[:space:],]* && $dir != */stubs && -d $dir ]] || continue
        [[ "${LDFLAGS:-} " == *"-rpath,$dir "* ]] || export LDFLAGS="${LDFLAGS:-} -L$dir -Wl,-rpath,$dir"
    done
}

# Homebrew keeps libarchive and libomp out of its common folders, and on Apple silicon the compiler
# does not search those either.
use_homebrew() {
    has brew || return 0
    local prefix dir
    prefix=$(brew --prefix)
    for dir in "$prefix"/opt/{libarchive,libomp} "$prefix"; do
        [ -d "$dir/lib" ] || continue
        export PKG_CONFIG_PATH=${PKG_CONFIG_PATH:+$PKG_CONFIG_PATH:}$dir/lib/pkgconfig
        export CPPFLAGS="${CPPFLAGS:-} -isystem $dir/include" LDFLAGS="${LDFLAGS:-} -L$dir/lib"
    done
}

# A cluster needs no hpcsync of its own, so the lack of its libraries does not stop the rest.
fit_sync() {
    if ! wants sync; then
        return
    elif ! can_build_sync; then
        say "Leaving out hpcsync, which needs libssh, librsync and utf8proc. Only your laptop needs it."
        configure_flags+=(--disable-sync)
    elif [ "$(uname -s)" = Linux ] && wants static-agent && ! can_link_agent; then
        configure_flags+=(--disable-static-agent)
        [ -d prebuilt ] || say "There are no static libraries for hpcsync's agent, so it will run only" \
            "on hosts like this one. A release's bundle carries agents that run anywhere."
    fi
}

# provide_without_root GROUP...
provide_without_root() {
    mkdir -p "$build"
    remember_modules
    [ "$(uname -s)" != Darwin ] || use_homebrew
    if can_build && { ! wants sync || can_build_sync; }; then
        say "Using the libraries that are here"
    elif conda_program >/dev/null; then
        provide_from_conda "$@"
    else
        name_packages
        can_build || die "something that the build needs is missing. Install it, load its module" \
            "(try 'module spider libarchive'), or put conda or micromamba on the PATH."
    fi
    fit_sync
}
