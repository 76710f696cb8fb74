#!/usr/bin/env bats
# Sizes that tar's octal fields and zip's 32-bit ones cannot hold.

load ../support/common

setup() {
    common_setup
}

@test "a file over 8 GiB round-trips in little memory, and stays sparse" {
    mkdir data
    echo start >data/huge
    truncate -s $((8 << 30)) data/huge
    echo end >>data/huge
    echo after >data/later
    ulimit -v 1000000
    hpcstage pack data -j 2
    hpcstage extract data.tar.zst -j 2 -C out
    [ "$(stat -c %s out/data/huge)" = 8589934596 ]
    [ "$(du -k out/data/huge | cut -f1)" -lt 4096 ]
    [ "$(head -1 out/data/huge; tail -c 4 out/data/huge; cat out/data/later)" = $'start\nend\nafter' ]
    listing=$(tar -tvf data.tar.zst)
    contains "$listing" 8589934596
    contains "$listing" data/later
}
