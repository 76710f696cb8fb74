#!/usr/bin/env bats
# `make distcheck` does the same for the tarball, and `./setup check --ports` for the packages.

load ../support/common

@test "an install from a clone works once the clone is gone" {
    [ -e "$HPC_SOURCE/.git" ] || skip "the source is not a git repository"
    common_setup
    git -c safe.directory='*' clone --quiet --depth 1 "file://$HPC_SOURCE" clone
    CFLAGS=-O0 CONFIGURE_FLAGS=--disable-dependency-tracking clone/setup install
    rm -rf clone
    "$HPC_SOURCE/tests/ship/try-install" "$HOME/.local"
}

@test "the packages have the program's version" {
    need hpcstage
    version=$(hpcstage --version | awk 'NR == 1 { print $2 }')
    contains "$(head -n 1 "$HPC_SOURCE/debian/changelog")" "($version)"
    grep -qxF "  version: $version" "$HPC_SOURCE/packaging/conda/recipe.yaml"
}
