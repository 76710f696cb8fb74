# Trees to pack, and comparing them.

# noise BYTES SEED: bytes that do not compress, the same on every run.
noise() {
    python3 -c 'import random, sys
sys.stdout.buffer.write(random.Random(sys.argv[2]).randbytes(int(sys.argv[1])))' "$@"
}

# plain_tree DIR: what every format can hold. One file spans several pieces.
plain_tree() {
    mkdir -p "$1"/{train/cat,train/dog,val,empty}
    echo meow >"$1/train/cat/1.txt"
    echo woof >"$1/train/dog/1.txt"
    seq 400000 >"$1/val/long.txt"
    : >"$1/val/nothing"
    printf '#!/bin/sh\n' >"$1/run.sh"
    chmod 755 "$1/run.sh"
    ln -s train/cat "$1/cats"
    find "$1" -exec touch -h -d @1600000000 {} +
}

# awkward_tree DIR: that, and all else that a pack must carry.
awkward_tree() {
    plain_tree "$1"
    (
        cd "$1" || exit
        local name long
        long=$(printf 'n%.0s' {1..255})
        # shellcheck disable=SC2016
        for name in 'a b' $'new\nline' -dash '$(id)' 'back\slash' $'caf\xc3\xa9' $'cafe\xcc\x81' \
            $'latin\xe9' $'\x01\x7f' '*' .hidden train.txt "${long:0:95}" "${long:0:96}"; do
            printf %s "$name" >"./$name"
        done
        mkdir -p "deep/$long/$long" "${long:0:94}" locked
        echo far >"deep/$long/$long/$long"
        ln "deep/$long/$long/$long" far-link
        ln run.sh a-link
        ln -s "deep/$long/$long" long-symlink
        ln -s missing dangling
        noise 2500000 1 >noise.bin
        noise 1048576 2 >one-piece.bin
        echo secret >locked/private
        find . -exec touch -h -d @1500000000 {} +
        touch -d @0 .hidden
        touch -d @-86400 'a b'
        touch -d @9000000000 train.txt
        chmod 400 locked/private
        chmod 555 locked
    )
}

# describe DIR: each entry's name, type, mode, link count, time and content.
describe() {
    (
        cd "$1" || exit
        find . -type d -printf '%p d %m %Ts\0' -o -type l -printf '%p -> %l\0' \
            -o -printf '%p %y %m %n %Ts\0' | LC_ALL=C sort -z
        find . -type f -print0 | LC_ALL=C sort -z | xargs -0r cksum
    ) | tr '\0' '\n'
}

same_tree() {
    diff -a <(describe "$1") <(describe "$2")
}

# files_in DIR: on one line.
files_in() {
    find "$1" ! -type d ! -name .hpcstage -printf '%P\n' | LC_ALL=C sort | paste -sd ' '
}

# flip FILE OFFSET
flip() {
    python3 -c 'import sys
with open(sys.argv[1], "r+b") as f:
    f.seek(int(sys.argv[2])); byte = f.read(1)[0]
    f.seek(int(sys.argv[2])); f.write(bytes([byte ^ 16]))' "$@"
}

# offset_of FILE TEXT
offset_of() {
    LC_ALL=C grep -abo -m1 -F -- "$2" "$1" | head -1 | cut -d: -f1
}

# refused TEXT ARGUMENT...: extraction fails with TEXT, and the destination stays as it was.
refused() {
    local text=$1 said status=0
    shift
    rm -rf dest
    mkdir dest
    echo before >dest/old
    said=$(hpcstage extract "$@" -C dest 2>&1) || status=$?
    contains "$said" "$text" && [ "$status" = 1 ] &&
        [ "$(find dest -mindepth 1 ! -name .hpcstage)" = dest/old ]
}

# make_tar FILE MEMBER...: each is NAME=TEXT, NAME/ , NAME@SYMLINK_TARGET or NAME^HARD_LINK_TARGET.
make_tar() {
    python3 -c 'import io, re, sys, tarfile
with tarfile.open(sys.argv[1], "w:gz" if sys.argv[1].endswith("gz") else "w") as tar:
    for spec in sys.argv[2:]:
        name, mark, value = re.fullmatch(r"(.*?)([=@^]|/$)(.*)", spec).groups()
        member = tarfile.TarInfo(name)
        member.type = {"=": b"0", "^": b"1", "@": b"2", "/": b"5"}[mark]
        member.mode = 0o755
        if mark == "=":
            member.size = len(value)
        else:
            member.linkname = value
        tar.addfile(member, io.BytesIO(value.encode()))' "$@"
}

# make_windows_zip FILE ENCODING NAME...: the names are not marked as UTF-8.
make_windows_zip() {
    python3 -X utf8 -c 'import sys, zipfile
class Member(zipfile.ZipInfo):
    def _encodeFilenameFlags(self):
        return self.filename.encode(sys.argv[2]), 0
with zipfile.ZipFile(sys.argv[1], "w") as archive:
    for name in sys.argv[3:]:
        member = Member(name)
        member.create_system = 0
        archive.writestr(member, "")' "$@"
}

teardown() {
    chmod -R u+w "$BATS_TEST_TMPDIR"
}
