# shellcheck shell=bash
# Building for the other kind of Linux machine, with Debian's cross compiler. The libraries are
# unpacked into a private folder, so the system gains no foreign architecture.

cross_libraries=(libacl1-dev libarchive-dev libb2-dev libbz2-dev libc6-dev libcmocka-dev libdeflate-dev
    libgomp1 libjpeg-dev liblz4-dev liblzma-dev librsync-dev libssh-dev libutf8proc-dev
    libwebp-dev libxml2-dev libxxhash-dev libzstd-dev nettle-dev zlib1g-dev)

# fetch_sysroot MACHINE DIR: Debian's packages for x86_64 or aarch64, from this system's sources.
fetch_sysroot() {
    local arch=arm64 root=$2 state=$2/apt file
    [ "$1" = aarch64 ] || arch=amd64
    [ "$(cat "$root/packages" 2>/dev/null)" != "${cross_libraries[*]}" ] || return 0
    say "Unpacking Debian's $arch libraries into $root"
    rm -rf "$root"
    mkdir -p "$state"/{lists,archives}/partial
    touch "$state/status"
    local apt=(apt-get -o "APT::Architecture=$arch" -o "APT::Architectures=$arch"
        -o "Dir::State=$state" -o "Dir::State::status=$state/status" -o "Dir::Cache=$state"
        -o Debug::NoLocking=true -o "APT::Sandbox::User=$(id -un)")
    quietly "$state/log" "${apt[@]}" update || say "Going on with the lists that apt has"
    quietly "$state/log" "${apt[@]}" install --yes --download-only --no-install-recommends \
        "${cross_libraries[@]}"
    for file in "$state"/archives/*.deb; do
        dpkg-deb --extract "$file" "$root"
    done
    rm -rf "$state"
    find "$root" -type l -lname '/*' | while read -r file; do
        ln -sfn "$root$(readlink "$file")" "$file"
    done
    echo "${cross_libraries[*]}" >"$root/packages"
}

# cross_use MACHINE DIR: sets the environment, and $cross_flags for configure.
cross_use() {
    local host=$1-linux-gnu
    fetch_sysroot "$1" "$2"
    export CC="$host-gcc --sysroot=$2" PKG_CONFIG=pkg-config PKG_CONFIG_SYSROOT_DIR=$2
    export PKG_CONFIG_LIBDIR=$2/usr/lib/$host/pkgconfig:$2/usr/share/pkgconfig PKG_CONFIG_PATH=
    export LDFLAGS="-Wl,-rpath-link,$2/usr/lib/$host:$2/lib/$host"
    # shellcheck disable=SC2034 # for the caller
    cross_flags=(--host="$host" --build="$(cc -dumpmachine)")
}
