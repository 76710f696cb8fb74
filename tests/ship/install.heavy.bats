#!/usr/bin/env bats
# `make distcheck` tries an install of the tarball, and `./setup check --ports` the packages.

load ../support/common

@test "the changelogs have the program's version" {
    need hpcstage
    version=$(hpcstage --version | awk 'NR == 1 { print $2 }')
    contains "$(head -n 1 "$HPC_SOURCE/debian/changelog")" "($version)"
    [ "$(grep -m 1 '^## ' "$HPC_SOURCE/CHANGELOG.md")" = "## $version" ]
}

@test "the static hpcstage needs none of this system's files, such as its locales" {
    need_root "use chroot"
    need bsdtar
    [ -x "$HPC_BUILD/hpcstage-static" ] || skip "this build has no static programs"
    common_setup
    mkdir empty data
    cp "$HPC_BUILD/hpcstage-static" empty
    echo contents >data/été-数据
    for archive in data.{7z,zip,tar.xz,tar.bz2,tar.lz4}; do
        LC_ALL=C.UTF-8 bsdtar -caf "empty/$archive" data
        chroot empty /hpcstage-static extract "$archive" -C "from-$archive"
        diff -r data "empty/from-$archive/data"
    done
    echo 'été*' | iconv -f UTF-8 -t UTF-16 >empty/from-data.7z/data/.hpcignore
    chroot empty /hpcstage-static pack from-data.7z/data -o ignoring.tar.zst
    [ "$(hpcstage list empty/ignoring.tar.zst)" = $'data/\ndata/.hpcignore' ]
}
