#!/usr/bin/env bats
# Many sources at once.
# shellcheck disable=SC2016

load ../../support/common
load ../trees

setup() {
    common_setup
    export HPCSTAGE_SCRATCH=$PWD/scratch
    mkdir -p want/set/{0..2}
    echo same >want/set/LICENSE
    for n in {10..29}; do
        echo "$n" >"want/set/$((n % 3))/$n"
        tar -C want -acf "train-$n.$([ $((n % 2)) = 0 ] && echo tar || echo tgz)" \
            set/LICENSE "set/$((n % 3))/$n"
    done
}

@test "--merge makes one data set of shards, and reuses it until one changes" {
    hpcstage run train-* --merge -j 4 -- diff -r want/set {}
    data=$(hpcstage extract train-* --merge)
    [[ $data == */train-*/data/set ]]
    contains "$(hpcstage extract train-* --merge --json)" '"reused": true'
    make_tar train-20.tar set/2/20=new
    [ "$(cat "$(hpcstage extract train-* --merge)/2/20")" = new ]
    [ "$(files_in "$(hpcstage extract train-* --merge --include 17)")" = 2/17 ]
    run -1 hpcstage extract train-* --merge --include absent
    contains "$output" "select no file"
    [ "$(files_in "$(hpcstage extract - train-10.tar --merge <train-11.tgz)")" = "1/10 2/11 LICENSE" ]
}

@test "--merge loses no file to another of its name, and goes through no link" {
    make_tar other.tar set/LICENSE=else!
    refused "other.tar and an earlier source both have set/LICENSE" train-* other.tar --merge
    mkdir outside
    make_tar link.tar "set@$PWD/outside"
    refused "only one as a folder" link.tar train-* --merge
    refused "only one as a folder" link.tar train-*
    [ -z "$(ls -A outside)" ]
}

@test "many sources go into a folder as with a loop of tar, all or none" {
    for n in {1..5}; do make_tar "z$n.tar" "set/last=$n"; done
    make_tar flat.tar one=1 two=2
    mkdir loop
    for shard in train-* z* flat.tar; do tar -xf "$shard" -C loop; done
    hpcstage extract train-* z* flat.tar -j 4 -C out --json >first
    diff -r -x .hpcstage loop out
    hpcstage extract train-* z* flat.tar -C out --json >second
    [ "$(sed 's/"reused": true/"reused": false/g' second)" = "$(<first)" ]
    lacks "$(<second)" '"reused": false'
    [ "$(hpcstage extract train-* z* flat.tar -C out | uniq -c | xargs)" = "25 $PWD/out/set 1 $PWD/out" ]

    echo edited >out/set/1/10
    hpcstage extract train-* -C out
    [ "$(cat out/set/1/10 out/.hpcstage-edits/*/set/1/10 out/one)" = $'10\nedited\n1' ]
    truncate -s 100 train-27.tgz
    refused train-27.tgz train-*
}

@test "read-only folders of shards are joined, and stay read-only" {
    for n in 0 1 2; do tar -C want --mode=a-w -cf ro$n.tar --no-recursion set --recursion set/$n; done
    hpcstage extract ro?.tar --merge -C out
    diff -r -x LICENSE want/set out/set
    [ "$(stat -c %a out/set out/set/? | uniq)" = 555 ]
}

@test "many sources each get their own copy, and a failure leaves none" {
    hpcstage run train-* -j 4 -- sh -c 'cat {1}/1/10 {20}/2/29' >seen
    [ "$(<seen)" = $'10\n29' ]
    truncate -s 100 train-27.tgz
    run -125 hpcstage run train-* -j 4 -- true
    [ -z "$(find scratch -name 'train-*' -type d)" ]
}

@test "a long list of literal names chooses as a short one does" {
    tar -C want -cf all.tar set
    patterns=(--include 10 --include /set/2/11 --include 0/ --include '2[89]' --exclude 12 --exclude 1/28)
    short=$(hpcstage list all.tar "${patterns[@]}")
    for n in {1..40}; do patterns+=(--include "no$n" --exclude "set/no$n"); done
    [ "$(hpcstage list all.tar "${patterns[@]}")" = "$short" ]
    [ "$(grep -c '[0-9]$' <<<"$short")" = 8 ]
}
