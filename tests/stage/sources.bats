#!/usr/bin/env bats
# Every kind of source.
# shellcheck disable=SC2016

load ../support/common
load trees

setup() {
    common_setup
}

# Checks SOURCE against the folder `data` in each command.
holds_data() {
    rm -rf out converted
    hpcstage extract "$1" -C out
    same_tree data out/data
    hpcstage pack "$1" -o converted.tar.zst
    hpcstage extract converted.tar.zst -C converted
    same_tree data converted/data
    hpcstage verify "$1"
    [ "$(hpcstage list "$1" | sort)" = "$(hpcstage list data | sort)" ]
    hpcstage cat "$1" data/val/long.txt | cmp - data/val/long.txt
}

@test "a tar with each compression, whatever it is called" {
    need xz bzip2 lz4 zstd
    plain_tree data
    for pair in cat:tar gzip:tar.gz zstd:tar.zst xz:tar.xz bzip2:tar.bz2 lz4:tar.lz4; do
        tool=${pair%:*}
        tar -cf - data | if [ "$tool" = cat ]; then cat; else $tool -1; fi >download
        holds_data download
        contains "$(hpcstage info download --json)" "\"kind\": \"${pair#*:}\", \"files\": 5,"
    done
}

@test "names keep their bytes in each dialect and locale" {
    awkward_tree data
    for format in gnu pax; do
        tar --format=$format -cf data.tar data
        gzip -1 <data.tar >data.tgz
        for pair in data.tar:C data.tgz:C data.tgz:C.UTF-8; do
            LC_ALL=${pair#*:} hpcstage extract "${pair%:*}" -C "./$format-$pair"
            same_tree data "$format-$pair/data"
        done
    done
}

@test "old dialects, and names that start with ./" {
    plain_tree data
    for format in v7 ustar oldgnu; do
        tar --format=$format -cf data.tar ./data
        hpcstage extract data.tar -C $format
        same_tree data $format/data
    done
    tar -cf flat.tar -C data/train .
    [ "$(hpcstage extract flat.tar -C flat)" -ef flat ]
    [ "$(files_in flat)" = "cat/1.txt dog/1.txt" ]
}

@test "sparse members, in each of GNU's formats" {
    mkdir data
    truncate -s 3M data/holes data/middle
    echo text >>data/middle
    truncate -s 9M data/middle
    echo last >data/z
    for format in gnu 'pax --sparse-version='{0.0,0.1,1.0}; do
        rm -rf out
        touch -d @1600000000 data data/*
        # shellcheck disable=SC2086
        tar --sparse --format=$format -cf data.tar data
        [ "$(stat -c %s data.tar)" -lt 100000 ]
        hpcstage extract data.tar -C out
        same_tree data out/data
    done
}

@test "concatenated tars are read to the end, and the later member wins" {
    make_tar 1.tar d/a=old d/b=kept d/c=file d/e/ d/l@a
    make_tar 2.tar d/a=new d/c/ d/c/x=inside d/e=file d/l=plain
    cat 1.tar 2.tar >both.tar
    (gzip <1.tar && gzip <2.tar) >both.tgz
    hpcstage pack both.tgz -o both.tar.zst
    for source in both.tar both.tgz both.tar.zst; do
        hpcstage extract $source -C "out-$source"
        [ "$(cd "out-$source/d" && cat a b c/x e l)" = newkeptinsidefileplain ]
        [ "$(hpcstage cat $source d/a)" = new ]
    done
}

@test "a hard link keeps its content when its file is left out or replaced" {
    for source in links.tar links.tgz; do
        make_tar $source d/a=first d/a^d/a d/b^d/a d/c^d/b d/x=old d/y^d/x d/x=new
        hpcstage pack $source -o $source.pack
        hpcstage pack $source --exclude a -o $source.less
        for from in $source $source.pack $source.less; do
            hpcstage extract "$from" --exclude a -C "out-$from"
            [ "$(cd "out-$from/d" && ls -m && cat b c x y)" = $'b, c, x, y\nfirstfirstnewold' ]
            [ "out-$from/d/b" -ef "out-$from/d/c" ]
            [ "$(hpcstage cat "$from" d/c)" = first ]
        done
    done
    refused "give the archive as a file" - --exclude a < <(cat links.tgz)
}

@test "zip, with each method and with zip64" {
    need zip 7z
    plain_tree data
    for flags in -0 -1 -fz '-Z bzip2'; do
        rm -f data.zip
        # shellcheck disable=SC2086
        zip -qry -1 $flags data.zip data
        holds_data data.zip
    done
    7z a -tzip -mm=LZMA -mx=1 lzma.zip data/val
    hpcstage cat lzma.zip data/val/long.txt | cmp - data/val/long.txt
    (echo '#!/bin/sh' && cat data.zip) >prefixed.zip
    hpcstage verify prefixed.zip
}

@test "a zip from Windows or a Mac" {
    python3 - <<'PYTHON'
import zipfile
with zipfile.ZipFile("made.zip", "w") as archive:
    for name in ["d\\sub\\a.txt", "d/cafX.txt", "d/cafe\u0301", "__MACOSX/d/._a", "d/._b"]:
        member = zipfile.ZipInfo(name)
        member.create_system = 0
        archive.writestr(member, "text")
with open("made.zip", "rb") as made, open("windows.zip", "wb") as out:
    out.write(made.read().replace(b"cafX", b"caf\x82"))
PYTHON
    LC_ALL=C run -0 hpcstage extract windows.zip -C out
    contains "$output" "out/d"
    contains "$output" "2 macOS"
    [ "$(files_in out)" = $'d/cafe\xcc\x81 d/caf\xc3\xa9.txt d/sub/a.txt' ]
    [ "$(stat -c %a out/d/sub/a.txt)" = 644 ]
}

@test "a .DS_Store beside the top folder does not move the data set's path" {
    make_tar mac.tar ./.DS_Store=x ./d/a=1
    [ "$(hpcstage extract mac.tar -C out)" -ef out/d ]
    [ "$(hpcstage extract mac.tar --keep-mac-files -C all)" -ef all ]
}

@test "a zip that cannot be read says which member, and what to do" {
    need zip 7z
    plain_tree data
    zip -qr -P secret locked.zip data/val/long.txt
    refused "data/val/long.txt is encrypted" locked.zip
    zip -qry -0 data.zip data
    head -c 100000 data.zip >cut.zip
    refused "cut short" cut.zip
    flip data.zip "$(offset_of data.zip 333333)"
    refused "data/val/long.txt fails its CRC" data.zip
    run -1 hpcstage extract data.zip --salvage -C out
    [ "$(files_in out/data/val)" = nothing ]
}

@test "a zip that is cut just after an inner one is not taken for that" {
    need zip
    mkdir data
    echo 1 >array.npy
    zip -q data/a.npz array.npy
    seq 1000 >data/later
    zip -q0 data.zip data/a.npz data/later
    head -c 2000 data.zip >cut.zip
    refused "cut.zip is damaged: it is cut short" cut.zip
    cat data.zip data/a.npz >joined.zip
    refused "another zip's" joined.zip
}

@test "a zip of over 4 GiB without zip64, as Finder writes it" {
    python3 - <<'PYTHON'
import struct, zlib
directory = b""
with open("big.zip", "wb") as out:
    for n, name in enumerate([b"a", b"b", b"c"]):
        out.seek(n * (3 << 30))
        fields = struct.pack("<HHHIIIIHH", 20, 0, 0, 0x50216000, zlib.crc32(name), 1, 1, 1, 0)
        directory += b"PK\1\2\0\3" + fields + bytes(10) + struct.pack("<I", out.tell() % 2**32) + name
        out.write(b"PK\3\4" + fields + name + name)
    end = struct.pack("<IHHIIH", 0, 3, 3, len(directory), out.tell() % 2**32, 0)
    out.write(directory + b"PK\5\6" + end)
PYTHON
    hpcstage extract big.zip -C out
    [ "$(cat out/{a,b,c})" = abc ]
}

@test "7z" {
    need 7z
    plain_tree data
    rm data/cats
    echo text >data/$'caf\xc3\xa9'
    touch -d @1600000000 data data/*
    LC_ALL=C.UTF-8 7z a -mx=1 data.7z data
    LC_ALL=C holds_data data.7z
    7z a -mx=0 stored.7z data/val
    flip stored.7z 100000
    refused "data/val/long.txt" stored.7z
    7z a -mx=1 -psecret locked.7z data/run.sh
    refused "is encrypted" locked.7z
    7z a -mx=1 -psecret -mhe hidden.7z data/run.sh
    refused "is encrypted" hidden.7z
}

@test "standard input takes any format" {
    need zip
    plain_tree data
    tar -cf data.tar data
    gzip -1k data.tar
    zip -qry -1 data.zip data
    hpcstage pack data
    for source in data.{tar,tar.gz,zip,tar.zst}; do
        hpcstage extract - -C "piped-$source" < <(cat "$source")
        same_tree data "piped-$source/data"
    done
    hpcstage extract - -C redirected <data.zip
    same_tree data redirected/data
    refused "standard input is empty" - </dev/null
}

@test "split parts, by any of their names" {
    plain_tree data
    tar -cf - data | gzip -1 | split -b 100k - data.tar.gz.
    holds_data data.tar.gz.aa
    hpcstage pack data -o whole --level 0
    split -b 200k --numeric-suffixes=1 -a 3 whole pack.
    holds_data pack.003
    # Parts that each start with a tar header, and more than split's first width holds.
    tar -cf data.tar data
    split -b 512 -d <(tar -cf - -b 100 data/train) small.tar.
    [ -e small.tar.9000 ]
    [ "$(hpcstage cat small.tar.00 data/train/dog/1.txt)" = woof ]
    split -n 12 data.tar piece
    n=0
    for piece in piece??; do mv "$piece" data.tar.part$((++n)); done
    holds_data data.tar.part10
}

@test "a missing part is named" {
    plain_tree data
    tar -cf - data | split -b 600k - data.tar.
    for part in aa ac ae; do
        mv data.tar.$part aside
        refused "data.tar.$part is" data.tar.ab
        mv aside data.tar.$part
    done
}

@test "numbered archives that are whole are not joined" {
    for suffix in tar tgz; do
        make_tar a.$suffix one=1
        make_tar b.$suffix two=2
        mv a.$suffix backup.$suffix.1
        mv b.$suffix backup.$suffix.2
        [ "$(hpcstage list backup.$suffix.2)" = two ]
    done
}

@test "a folder is copied, and so is any other file" {
    need zip
    awkward_tree data
    hpcstage extract data/ -C out
    same_tree data out/data
    seq 1000 | gzip >labels.csv.gz
    zip -q - data/run.sh >arrays.npz
    head -c 20000 /dev/zero >zeros.bin
    cp labels.csv.gz shard-00000
    for file in data/noise.bin labels.csv.gz shard-00000 arrays.npz zeros.bin data/val/nothing; do
        copy=$(hpcstage extract $file -C files)
        [ "$copy" -ef "files/${file##*/}" ]
        cmp $file "$copy"
    done
}

@test "what torch.save wrote is copied, though it is named like an archive" {
    python3 - <<'PYTHON'
import pickle, zipfile
for name in ["epoch-1.tar", "epoch-2.tar", "model.zip"]:
    with zipfile.ZipFile(name, "w") as archive:
        member = zipfile.ZipInfo("archive/data.pkl")
        member.extra = b"FB\2\0ZZ"
        archive.writestr(member, bytes(1000))
for protocol in [2, 4]:
    with open(f"old-{protocol}.tar", "wb") as out:
        out.write(pickle.dumps(0x1950A86A20F9469CFC6C, protocol) + bytes(1000))
PYTHON
    for file in epoch-{1,2}.tar model.zip old-{2,4}.tar; do
        cmp "$file" "$(hpcstage extract "$file" -C out)"
    done
    noise 1500000 1 >>old-2.tar
    make_tar inner.tar a=1
    tar -cf all.tar epoch-1.tar old-2.tar inner.tar model.zip
    gzip -1k all.tar
    for source in all.tar all.tar.gz; do
        hpcstage extract $source --nested -C "out-$source"
        [ "$(files_in "out-$source")" = "epoch-1.tar inner/a model.zip old-2.tar" ]
        cmp old-2.tar "out-$source/old-2.tar"
        [ "$(hpcstage cat $source --nested inner/a)" = 1 ]
    done
}

@test "a file that is only named like an archive is an error" {
    echo '<html>403 Forbidden</html>' | tee data.zip >data.tar.gz
    refused "data.tar.gz is a web page" data.tar.gz
    refused "data.zip is a web page" data.zip
    : >empty.tar
    refused "empty.tar is empty" empty.tar
    seq 1000 | gzip >numbers.tgz
    refused "numbers.tgz is no archive" numbers.tgz
}

@test "--nested unpacks inner archives, but not data files" {
    need zip
    mkdir -p data/train
    make_tar data/train/n01.tar 1.jpg=one 2.jpg^1.jpg
    make_tar inner.tgz 3.jpg=three
    echo four >4.jpg
    zip -q data/train/n02.zip inner.tgz 4.jpg
    cp data/train/n02.zip data/weights.pt
    echo broken >data/skip.tar
    tar -cf data.tar data
    gzip -k data.tar
    hpcstage pack data
    hpcstage pack data.tar --nested --exclude skip.tar -o flat.tar.zst
    for source in data data.tar data.tar.gz data.tar.zst flat.tar.zst; do
        hpcstage extract $source --nested --exclude skip.tar -C "out-$source"
        [ "$(files_in "out-$source/data")" = "train/n01/1.jpg train/n01/2.jpg train/n02/4.jpg train/n02/inner/3.jpg weights.pt" ]
        [ "$(cd "out-$source/data/train" && cat n01/2.jpg n02/inner/3.jpg)" = onethree ]
    done
    [ "$(hpcstage list data.tar --nested --exclude skip.tar --include 4.jpg)" = data/train/n02/4.jpg ]
    refused "data/skip.tar in data.tar is no archive" data.tar --nested
    for _ in {1..9}; do tar -cf next.tar inner.tgz && mv next.tar inner.tgz; done
    refused "inside more than 8 archives" inner.tgz --nested
}

@test "--nested unpacks each name of a hard-linked archive" {
    mkdir data
    make_tar data/a.tar x=one
    ln data/a.tar data/b.tar
    hpcstage pack data
    for source in data data.tar.zst; do
        [ "$(hpcstage cat $source --nested data/b/x)" = one ]
    done
}

@test "filters choose the same members from every kind of source" {
    need zip
    plain_tree data
    tar -cf data.tar data
    gzip -1k data.tar
    zip -qry -1 data.zip data
    hpcstage pack data
    chosen() {
        rm -rf out
        hpcstage extract "$@" -C out >path
        files_in out
    }
    for source in data data.{tar,tar.gz,zip,tar.zst}; do
        [ "$(chosen "$source" --include train/ --exclude dog)" = data/train/cat/1.txt ]
        [ "$(cat path)" -ef out/data ]
        [ "$(chosen "$source" --include /val/nothing --include 'data/*.sh')" = "data/run.sh data/val/nothing" ]
        [ "$(chosen "$source" --strip-components 2 --exclude '/val')" = "cat/1.txt dog/1.txt" ]
        rm -r out
        refused "select no file" "$source" --include absent
    done
}

@test "an --include that matches nothing is an error beside others too" {
    export HPCSTAGE_SCRATCH=$PWD/scratch
    make_tar a.tar d/train/cat/1.jpg=1 d/val/2.jpg=2
    make_tar b.tgz d/labels.csv=3 d/val/3.jpg=4
    for sources in a.tar b.tgz "a.tar b.tgz --merge"; do
        # shellcheck disable=SC2086
        refused "'vall/' matches nothing" $sources --include vall/ --include val/
    done
    refused "'val/*.png' matches nothing" a.tar --include 'val/*.png' --include '*.jpg'
    run -1 hpcstage pack a.tar --include vall/ --include val/
    hpcstage run a.tar --include cat --include cat --include /train --include='*.'{jpg,png} -- true
    hpcstage run a.tar --include train --include val --exclude val -- true

    hpcstage run a.tar b.tgz --include train --include labels.csv -- true
    hpcstage run a.tar b.tgz --merge --include train --include labels.csv -- true
    # The second time, the copies are there.
    for _ in 1 2; do
        run -125 hpcstage run --keep a.tar b.tgz --include val --include vall -- true
        contains "$output" "'vall' matches nothing"
    done
    hpcstage run --keep a.tar b.tgz --include val --include train -- true
    run -125 hpcstage run b.tgz --include val --include train -- true
}

@test "no name leaves the destination" {
    mkdir outside
    for source in bad.tar bad.tgz; do
        make_tar $source ok=1 a/../../outside/x=1
        refused "a/../../outside/x has a '..'" $source
        make_tar $source "link@$PWD/outside" link/x=1
        refused "link/x would be written through the link link" $source
        make_tar $source z=1 link@../outside link/sub/x=1
        refused "through the link link" $source
        make_tar $source link/x=1 link@../outside
        refused "name of a folder that holds earlier members" $source
        make_tar $source x^../outside/x
        refused "hard link to no earlier file" $source
        run -1 hpcstage pack $source -o bad.pack
        make_tar $source "$PWD/outside/x=1"
        hpcstage extract $source -C "out-$source"
        [ -f "out-$source/$PWD/outside/x" ]
    done
    [ -z "$(ls -A outside)" ]
    [ ! -e bad.pack ]
}

@test "a FIFO is skipped with a warning" {
    mkdir data
    mkfifo data/pipe
    touch data/file
    tar -cf data.tar data
    gzip -k data.tar
    for source in data.tar data.tar.gz; do
        run -0 hpcstage extract $source -C "out-$source"
        contains "$output" "skipped data/pipe"
        [ "$(files_in "out-$source")" = data/file ]
    done
}

@test "a tar cut between members, or with a wrong CRC, is refused" {
    make_tar data.tar a=1 b=2
    head -c 1024 data.tar >cut.tar
    gzip -k data.tar
    tar -tf cut.tar
    refused "end blocks" cut.tar
    flip data.tar.gz $(($(stat -c %s data.tar.gz) - 8))
    refused "fails the CRC check" data.tar.gz
    run -1 hpcstage verify data.tar.gz
}

@test "a tar that is half zeros is refused, but not one with large records" {
    mkdir data
    noise 1000000 1 | split -b 100000 - data/
    tar -cf data.tar --sort=name data
    head -c 450000 data.tar >half.tar
    truncate -r data.tar half.tar
    refused "unfinished download" half.tar
    refused "unfinished download" - < <(cat half.tar)
    run -1 hpcstage verify half.tar
    cat half.tar data.tar >hole.tar
    refused "unfinished download" hole.tar

    for blocks in 126 768 1000 2048 20480; do
        tar -b $blocks -cf $blocks.tar data
        hpcstage verify $blocks.tar
        hpcstage verify - < <(cat $blocks.tar)
    done
    cat data.tar 20480.tar 768.tar >joined.tar
    tar -b 1024 -M -L 512 -c --file=volume-{1,2,3}.tar data data/a{a,b}
    tar --delete -f data.tar data/a{b..j}
    tar -b 4099 -czf odd.tgz data
    for source in joined.tar volume-1.tar data.tar odd.tgz; do
        hpcstage verify $source
    done
}

@test "junk in the second end block is passed over, but nothing after it" {
    make_tar data.tar a=1
    { head -c 2047 data.tar && echo; } >maven.tar
    { cat maven.tar && head -c 1024 data.tar; } >more.tar
    gzip -k maven.tar more.tar
    for suffix in tar tar.gz; do
        [ "$(hpcstage cat maven.$suffix a)" = 1 ]
        refused "is damaged" more.$suffix
    done
}

@test "any name stays text in JSON, in messages and on a terminal" {
    need script
    name=$'-a "b" \\ $(id)\n\e[2J\xff'
    mkdir -- "$name"
    echo text >"./$name/$name"
    hpcstage pack --json -- "$name" >pack.json
    for command in info list verify; do
        hpcstage $command --json -- "$name.tar.zst" >$command.json
    done
    hpcstage extract --json -C out -- "$name.tar.zst" >extract.json
    python3 - "$name" <<'PYTHON'
import json, sys
name = sys.argv[1]
read = lambda command: json.load(open(command + ".json", encoding="utf-8"))
assert {read(command)["path"] for command in ["pack", "info", "verify"]} == {name + ".tar.zst"}
assert read("info")["top"] == name and read("list")[1]["path"] == f"{name}/{name}"
assert open(read("extract")["datasets"][0]["path"] + "/" + name).read() == "text\n"
PYTHON
    NAME=$name NO_COLOR=1 SHELL=/bin/sh script -qc 'for command in "list -v" info verify "extract -C out" pack; do
        hpcstage $command -- "$NAME.tar.zst"; done; hpcstage cat -- "$NAME.tar.zst" "$NAME"' /dev/null >screen
    [ "$(grep -cF '$(id)\n\x1b[2J\xff' screen)" -ge 7 ]
    lacks "$(<screen)" $'\e[2J'
}
