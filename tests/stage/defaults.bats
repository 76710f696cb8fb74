#!/usr/bin/env bats
# Sources that would give wrong data, and packs that would give data away.
# shellcheck disable=SC2154,SC2016

load ../support/common
load job/job
load trees

setup() {
    job_setup
}

teardown() {
    job_teardown
}

has_stopped_or_ended() {
    [[ $(ps -o stat= -p "$1") != [RSD]* ]]
}

# rewrite_at STEP REWRITE ARGUMENT...: stops hpcstage at that step (see shim.c), if it takes so
# many, for the command REWRITE. Sets $status and $output, and $stopped to 1 or 0.
rewrite_at() {
    start env LD_PRELOAD="$SHIM" SHIM_SIGNAL="$(kill -l STOP)" SHIM_STEP="$1" \
        hpcstage -j 1 "${@:3}" >log 2>&1
    wait_until 20 has_stopped_or_ended "$PID"
    stopped=0
    if is_stopped "$PID"; then
        stopped=1
        $2
        kill -CONT "$PID"
    fi
    finish "$PID"
    output=$(<log)
}

# The same size and the same second, so that only the mtime's fraction tells.
write_version() {
    echo "$1" | tee data/a data/b >/dev/null
    touch -d "@1600000000.$1" data/a data/b
}

@test "a folder that is rewritten at any moment gives an error or one version" {
    mkdir data
    for command in "pack data -o out.tar.zst" "extract data -C out"; do
        errors=0
        for ((step = stopped = 1; stopped; step++)); do
            rm -rf out out.tar.zst
            write_version 1
            # shellcheck disable=SC2086
            rewrite_at $step "write_version 2" $command
            if [ "$status" = 0 ]; then
                [ -e out ] || hpcstage extract -q out.tar.zst -C out
                cmp out/data/a out/data/b
            else
                contains "$output" " changed while it was being read"
                [ ! -e out ] && [ ! -e out.tar.zst ] || false
                errors=$((errors + 1))
            fi
        done
        [ $errors -gt 0 ]
    done
}

@test "a large file or any part of a split tar that is written to meanwhile is an error" {
    make_data pets
    seq 400000 >pets/emu/long
    touch -d @1600000000.1 pets/emu/long
    tar -cf - --sort=name pets | split -b 1M - pets.tar.
    for pair in "pets pets/emu/long" "pets.tar.aa pets.tar.ac"; do
        start_paused -j 1 extract "${pair% *}" -C out 2>log
        printf X | dd of="${pair#* }" bs=1 seek=100000 conv=notrunc status=none
        touch -d @1600000000.2 "${pair#* }"
        kill -CONT "$PID"
        finish "$PID"
        [ "$status" = 1 ]
        contains "$(<log)" "changed while it was being read"
        [ ! -e out ]
    done
}

# A snapshot as in a Hugging Face cache, and each other way for a link to lead out.
linked_tree() {
    mkdir -p cache/{blobs,snapshots/rev/sub} far/{set/deep,other}
    echo blob >cache/blobs/0a
    echo far >far/set/deep/file
    echo beside >far/other/file
    ln -s deep/file far/set/near
    ln -s ../other/file far/set/up
    (
        cd cache/snapshots/rev || exit
        echo own >sub/own
        ln -s ../../blobs/0a train.csv
        ln -s "$OLDPWD/far/set" set
        ln -s set/../other/file around
        ln -s sub/../train.csv inner
        ln -s "$PWD/sub" sub/absolute
        ln -s ../rev/sub/own back
    )
}

links_in() {
    find "$1" -type l -printf '%P>%l\n' | LC_ALL=C sort | paste -sd ' '
}

@test "extract and run follow the links that lead out of a folder, and only those" {
    linked_tree
    ln -s /dev/null cache/snapshots/rev/null
    data=$(hpcstage extract cache/snapshots/rev)
    [ "$(links_in "$data")" = \
        "back>sub/own inner>sub/../train.csv null>/dev/null set/near>deep/file sub/absolute>../sub" ]

    echo newer >cache/blobs/0a
    [ "$(hpcstage run cache/snapshots/rev -- cat {}/train.csv)" = newer ]
    kept=$(hpcstage extract cache/snapshots/rev --keep-links)
    [ "$(links_in "$kept")" = "$(links_in cache/snapshots/rev)" ]

    rm -r cache far
    [ "$(cd "$data" && cat train.csv set/near set/up around inner back sub/absolute/own | xargs)" = \
        "blob far beside beside blob own own" ]
}

@test "an absolute link to something that is left out gets its content" {
    mkdir -p data/{raw,train}
    echo picture >data/raw/1
    ln -s "$PWD/data/raw/1" data/train/1
    hpcstage extract data --exclude raw -C excluded
    hpcstage extract data --include train -C included
    echo raw >data/.hpcignore
    hpcstage extract data -C ignored
    rm -r data
    [ "$(cat {excluded,included,ignored}/data/train/1 | xargs)" = "picture picture picture" ]
}

@test "a link to a folder above is an error, and one to nothing is named" {
    mkdir -p data/sub
    ln -s ../../missing data/sub/gone
    run -0 hpcstage extract data -C first
    contains "$output" "data/sub/gone links outside the folder, to ../../missing, which does not"
    ln -s / data/sub/all
    refused --keep-links data
    hpcstage extract data --exclude all -C second
}

@test "pack stops at a link that leads out, and names both choices" {
    linked_tree
    rm cache/snapshots/rev/sub/absolute
    run -1 hpcstage pack cache/snapshots/rev
    contains "$output" "rev/around links outside the folder"
    contains "$output" --follow-links
    contains "$output" --keep-links
    [ ! -e rev.tar.zst ]
    hpcstage pack cache/snapshots/rev --include sub
    hpcstage pack cache/snapshots/rev -L
    [ "$(hpcstage cat rev.tar.zst rev/train.csv)" = blob ]
    run -2 hpcstage pack cache/snapshots/rev -L --keep-links

    hpcstage pack cache/snapshots/rev --keep-links
    run -0 hpcstage extract rev.tar.zst -C out
    [ "$(links_in out/rev)" = "$(links_in cache/snapshots/rev)" ]
    contains "$output" "has links to files that it does not hold, such as rev/train.csv"
}

@test "Git LFS pointers are not data, in any kind of source" {
    need zip
    make_data set
    printf 'version https://git-lfs.github.com/spec/v1\noid sha256:%064d\nsize 123456\n' 7 |
        tee set/dog/0.jpg train.parquet data.tar.gz >/dev/null
    zip -qr set.zip set
    tar -czf set.tgz set
    for source in set set.zip set.tgz train.parquet data.tar.gz; do
        refused "is a Git LFS pointer" $source
        run -1 hpcstage pack $source -o out.tar.zst
        contains "$output" "git lfs pull"
    done
    hpcstage extract set --exclude 0.jpg
    hpcstage run set --keep-lfs-pointers --keep -- diff -r set {}
    run -125 hpcstage run set -- true

    hpcstage pack set --keep-lfs-pointers
    run -0 hpcstage extract set.tar.zst -C out
    contains "$output" "holds Git LFS pointers in place of data, such as set/dog/0.jpg"
    diff -r set out/set
}

# mode_of_pack ARGUMENT...
mode_of_pack() {
    rm -f out.tar.zst
    hpcstage pack -q "$@" -o out.tar.zst >/dev/null && stat -c %a out.tar.zst
}

@test "a pack is no more readable than anything in it" {
    make_data data
    [ "$(mode_of_pack data) $(umask 007 && mode_of_pack data)" = "644 660" ]
    for change in "700 data" "744 data/cat" "600 data/dog/1.txt"; do
        chmod -R go+rX data
        # shellcheck disable=SC2086
        chmod $change
        [ "$(mode_of_pack data) $(tar -cf - data | mode_of_pack -)" = "600 600" ]
    done
    run -0 hpcstage pack data
    contains "$output" "gets mode 600, because not everyone may read data/dog/1.txt"
    [ "$(mode_of_pack data --exclude dog)" = 644 ]
    chmod 640 data/dog/1.txt
    [ "$(mode_of_pack data)" = 640 ]

    chmod -R go+rX data
    (umask 077 && tar -cf private.tar data)
    [ "$(mode_of_pack private.tar)" = 600 ]
}

@test "a pack is private while it is written, and keeps the limits of the one that it replaces" {
    make_pack data
    for mode in 600 640; do
        chmod $mode data.tar.zst
        hpcstage pack data
        [ "$(stat -c %a data.tar.zst)" = $mode ]
    done
    chmod 700 data
    note_modes() { find . -maxdepth 1 -name '.hpctmp.*' -type f -size +0 -printf '%m\n' >>modes; }
    seq 400000 >data/a
    for ((step = stopped = 1; stopped; step += 3)); do
        rewrite_at $step note_modes pack data
    done
    [ "$(sort -u modes)" = 600 ]
}

@test "what only one group may read is not opened to another" {
    need_root "give files to another group"
    make_data data
    for name in data data/cat data/cat/1.txt; do
        chgrp -R "$(id -g)" data
        chmod -R o= data
        chgrp 4242 $name
        [ "$(mode_of_pack data)" = 600 ]
    done
    chgrp -R 4242 data
    mkdir -m 2775 project
    chgrp 4242 project
    hpcstage pack data -o project
    [ "$(stat -c '%a %g' project/data.tar.zst)" = "640 4242" ]
    mv project/data.tar.zst .
    hpcstage pack data
    [ "$(stat -c '%a %g' data.tar.zst)" = "640 4242" ]
}

@test "a folder that an access list opens to one colleague is not opened to its group" {
    make_data data
    chmod 700 data
    # As `setfacl -m u:4242:rx` does: the owner, that user, the group, the mask, and others.
    python3 -c 'import os, struct
rows = (1, 7, -1), (2, 5, 4242), (4, 0, -1), (16, 5, -1), (32, 0, -1)
acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *row) for row in rows)
os.setxattr("data", "system.posix_acl_access", acl)'
    [ "$(stat -c %a data) $(mode_of_pack data)" = "750 600" ]
}

@test "cat writes nothing of a large member that is damaged at its end" {
    need zip
    mkdir data
    { noise 3000000 1 && echo THE-END; } >data/big
    hpcstage pack data --level 0
    zip -0qr data.zip data
    for archive in data.tar.zst data.zip; do
        hpcstage cat $archive data/big | cmp - data/big
        flip $archive "$(offset_of $archive THE-END)"
        status=0
        hpcstage cat $archive data/big >out || status=$?
        [ "$status $(stat -c %s out)" = "1 0" ]
    done
}

@test "HOST:PATH and an unexpanded ~ are no local names" {
    make_data data
    for name in cluster:data.tar.zst me@cluster:/project/ cluster:; do
        run -2 hpcstage pack data -o $name
        contains "$output" "names another host"
    done
    for name in me@cluster:/project/ cluster:~/data cluster: cluster:dir gpu01:2024/a; do
        run -2 hpcstage extract data -C $name
        contains "$output" "names another host"
        run -2 hpcstage run --out $name -- true
        contains "$output" "names another host"
    done
    for words in 'pack data --output=~/x' 'extract data --directory=~/x' 'run --out=~me -- true'; do
        # shellcheck disable=SC2086
        run -2 hpcstage $words
        contains "$output" "the shell did not expand"
    done
    # shellcheck disable=SC2088
    HPCSTAGE_SCRATCH='~/x' run -1 hpcstage extract data
    holds . data
    hpcstage extract data -C 12:30
    hpcstage pack data -o 12:30/a.tar.zst
    hpcstage pack data -o ./12:30.tar.zst
    cmp 12:30/a.tar.zst ./12:30.tar.zst
}

@test "a name that pack chose itself replaces nothing but a pack" {
    need zstd
    make_data data
    tar --zstd -cf data.tar.zst data
    cp data.tar.zst download
    run -1 hpcstage pack data --include cat
    contains "$output" "will not replace data.tar.zst, which is no pack"
    cmp data.tar.zst download
    hpcstage pack data -o data.tar.zst
    hpcstage pack data
}

@test "a part of a folder does not take the place of its whole pack" {
    make_pack data
    cp data.tar.zst whole
    run -1 hpcstage pack data --include cat
    contains "$output" "which is a pack of more than --include takes"
    cmp data.tar.zst whole
    hpcstage pack data --include cat -o data.tar.zst
    hpcstage pack data --include cat
    hpcstage pack data
    cmp data.tar.zst whole
}

@test "another data set of the same name does not take a pack's place" {
    mkdir -p coco/train voc/train
    touch coco/train/{1,2,3,4}.jpg coco/train/labels voc/train/{a,b}.jpg voc/train/labels
    tar -czf voc/train.tgz -C voc train
    tar -cf voc/train.tar -C voc train
    hpcstage pack coco/train
    cp train.tar.zst whole
    local source
    for source in voc/train voc/train.tgz voc/train.tar; do
        run -1 hpcstage pack $source
        contains "$output" "will not replace train.tar.zst, which is a pack of other data"
        cmp train.tar.zst whole
        holds . coco train.tar.zst voc whole
    done

    rm coco/train/{1,2}.jpg
    echo mended | tee coco/train/{3,4,5,6,7,8}.jpg >/dev/null
    hpcstage pack coco/train
    [ "$(hpcstage cat train.tar.zst train/3.jpg)" = mended ]
    hpcstage pack voc/train -o train.tar.zst
    hpcstage pack voc/train.tgz

    truncate -s -1 train.tar.zst
    hpcstage pack coco/train
    hpcstage verify train.tar.zst
}

@test "stripping components never makes one file of two" {
    make_pack data
    tar -czf data.tgz data
    for source in data data.tar.zst data.tgz; do
        refused "would both become" $source --strip-components 2
    done
    hpcstage extract data.tgz --strip-components 2 --include dog -C out
    diff -r -x .hpcstage data/dog out
}
