#!/usr/bin/env bats
# copy's names, wildcards and check for room, and copy --pack.
# shellcheck disable=SC2030,SC2031,SC2154 # bats sets status, output and stderr

load sync

# Sets FLAGS, and THERE to FAR as copy names it.
reach() {
    FLAGS=() THERE=$FAR
    [ ${#REMOTE[@]} = 1 ] || FLAGS=("${REMOTE[@]:0:2}" "${REMOTE[@]:3}") THERE=${REMOTE[2]}
}

copy() {
    hpcsync copy ${FLAGS[@]+"${FLAGS[@]}"} "$@"
}

# noise FILE MEBIBYTES
noise() {
    mkdir -p "$(dirname "$1")"
    head -c $(($2 << 20)) /dev/urandom >"$1"
    touch -t 202001020304 "$1"
}

names_as_cp() {
    reach
    put other.ckpt LICENSE set/a
    noise a.ckpt 3
    copy a.ckpt "$THERE/models/b.pt"
    cmp a.ckpt "$FAR/models/b.pt"
    run -1 copy other.ckpt "$THERE/models/b.pt"
    copy --force other.ckpt "$THERE/models/b.pt"
    cmp a.ckpt "$FAR"/models/.hpctrash/*/b.pt
    copy LICENSE "$THERE/COPYING"
    copy other.ckpt "$THERE/incoming"
    copy other.ckpt "$THERE/v1.0/"
    copy LICENSE "$THERE/v1.0"
    copy set "$THERE/data.d"
    [ "$(files_in "$FAR")" = "COPYING data.d/set/a incoming/other.ckpt models/b.pt v1.0/LICENSE v1.0/other.ckpt" ]

    copy "$THERE/models/b.pt" ./c.pt
    holds c.pt other.ckpt
    copy "$THERE/v?.0/*" got/
    [ "$(files_in got)" = "LICENSE other.ckpt" ]
    run -1 copy "$THERE/*/other.ckpt" got/
    contains "$output" "two of the sources are called other.ckpt"
}

@test "copy names a single file as cp would, and expands wildcards there" {
    on_every_route names_as_cp
    copy a.ckpt ./b.ckpt
    cmp a.ckpt b.ckpt
}

refuses_what_cannot_fit() {
    reach
    put small
    python3 -c 'import os
s = os.statvfs(".")
with open("huge", "wb") as f: f.truncate(s.f_bavail * s.f_frsize + (8 << 30))'
    run -1 copy small huge "$THERE/new/"
    contains "$output" "the copy needs"
    [ ! -e "$FAR" ]
}

@test "copy checks for room before it writes anything" {
    on_every_route refuses_what_cannot_fit
}

@test "a copy of very many files points to --pack" {
    mkdir many && (cd many && seq 10000 | xargs touch)
    run -0 --separate-stderr hpcsync copy -n many "$FAR"
    contains "$stderr" "10,000 files will each take an inode there; hpcsync copy --pack"
}

# is_pack_of FOLDER FILE [FLAG...]
is_pack_of() {
    hpcstage pack -q "$1" -o "$BATS_TEST_TMPDIR/wanted.tar.zst" "${@:3}" >/dev/null
    cmp "$BATS_TEST_TMPDIR/wanted.tar.zst" "$2"
}

packs_like_hpcstage() {
    reach
    put set/{a,sub/b,skip.tmp} && noise set/noise 2 && ln -s a set/link
    echo '*.tmp' >set/.hpcignore
    copy -n --pack set "$THERE"
    [ ! -e "$FAR" ]
    copy --pack set/ "$THERE"
    is_pack_of set "$FAR/set.tar.zst"
    [ "$(ls -A "$FAR")" = set.tar.zst ]
    run -0 copy --pack set "$THERE"
    contains "$output" "is up to date"

    rm set/noise && chmod 600 set/a
    copy --pack set "$THERE"
    is_pack_of set "$FAR/set.tar.zst"
    [ -n "$(find "$FAR/set.tar.zst" -perm 600)" ]
    [ -n "$(find "$FAR"/.hpctrash/*/set.tar.zst -size +2048)" ]

    echo theirs >"$FAR/named.tar.zst"
    run -1 copy --pack set "$THERE/named.tar.zst"
    holds "$FAR/named.tar.zst" theirs
    copy --pack --force --level 9 --exclude sub set "$THERE/named.tar.zst"
    is_pack_of set "$FAR/named.tar.zst" --level 9 --exclude sub
    holds "$FAR"/.hpctrash/*/named.tar.zst theirs
}

@test "copy --pack sends the bytes of hpcstage pack, and replaces only its own" {
    on_every_route packs_like_hpcstage
    use_route local && reach
    hpcstage pack -q set -o "$FAR/same.tar.zst"
    copy --pack set "$FAR/same.tar.zst"
    echo more >>"$FAR/same.tar.zst"
    run -1 copy --pack set "$FAR/same.tar.zst"
    run -2 offline copy --pack sunbird:set .
    run -2 offline copy --pack --include a set sunbird:x
}

@test "the pack of another folder of the same name is a conflict" {
    reach
    put cats/train/a dogs/train/b
    copy --pack cats/train "$THERE"
    run -1 copy --pack dogs/train "$THERE"
    contains "$output" "conflict: train.tar.zst"
    is_pack_of cats/train "$FAR/train.tar.zst"
    mv cats pets
    copy --pack pets/train "$THERE"
    copy --pack --force dogs/train "$THERE"
    is_pack_of dogs/train "$FAR/train.tar.zst"
    is_pack_of pets/train "$FAR"/.hpctrash/*/train.tar.zst
}

partial_holds() {
    [ -n "$(find "$FAR" -name '.hpc*' -type f -size +$(($1 << 11)) 2>/dev/null)" ]
}

# Over SFTP, only the chunks that the server has confirmed count, and those are noted here.
chunks_are_noted() {
    [[ ${FLAGS[*]-} != *--no-agent* ]] ||
        [ "$(find "$XDG_STATE_HOME" -name '*.made' -exec od -An -v -j24 -tx8 -w8 {} \; 2>/dev/null |
            grep -c '[1-9a-f]')" -ge 3 ]
}

# Kills a copy --pack of `set` once its partial file has over 4 MiB.
cut_short() {
    hpcsync copy ${FLAGS[@]+"${FLAGS[@]}"} --pack --bwlimit 16M set "$THERE" 3>&- &
    wait_until 20 partial_holds 4
    wait_until 20 chunks_are_noted
    kill -KILL $!
    wait $! || true
    [ ! -e "$FAR/set.tar.zst" ]
}

resumes() {
    reach
    noise set/a 1 && noise set/b 11
    cut_short
    run -0 --separate-stderr copy --pack --json set "$THERE"
    [ "$(json 'd["sent_bytes"] < d["bytes"] - (1 << 20)')" = True ]
    is_pack_of set "$FAR/set.tar.zst"

    rm "$FAR/set.tar.zst"
    cut_short
    noise set/a 1 && noise set/b 2
    copy --pack set "$THERE"
    is_pack_of set "$FAR/set.tar.zst"
    [ "$(ls -A "$FAR")" = set.tar.zst ]
}

@test "copy --pack resumes after a cut, and is right though the folder has changed since" {
    on_every_route resumes
}
