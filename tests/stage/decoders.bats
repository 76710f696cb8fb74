#!/usr/bin/env bats
# Archives that are long enough to be decoded on several threads.

load ../support/common
load trees

setup() {
    common_setup
    mkdir data
    seq 900000 >data/numbers
    python3 -c 'import random, sys
random.seed(1)
noise = random.getrandbits(8 * 50000).to_bytes(50000, "little")
sys.stdout.buffer.write(noise * 60)' >data/noise
    find data -exec touch -d @1600000000 {} +
}

@test "a .tar.gz is the same from a file, its parts and a pipe, and its CRC is checked" {
    tar -cf - data | gzip -1 >data.tgz
    split -b 700k data.tgz parts.tgz.
    hpcstage extract -j 32 data.tgz -C file
    hpcstage extract -j 3 parts.tgz.aa -C parts
    gzip -1 <data.tgz | hpcstage extract -j 3 - -C pipe
    for out in file parts pipe; do
        same_tree data $out/data
    done
    flip data.tgz $(($(wc -c <data.tgz) - 6))
    refused "fails the CRC check" data.tgz -j 3
}

@test "Deflate64, whose copies reach back further, also across the chunks of a file" {
    need 7z
    7z a -tzip -mm=Deflate64 -mx=1 data.zip data/noise
    [ "$(wc -c <data.zip)" -lt 1000000 ] # so it has used that reach
    hpcstage extract data.zip -C out
    cmp data/noise out/data/noise
}
