#!/usr/bin/env bats
# Archives as they are downloaded: RARs, volumes and parts, and names in code pages.

load ../support/common
load trees

setup() {
    common_setup
    mkdir -p data/{a,empty}
    seq 9000 >data/a/numbers
    printf 'abcd%.0s' {1..50} | tee data/a/one >data/a/two
    noise 30000 1 >data/$'caf\xc3\xa9 \xf0\x9f\x90\x88'
    : >data/nothing
    ln -s a/one data/link
    chmod 755 data/a/one
    find data -exec touch -h -d @1600000000 {} +
}

make_rar() {
    python3 "$BATS_TEST_DIRNAME/make_rar.py" "$@"
}

# gives_data SOURCE...: they are one data set, which is the folder `data`.
gives_data() {
    rm -rf out
    [ "$(hpcstage extract "$@" -C out)" -ef out/data ]
    same_tree data out/data
}

@test "RAR 4 and 5: stored, compressed, solid, and in volumes" {
    for flags in '' '--version 4' --compress '--compress --version 4' --solid '--compress --blake2'; do
        rm -f ./*.rar
        # shellcheck disable=SC2086
        make_rar data.rar data $flags && make_rar 'data.part{}.rar' data $flags --volume-bytes 20000
        [ "$(bsdtar -xOf data.rar data/a/two)" = "$(<data/a/two)" ]
        gives_data data.rar
        gives_data data.part3.rar
        hpcstage cat data.part1.rar data/a/two | cmp - data/a/two
    done
    gives_data data.part*.rar
    gives_data - < <(cat data.rar)
    hpcstage pack data.part1.rar
    gives_data data.tar.zst
}

@test "a solid RAR with files of several chunks, on many threads" {
    python3 -c 'print("abcd" * 700000, end="")' | tee data/a/long >data/z
    touch -d @1600000000 data/a/long data/z data/a data
    make_rar data.rar data --solid
    gives_data data.rar -j 4
    hpcstage cat data.rar data/z | cmp - data/z
}

@test "a RAR 4 member with a match across the end of its window" {
    mkdir long
    python3 -c 'print("start" + "abcd" * 1050000)' >long/text
    make_rar long.rar long --version 4 --compress
    hpcstage cat long.rar long/text | cmp - long/text
}

@test "RAR volumes under their old names, and a missing one" {
    make_rar 'v{}' data --version 4 --volume-bytes 30000
    mv v1 data.rar && mv v2 data.r00 && mv v3 data.r01
    gives_data data.rar
    gives_data data.r01
    rm data.r01
    refused "data.r01 is not missing" data.rar

    make_rar 'set.part{:02}.rar' data --volume-bytes 30000
    for volume in set.part0{1,2,3}.rar; do
        mv "$volume" aside
        for other in set.part*.rar; do refused "$volume is" "$other"; done
        mv aside "$volume"
    done
    mv set.part02.rar stray.rar
    refused "later volume of a RAR" stray.rar
}

@test "a RAR that is damaged, cut or locked is refused" {
    for flags in '' '--version 4' --blake2 '--compress --version 4' --solid; do
        # shellcheck disable=SC2086
        make_rar data.rar data $flags
        head -c -8 data.rar >cut.rar
        refused "cut short" cut.rar
        flip data.rar 10000
        refused "data/a/numbers" data.rar
    done
    for version in 4 5; do
        make_rar locked.rar data --encrypted --version $version
        refused "is encrypted" locked.rar
    done
    make_rar solid.rar data --solid --version 4
    refused "RAR 4's solid compression" solid.rar
}

@test "parts that are counted in hexadecimal, and shards that are" {
    tar -cf whole.tar data
    split -x -n 28 whole.tar data.tar.
    for part in 00 0c 11 1b '*'; do
        # shellcheck disable=SC2086
        gives_data data.tar.$part
    done
    rm data.tar.0d
    refused "data.tar.0d is missing" data.tar.00

    for shard in 0{0..9} 0a 0b; do
        echo "$shard" >"file-$shard"
        tar -cf "shard.$shard" "file-$shard"
    done
    [ "$(hpcstage list shard.0a)" = file-0a ]
}

@test "a spanned zip, by any volume" {
    need zip
    noise 200000 2 >data/large
    touch -d @1600000000 data data/large
    for flags in -1 -fz; do
        rm -f data.z*
        zip -qry $flags -s 64k data.zip data
        gives_data data.zip
        gives_data data.z02
    done
    gives_data data.z*
    for volume in data.z02 data.zip; do
        mv $volume aside
        refused "$volume is missing" data.z01
        mv aside $volume
    done
    refused "spanned zip" - < <(cat data.z*)
    zip -qry whole.zip data
    cp data.z01 whole.z01
    gives_data whole.zip
}

@test "a multi-volume tar, wherever its volumes end" {
    for flags in --format=gnu --format=pax --label=set; do
        for kib in 10 30 49; do
            rm -f data-*.tar
            # shellcheck disable=SC2046
            tar -cM $flags -b 2 -L $kib $(printf -- '-f data-%d.tar ' {1..12}) data </dev/null
            gives_data data-2.tar
        done
        gives_data data-*.tar
        refused "multi-volume tar" - < <(cat data-2.tar)
        mv data-2.tar other.tar
        refused volume data-1.tar
        refused "later volume of a multi-volume tar" other.tar
    done
}

@test "parts make one data set, however they are named and whichever are given" {
    need zip 7z
    tar -cf whole.tar data
    gzip -k whole.tar
    zip -qry whole.zip data
    hpcstage pack data -o whole.tar.zst
    n=0
    while read -r suffix flags; do
        mkdir $((++n))
        # shellcheck disable=SC2086
        (cd $n && split $flags <"../whole.$suffix")
        parts=("$n"/*)
        [ ${#parts[@]} -gt 1 ]
        gives_data "${parts[0]}"
        gives_data "${parts[-1]}"
        gives_data "${parts[@]}"
    done <<'END'
tar.gz -b 20000
tar.gz -b 33333 - data.tar.gz
tar.gz -b 20000 -d --additional-suffix=.tar.gz - data.
tar.gz -n l/2 -d --additional-suffix=-of-2.tgz ../whole.tar.gz v2-
tar.gz -b 20000 --additional-suffix=.bin - data_part_
zip -b 20000 -a 1 --numeric-suffixes=1 --additional-suffix=.zip - data_part
zip -b 20000 -a 1 - data.zip.
tar -b 512 -a 3 -d --additional-suffix=.tar - data-
tar.zst -b 33333 -d --additional-suffix=.tar.zst - data
END
    HPCSTAGE_SCRATCH=$PWD/scratch hpcstage run 3/* -- diff -r data {}
    for part in 3/*; do
        mv "$part" aside
        for other in 3/*; do refused "${part#*/} is" "$other"; done
        mv aside "$part"
    done
}

@test "a shard that is damaged does not make parts of the others" {
    for suffix in tar tgz; do
        for n in 0 1 2; do make_tar s-$n.$suffix "$n=$(seq -s , 2000)"; done
        echo '<html>' >s-1.$suffix
        [ "$(hpcstage list s-0.$suffix) $(hpcstage list s-2.$suffix)" = "0 2" ]
        refused "web page" s-1.$suffix
    done
    cp s-2.tar s-1.tar
    truncate -s 4096 s-0.tar
    refused "cut short" s-0.tar
    [ "$(hpcstage list s-1.tar)" = 2 ]
}

@test "a tar that was never closed is whole if its compression says so" {
    need xz bzip2 lz4 zstd
    make_tar closed.tar a=1 b=2
    head -c 2048 closed.tar >open.tar
    for tool in gzip xz bzip2 lz4 zstd; do
        [ "$($tool <open.tar | hpcstage cat - b)" = 2 ]
        refused "cut short" - < <(head -c 2000 open.tar | $tool)
    done
    refused "end blocks" - < <(zstd --no-check <open.tar)
    head -c 1024 open.tar >first
    refused "end blocks" - < <(zstd -c first first)
    run -1 hpcstage extract open.tar -C out
    lacks "$output" download
    contains "$output" "truncate -s +1024"
    truncate -s +1024 open.tar
    [ "$(hpcstage cat open.tar b)" = 2 ]
}

@test "names in a code page are assumed aloud, refused or decoded" {
    make_windows_zip gbk.zip gbk set/训练集/猫.txt
    run -0 hpcstage extract -q gbk.zip -C out
    contains "$output" "code page 437 was assumed"
    run -0 hpcstage extract gbk.zip --name-encoding GBK -C out
    lacks "$output" assumed
    [ -f out/set/训练集/猫.txt ]

    make_windows_zip sjis.zip cp932 'ソース\表示.txt' 性能 "空\\"
    refused "--name-encoding" sjis.zip
    [ "$(hpcstage list sjis.zip --name-encoding cp932 | paste -sd ' ')" = "ソース/表示.txt 性能 空/" ]
    refused "is not in the encoding ASCII" sjis.zip --name-encoding ASCII
    run -2 hpcstage list sjis.zip --name-encoding klingon

    mkdir 表 && echo text >表/ソ
    make_rar sjis.rar 表 --version 4 --code-page cp932
    refused "--name-encoding" sjis.rar
    [ "$(hpcstage cat sjis.rar --name-encoding CP932 表/ソ)" = text ]
}

@test "the owner can read what was staged, whatever its modes" {
    tar -cf data.tar --mode=a-rwx,g+r data
    hpcstage pack data.tar
    for source in data.tar data.tar.zst; do
        hpcstage extract $source -C "out-$source"
        [ "$(stat -c %a "out-$source"/data/{a,a/one} | paste -sd ' ')" = "540 440" ]
    done
}
