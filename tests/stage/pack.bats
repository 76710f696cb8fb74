#!/usr/bin/env bats
# Making packs, and looking into them.

load ../support/common
load trees

setup() {
    common_setup
}

@test "a tree comes back from a pack, through hpcstage, GNU tar and bsdtar" {
    need bsdtar zstd
    awkward_tree data
    for level in 3 0; do
        [ "$(hpcstage pack data --level $level)" = data.tar.zst ]
        mkdir gnu$level bsd$level
        unprivileged hpcstage extract data.tar.zst -C ours$level
        tar --zstd -xf data.tar.zst -C gnu$level --no-same-owner
        LC_ALL=C bsdtar -xf data.tar.zst -C bsd$level
        for tool in ours gnu bsd; do
            same_tree data $tool$level/data
        done
    done
}

@test "a reader written from the format's page agrees with hpcstage" {
    awkward_tree data
    mkdir data/many
    (cd data/many && seq 9000 | xargs touch)
    make_tar odd.tar z=first a^z d/x=1 d/x=2 m^z e/
    for source in data odd.tar; do
        hpcstage pack $source -o out.tar.zst
        hpcstage list out.tar.zst --json >listing.json
        identity=$(python3 "$BATS_TEST_DIRNAME/read_pack.py" out.tar.zst listing.json)
        contains "$(hpcstage info out.tar.zst)" "identity    $identity"
    done
}

@test "a pack of format 1 stays readable" {
    # shellcheck source=tests/stage/format1.bash
    source "$BATS_TEST_DIRNAME/format1.bash"
    format1_tree
    format1_pack >old.tar.zst
    hpcstage verify old.tar.zst
    hpcstage extract old.tar.zst -C out
    same_tree fixture out/fixture
    hpcstage pack fixture -o new.tar.zst
    [ "$(hpcstage info old.tar.zst | grep identity)" = "$(hpcstage info new.tar.zst | grep identity)" ]
}

@test "the bytes do not depend on the threads, even with few descriptors" {
    awkward_tree data
    for i in {1..40}; do
        mkdir "data/$i"
        head -c $((i * 40000)) data/val/long.txt >"data/$i/part"
    done
    tar -cf - data | gzip -1 >data.tgz
    for source in data data.tgz; do
        hpcstage pack $source -j 1 -o one.tar.zst
        (ulimit -n 256 && hpcstage pack $source -j 64 -o many.tar.zst)
        cmp one.tar.zst many.tar.zst
    done
    for source in data data.tgz many.tar.zst; do
        (ulimit -n 64 && hpcstage extract $source -j 64 -C "from-$source")
        same_tree data "from-$source/data"
    done
}

@test "links are seen across a listing that several threads share" {
    mkdir -p many/a many/m many/z
    (cd many/m && seq 9000 | xargs touch)
    echo shared >many/a/first
    ln many/a/first many/z/last
    ln -s /elsewhere many/z/link
    run -0 hpcstage pack -j 4 many
    [ "$(grep -c 'links outside the folder' <<<"$output")" = 1 ]
    hpcstage extract -j 4 many.tar.zst -C out
    diff -r --no-dereference many out/many
    [ out/many/a/first -ef out/many/z/last ]
}

@test "the identity follows names and contents, not times or compression" {
    identity() {
        hpcstage pack data --json "$@" | python3 -c 'import json; print(json.loads(input())["identity"])'
    }
    plain_tree data
    first=$(identity)
    touch data/run.sh
    [ "$(identity --level 0)" = "$first" ]
    echo purr >data/train/cat/1.txt
    second=$(identity)
    [ "$second" != "$first" ]
    mv data/run.sh data/go.sh
    [ "$(identity)" != "$second" ]
}

@test "only data that does not compress is stored raw" {
    mkdir photos text
    noise 3000000 1 >photos/a.jpg
    seq 400000 >text/a.txt
    contains "$(hpcstage info "$(hpcstage pack photos)")" "stored raw  100%"
    contains "$(hpcstage info "$(hpcstage pack text)")" "stored raw  0%"
    contains "$(hpcstage info "$(hpcstage pack text --level 0)")" "stored raw  100%"
}

@test "a path longer than the kernel takes round-trips" {
    name=$(printf 'd%.0s' {1..200})
    mkdir data
    (cd data && for _ in {1..25}; do mkdir "$name" && cd "$name" || exit; done && echo deep >file)
    hpcstage pack data
    hpcstage extract data.tar.zst -C out
    [ "$(find out -name file -execdir cat {} \;)" = deep ]
}

@test "the umask applies, and setuid is dropped" {
    mkdir data
    install -m 4777 /dev/null data/tool
    hpcstage pack data
    (umask 027 && hpcstage extract data.tar.zst -C out)
    [ "$(stat -c %a out/data/tool)" = 750 ]
}

@test "pack obeys .hpcignore and flags, not .gitignore, and leaves out macOS litter" {
    mkdir -p data/{cache,__MACOSX,unreadable}
    touch data/{a.jpg,._a.jpg,b.log,c.tmp,cache/x,__MACOSX/y}
    echo '*.jpg' >data/.gitignore
    echo /cache >data/.hpcignore
    chmod 0 data/unreadable
    run -0 unprivileged hpcstage pack data --exclude '*.tmp' --exclude /unreadable
    contains "$output" "left out 2 macOS"
    [ "$(hpcstage list data.tar.zst | xargs)" = "data/ data/.gitignore data/.hpcignore data/a.jpg data/b.log" ]
    chmod 755 data/unreadable
    hpcstage pack data --keep-mac-files
    contains "$(hpcstage list data.tar.zst --keep-mac-files)" data/._a.jpg
}

@test "a link that leaves the folder is refused, and -L follows it" {
    mkdir -p data/sub
    echo far >outside
    ln -s ../../outside data/sub/out
    ln -s ../sub/out data/sub/in
    mkfifo data/pipe
    run -1 hpcstage pack data
    contains "$output" "data/sub/out links outside"
    lacks "$output" "sub/in links"
    run -0 hpcstage pack data -L
    contains "$output" "skipped data/pipe"
    [ "$(hpcstage cat data.tar.zst data/sub/out)" = far ]
}

@test "a pack never holds itself, or replaces its source" {
    plain_tree data
    cd data
    hpcstage pack .
    hpcstage pack .
    lacks "$(hpcstage list data.tar.zst)" tar.zst
    run -1 hpcstage pack data.tar.zst
    contains "$output" "which is the source"
    hpcstage verify data.tar.zst
}

@test "a failed pack names the cause, and leaves the old one" {
    plain_tree data
    mkdir out
    echo old >out/data.tar.zst
    run -1 hpcstage pack missing -o out
    contains "$output" "missing: No such file"
    run -1 bash -c 'ulimit -f 100; hpcstage pack data --level 0 -o out'
    contains "$output" "out/data.tar.zst: File too large"
    for path in val/long.txt train/dog; do
        chmod 0 data/$path
        run -1 unprivileged hpcstage pack data -o out
        contains "$output" "data/$path: Permission denied"
        chmod 755 data/$path
    done
    [ "$(files_in out)" = data.tar.zst ]
    [ "$(cat out/data.tar.zst)" = old ]
}

@test "a signal stops pack and leaves nothing" {
    plain_tree data
    tar -cf data.tar data
    mkdir out
    mkfifo pipe
    started() { [ -n "$(ls -A out)" ]; }
    # With many threads, the one that takes the signal is seldom the one that waits for the pipe.
    for jobs in 1 2 4 8 16; do
        for signal in INT TERM; do
            exec 7<>pipe
            env --default-signal=INT hpcstage pack -j $jobs pipe -o out/data.tar.zst 3>&- 7>&- &
            head -c 2000000 data.tar >&7
            wait_until 10 started
            kill -$signal $!
            ends_with $((128 + $(kill -l $signal))) $!
            exec 7>&-
            [ -z "$(ls -A out)" ]
        done
    done
}

@test "list, info and cat describe a pack" {
    plain_tree data
    ln data/run.sh data/same.sh
    hpcstage pack data
    [ "$(hpcstage list data.tar.zst)" = "$(tar -tf data.tar.zst)" ]
    [ "$(hpcstage list data.tar.zst -0 --include '*.sh' | tr '\0' :)" = data/run.sh:data/same.sh: ]
    contains "$(TZ=UTC hpcstage list -v data.tar.zst)" "lrwxrwxrwx            0 2020-09-13 12:26 data/cats -> train/cat"
    contains "$(hpcstage info data.tar.zst --json)" '"kind": "pack", "files": 5, "folders": 6, "symlinks": 1, "hardlinks": 1, "bytes": 2688915,'
    hpcstage cat data.tar.zst ./data/val/long.txt | cmp - data/val/long.txt
    hpcstage cat data.tar.zst data/same.sh | cmp - data/run.sh
    run -1 hpcstage cat data.tar.zst data/val
    contains "$output" "is a folder"
    run -1 hpcstage cat data.tar.zst data/absent
    contains "$output" "has no member data/absent"
    run -1 bash -c 'hpcstage cat data.tar.zst data/run.sh >/dev/full'
    contains "$output" "No space left"
}

@test "verify names the damaged members, and --salvage takes the others" {
    plain_tree data
    ln data/train/dog/1.txt data/z-dog
    hpcstage pack data --level 0
    run -0 --separate-stderr hpcstage verify data.tar.zst --json
    contains "$output" '"ok": true, "damaged": []'
    flip data.tar.zst "$(offset_of data.tar.zst woof)"
    flip data.tar.zst "$(offset_of data.tar.zst 333333)"

    run -1 --separate-stderr hpcstage verify data.tar.zst
    [ "${lines[*]}" = "data/train/dog/1.txt data/val/long.txt data/z-dog" ]
    run -1 hpcstage cat data.tar.zst data/train/dog/1.txt
    lacks "$output" oof
    refused "fails its checksum" data.tar.zst
    run -1 hpcstage extract data.tar.zst --salvage -C out
    [ "$(files_in out)" = "data/cats data/run.sh data/train/cat/1.txt data/val/nothing" ]
}

@test "verify finds damage outside every member" {
    plain_tree data
    hpcstage pack data --level 0
    flip data.tar.zst "$(offset_of data.tar.zst data/run.sh)"
    run -1 hpcstage verify data.tar.zst
    contains "$output" "frame 0 fails its checksum"
}

@test "a cut pack is refused, from a pipe too, and can be salvaged up to the cut" {
    plain_tree data
    hpcstage pack data --level 0
    head -c 2000000 data.tar.zst >cut.tar.zst
    refused "cut short" cut.tar.zst
    run -1 hpcstage extract cut.tar.zst --salvage -C out
    [ "$(files_in out)" = "data/cats data/run.sh data/train/cat/1.txt data/train/dog/1.txt" ]

    head -c 100 data.tar.zst >stub.tar.zst
    for source in cut.tar.zst stub.tar.zst; do
        run -1 --separate-stderr hpcstage verify $source --json
        contains "$output" '"ok": false'
    done

    # Without its seek table it is still a whole .tar.zst.
    size=$(stat -c %s data.tar.zst)
    entries=$(od -An -tu4 -j $((size - 9)) -N4 data.tar.zst)
    head -c $((size - 17 - 8 * entries)) data.tar.zst >cut.tar.zst
    tar -tf cut.tar.zst
    refused "cut short" cut.tar.zst
    refused "cut short" - < <(cat cut.tar.zst)
}
