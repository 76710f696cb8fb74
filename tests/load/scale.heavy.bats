#!/usr/bin/env bats
# A million samples, within the memory and the descriptors that a job can spare.

load ../support/common
load data

LIMIT_KB=146000 # 150 MB

# million_tar: empty files with ImageNet's names, in a thousand classes.
million_tar() {
    python3 - <<'PYTHON'
import sys, tarfile

header = bytearray(tarfile.TarInfo().tobuf(tarfile.GNU_FORMAT))
header[148:156] = b" " * 8
checksum = sum(header)
for i in range(1_000_000):
    name = b"train/n%08d/n%08d_%05d.JPEG" % (i % 1000, i % 1000, i // 1000)
    header[: len(name)] = name
    header[148:156] = b"%06o\0 " % (checksum + sum(name))
    sys.stdout.buffer.write(header)
sys.stdout.buffer.write(bytes(1024))
PYTHON
}

assert_fits() {
    ulimit -n 256
    run -0 "$HPC_BUILD/tests/load/drain" "$1" crop epochs=0 batch=1
    [ "$(figure samples "$output")" = 1000000 ]
    [ "$(figure peak_kb "$output")" -lt $LIMIT_KB ]
}

setup() {
    common_setup
}

@test "a million samples in a tar or a pack take under 150 MB" {
    need hpcstage
    million_tar >million.tar
    assert_fits million.tar
    hpcstage pack -q million.tar -o million.tar.zst
    assert_fits million.tar.zst
}

# The classes are links to one folder, which spares the disk a million inodes.
@test "a million samples in a folder take under 150 MB" {
    mkdir class train
    (cd class && seq -f n01440764_%05g.JPEG 1000 | xargs touch)
    python3 -c 'import os; [os.symlink("../class", f"train/n{i:08}") for i in range(1000)]'
    assert_fits train
}
