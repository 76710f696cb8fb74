# Data for the loader's end-to-end suites.

# make_shapes DIR: DIR/train and DIR/test, with noisy 8 x 8 grey PNGs in three classes that differ
# in which of their rows are bright.
make_shapes() {
    python3 - "$1" <<'PYTHON'
import os, random, struct, sys, zlib

def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

random.seed(1)
for split, count in ("train", 900), ("test", 150):
    for i in range(count):
        folder = f"{sys.argv[1]}/{split}/rows{i % 3}"
        rows = b"".join(
            bytes([0] + [random.randrange(128) + 100 * (y % 3 == i % 3) for _ in range(8)])
            for y in range(8)
        )
        header = chunk(b"IHDR", struct.pack(">IIBBBBB", 8, 8, 8, 0, 0, 0, 0))
        os.makedirs(folder, exist_ok=True)
        with open(f"{folder}/{i}.png", "wb") as file:
            file.write(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(rows)))
            file.write(chunk(b"IEND", b""))
PYTHON
}

# assert_learnt OUTPUT: a training example ended above 90%.
assert_learnt() {
    [[ $1 =~ test\ accuracy:\ (9[0-9]|100)\.[0-9]% ]] || {
        echo "did not learn: $1" >&2
        return 1
    }
}

# figure NAME OUTPUT: one of the lines that drain prints.
figure() {
    sed -n "s/^$1 //p" <<<"$2"
}

# on_standin CMD...: runs CMD with the stand-in for the NVIDIA driver.
on_standin() {
    LD_LIBRARY_PATH=$HPC_BUILD/tests/load/.libs${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} "$@"
}
