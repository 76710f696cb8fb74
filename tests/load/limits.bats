#!/usr/bin/env bats
# A sample past a limit is refused by name, within little memory and time.

load ../support/common

# Each file gets a folder of its own. The large ones are sparse.
setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    python3 - <<'PYTHON'
import os, struct, zipfile, zlib

def write(name, data, size=0):
    os.mkdir(name.split(".")[0])
    with open(f"{name.split('.')[0]}/{name}", "wb") as file:
        file.write(data)
        file.truncate(len(data) + size)

def png(width, height):
    def chunk(data):
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))
    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 16, 6, 0, 0, 0)
    chunks = header, b"IDAT" + zlib.compress(bytes(1000)), b"IEND"
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks))

def jpeg(side, scans=1):
    def segment(marker, data):
        return bytes([0xFF, marker]) + struct.pack(">H", len(data) + 2) + data
    tables = segment(0xDB, b"\0" + b"\1" * 64) + segment(0xC4, b"\0\1" + bytes(16))
    frame = segment(0xC2, struct.pack(">BHHB", 8, side, side, 1) + b"\1\x11\0")
    scan = segment(0xDA, b"\1\1\0\0\0\0") + b"\0"
    return b"\xff\xd8" + tables + frame + scan * scans + b"\xff\xd9"

def npy(shape, padding=0):
    header = f"{{'descr': '|u1', 'fortran_order': False, 'shape': {shape}, }}" + " " * padding
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header.encode()

def pt(name, pickle):
    os.mkdir(name)
    with zipfile.ZipFile(f"{name}/{name}.pt", "w") as file:
        file.writestr("t/data.pkl", pickle)
        file.writestr("t/data/0", b"x")

def expanded(count):
    return (b"\x80\2ctorch._utils\n_rebuild_tensor_v2\n((\x8c\7storagectorch\nByteStorage\n"
            b"\x8c\0010\x8c\3cpuK\1tQK\0\x8a\x08" + struct.pack("<Q", count) + b"\x85K\0\x85\x89NtR.")

write("pixels.png", png(13378, 13377))
write("side.png", png(2**20 + 1, 1))
write("hollow.png", png(13377, 13377))
write("photo.jpg", jpeg(13378))
write("thin.jpg", jpeg(13377))
write("scans.jpg", jpeg(8, 501))
write("allowed.jpg", jpeg(8, 500))
write("file.jpg", jpeg(8), 2**31)
write("row.npy", npy((1, 2**31)), 2**31)
write("claim.npy", npy((2**31, 2**31)))
write("dimensions.npy", npy((1,) * 8), 1)
write("header.npy", npy((1,), 4096), 1)
pt("expanded", expanded(2**31))
pt("batch", expanded(2**31 - 1))
pt("nested", b"\x80\2" + b"(" * 1_000_000)
PYTHON
}

setup() {
    common_setup
    cd "$BATS_FILE_TMPDIR" || return
    ulimit -v 200000 -t 5
}

# refused MESSAGE PATH [ARGUMENT...]
refused() {
    run -1 "$HPC_BUILD/tests/load/drain" "${@:2}" threads=1 batch=1
    contains "$output" "$1"
}

@test "an image with too many pixels is refused" {
    refused "pixels.png: the image claims 13378 x 13377 pixels, over the limit of 178956970" pixels crop
    refused "photo.jpg: the image claims 13378 x 13378 pixels" photo crop
    refused "side.png: the image claims 1048577 x 1 pixels" side crop
}

@test "an image within the limit takes no memory for pixels that it cannot hold" {
    refused "hollow.png: the PNG image is damaged (it holds too few pixels)" hollow crop
    refused "thin.jpg: the JPEG image is damaged (it holds too few pixels)" thin crop
}

@test "a JPEG may have 500 scans and no more" {
    run -0 "$HPC_BUILD/tests/load/drain" allowed threads=1
    refused "scans.jpg: the JPEG image has over 500 scans" scans
}

@test "a file or a sample of 2 GiB is refused" {
    refused "file.jpg: it has 2.1 GB, and a sample's file must stay under 2 GiB" file crop
    refused "row.npy: one sample of field 'rows' would take 2 GiB or more" row/row.npy
    refused "expanded.pt: one sample of field 'tensor' would take 2 GiB or more" expanded
    refused "claim.npy: the .npy file is cut short" claim
}

@test "batches that do not fit in memory are an error that gives their size" {
    refused "allocating 2 batches of 2147483648 bytes: out of memory" batch
}

@test "a tensor's description is bounded" {
    refused "dimensions.npy: a sample has at most 7 dimensions" dimensions
    refused "header.npy: the .npy header is over 4096 bytes long" header
    refused "nested.pt: the .pt file is not one plain tensor" nested
}
