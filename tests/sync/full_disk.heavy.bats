#!/usr/bin/env bats
# copy onto a file system that is short of bytes or inodes.

load sync

teardown() {
    [ -z "${mounted:-}" ] || umount -l "$mounted"
}

partly_full() {
    [ "$(du -sk "$FAR" | cut -f 1)" -ge 3000 ]
}

short_of_room() {
    local flags=() there=$FAR
    [ ${#REMOTE[@]} = 1 ] || flags=("${REMOTE[@]:0:2}" "${REMOTE[@]:3}") there=${REMOTE[2]}
    mkdir "$FAR" many set
    mount -t tmpfs -o size=10M,nr_inodes=50 small "$FAR" && mounted=$FAR
    (cd many && seq 100 | xargs touch)
    run -1 hpcsync copy "${flags[@]}" many "$there"
    contains "$output" "needs 101 inodes in $FAR, and 49 are free"
    [ -z "$(ls -A "$FAR")" ]

    # What has arrived of a file needs no room again.
    head -c 8M /dev/urandom >set/big && touch -t 202001020304 set/big
    hpcsync copy "${flags[@]}" --bwlimit 4M set/big "$there" 3>&- &
    wait_until 20 partly_full
    kill -KILL $!
    wait $! || true
    [ ! -e "$FAR/big" ]
    hpcsync copy "${flags[@]}" set/big "$there"
    cmp set/big "$FAR/big"

    run -1 hpcsync copy "${flags[@]}" --pack set "$there"
    contains "$output" "fits only if"
    [ "$(ls -A "$FAR")" = big ]
    umount -l "$FAR" && mounted=
}

@test "copy counts inodes and partial files, and a pack that does not fit leaves nothing" {
    need_root "mount a small file system"
    on_every_route short_of_room
}
