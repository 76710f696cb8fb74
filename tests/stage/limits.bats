#!/usr/bin/env bats
# Past a limit, the refusal is quick and clear, under a cap on memory and time.

load ../support/common
load trees

setup() {
    common_setup
}

hpcstage() {
    (ulimit -v 150000 -t 10 && exec "$HPC_BUILD/hpcstage" -j 2 "$@")
}

# repeat TEXT COUNT
repeat() {
    local spaces
    printf -v spaces '%*s' "$2" ''
    echo -n "${spaces// /$1}"
}

# declare_size FILE BYTES: a tar.gz whose one member is a hole of that size.
declare_size() {
    python3 -c 'import sys, tarfile
member = tarfile.TarInfo("hole")
member.pax_headers = {"GNU.sparse.size": sys.argv[2], "GNU.sparse.map": sys.argv[2] + ",0"}
with tarfile.open(sys.argv[1], "w:gz") as tar:
    tar.addfile(member)' "$@"
}

@test "the length and depth of a name" {
    longest=$(repeat "$(repeat n 63)/" 255)$(repeat n 63)
    for source in names.tar names.tgz; do
        make_tar $source "$longest=1"
        hpcstage pack $source -o names.pack
        hpcstage extract names.pack -C "out-$source"
        [ "$(find "out-$source" -mindepth 256 -execdir cat {} \;)" = 1 ]
        make_tar $source "${longest}n=1"
        refused "is over 16,383 bytes long" $source
        make_tar $source "$(repeat n 256)=1"
        refused "has a component of over 255 bytes" $source
        make_tar $source "$(repeat d/ 256)f=1"
        refused "over 256 components" $source
        make_tar $source "link@$(repeat n 4096)"
        refused "overlong path" $source
    done
}

@test "the size of a file, and of an extended header" {
    declare_size huge.tgz $(((1 << 46) + 1))
    refused "over the limit of 64 TiB" huge.tgz
    python3 -c 'import tarfile
member = tarfile.TarInfo("pax")
member.type, member.size = b"x", 1 << 32
open("header.tar", "wb").write(member.tobuf() + bytes(10240))'
    refused "oversized extended header" header.tar
    gzip header.tar
    refused "header.tar.gz is damaged" header.tar.gz
}

@test "a zip that would expand past the free room is refused before anything is written" {
    python3 -c 'import zipfile
with zipfile.ZipFile("bomb.zip", "w", zipfile.ZIP_DEFLATED) as archive:
    for n in range(1000):
        archive.writestr(str(n), "")
        archive.filelist[n].file_size = 1 << 46
with zipfile.ZipFile("shared.zip", "w") as archive:
    archive.writestr("a", "text")
    archive.filelist *= 2'
    refused "no room in" bomb.zip
    refused "overlaps what follows it" shared.zip
}

@test "more names or a wider window than memory holds is a clean failure" {
    need zstd
    python3 -c 'import sys, tarfile
sys.stdout.buffer.write(tarfile.TarInfo("/".join(["n" * 255] * 63)).tobuf(tarfile.GNU_FORMAT) * 1000)' | zstd >frame
    for _ in {1..12}; do cat frame; done >names.tar.zst
    run -1 hpcstage list names.tar.zst
    contains "$output" "names.tar.zst: out of memory"
    make_tar data.tar a=1
    zstd --long=31 -c < <(cat data.tar) >wide.tar.zst
    refused "wide.tar.zst: out of memory" wide.tar.zst
}

@test "threads whose stacks do not fit in the address space are done without" {
    mkdir many
    for i in {1..32}; do head -c 600000 /dev/zero >"many/$i"; done
    (ulimit -s 500000 && hpcstage pack many -o many.tar.zst)
    hpcstage extract many.tar.zst -C back
    same_tree many back/many
}
