"""A second reader of packs, which shares no code with hpcstage and follows docs/pack-format.md.

    read_pack.py PACK LISTING

It checks the rules of that page, compares the index with the tar stream and with LISTING, the
output of `hpcstage list --json`, and prints the pack's identity.
"""

import ctypes
import ctypes.util
import io
import json
import os
import struct
import sys
import tarfile
from ctypes import c_char_p, c_size_t, c_uint64

LEAD = bytes.fromhex("28b52ffd240001000099e9d851582a4d1808000000") + b"hpcstage"
PIECE, BLOCK = 1 << 20, 1 << 17


class Hash128(ctypes.Structure):
    _fields_ = (("low", c_uint64), ("high", c_uint64))


def function(library, name, result, *arguments):
    found = getattr(ctypes.CDLL(ctypes.util.find_library(library)), name)
    found.restype, found.argtypes = result, arguments
    return found


XXH3_64 = function("xxhash", "XXH3_64bits", c_uint64, c_char_p, c_size_t)
XXH3_128 = function("xxhash", "XXH3_128bits", Hash128, c_char_p, c_size_t)
CONTENT_SIZE = function("zstd", "ZSTD_getFrameContentSize", c_uint64, c_char_p, c_size_t)
DECOMPRESS = function("zstd", "ZSTD_decompress", c_size_t, c_char_p, c_size_t, c_char_p, c_size_t)


def xxh3(data):
    return XXH3_64(data, len(data))


def decompress(frame):
    out = ctypes.create_string_buffer(CONTENT_SIZE(frame, len(frame)))
    assert DECOMPRESS(out, len(out), frame, len(frame)) == len(out)
    return out.raw


def member_hash(content):
    result = xxh3(content[:PIECE])
    for at in range(PIECE, len(content), PIECE):
        result = xxh3(struct.pack("<QQ", result, xxh3(content[at : at + PIECE])))
    return result


def encode_string(text):
    out, left = b"", len(text)
    while left > 127:
        out, left = out + bytes([left & 127 | 128]), left >> 7
    return out + bytes([left]) + text + b"\0"


class Fields(io.BytesIO):
    def number(self, size):
        return int.from_bytes(self.read(size), "little")

    def varint(self):
        byte = self.number(1)
        return byte if byte < 128 else byte & 127 | self.varint() << 7

    def svarint(self):
        value = self.varint()
        return value >> 1 ^ -(value & 1)

    def string(self):
        text = self.read(self.varint())
        assert self.read(1) == b"\0"
        return text


def payload(frame, magic):
    assert struct.unpack("<II", frame[:8]) == (magic, len(frame) - 8)
    return Fields(frame[8:])


def read_page(frame):
    page = payload(frame, 0x184D2A59)
    hashes = [page.number(8) for _ in range(page.varint())]
    records = Fields(decompress(page.read()))
    path, mtime, end = b"", 0, 0
    for content_hash in hashes:
        path = path[: records.varint()] + records.string()
        kind = ("file", "folder", "symlink", "hardlink")[records.number(1)]
        mode = records.varint()
        mtime += records.svarint()
        member = {"path": path, "type": kind, "mode": mode, "mtime": mtime, "size": 0}
        if kind in ("file", "hardlink"):
            member["size"] = records.varint()
            member["position"] = end + records.svarint()
            member["hash"] = content_hash
            end = member["position"] + (member["size"] + 511) // 512 * 512
        if kind in ("symlink", "hardlink"):
            member["target"] = records.string()
        yield member
    assert not records.read()


def read_frame(frame, size, stored):
    content = decompress(frame)
    assert len(content) == size > 0
    assert frame[4] & 4, "a frame has no checksum"
    if stored:
        assert frame[4] == 0xA4
        for n in range(0, size, BLOCK):
            start = 9 + 3 * (n // BLOCK + 1) + n
            assert frame[start : start + min(BLOCK, size - n)] == content[n : n + BLOCK]
    return content


def read_pack(data):
    assert data.startswith(LEAD)
    count, descriptor, magic = struct.unpack("<IBI", data[-9:])
    assert (descriptor, magic) == (0, 0x8F92EAB1)
    table_bytes = 8 + 8 * count + 9
    entries = payload(data[-table_bytes:], 0x184D2A5E).read(8 * count)
    rest = io.BytesIO(data[:-table_bytes])
    frames = [(rest.read(size), content) for size, content in struct.iter_unpack("<II", entries)]
    assert not rest.read()

    root_frame = frames[-1][0]
    assert xxh3(root_frame[:-8]) == int.from_bytes(root_frame[-8:], "little")
    root = payload(root_frame, 0x184D2A5A)
    assert (root.read(8), root.number(4), root.number(8)) == (b"hpcstage", 1, 0)
    root.read(8 + 4)
    totals = [root.number(8) for _ in range(5)]
    identity = root.number(16)
    assert root.number(8) == xxh3(entries[:-8])
    top = root.string()
    frame_count = root.varint()
    stored = root.number((frame_count + 7) // 8)
    stream = b"".join(read_frame(*frames[2 + n], stored >> n & 1) for n in range(frame_count))

    members = []
    for n in range(root.varint()):
        frame = frames[2 + frame_count + n][0]
        page = list(read_page(frame))
        expected = (len(page), xxh3(frame), page[0]["path"])
        assert (root.varint(), root.number(8), root.string()) == expected
        members += page

    kinds = [member["type"] for member in members]
    assert totals[:4] == [kinds.count(kind) for kind in ("file", "folder", "symlink", "hardlink")]
    assert totals[4] == sum(member["size"] for member in members if member["type"] == "file")
    assert not top or all(member["path"].split(b"/")[0] == top for member in members)
    return members, stream, identity


def check_members(members, stream):
    keys = [member["path"].split(b"/") for member in members]
    assert all(a < b for a, b in zip(keys, keys[1:]))
    files = {}
    for member in members:
        if member["type"] == "file":
            content = stream[member["position"] : member["position"] + member["size"]]
            assert member_hash(content) == member["hash"]
            files[member["path"]] = member
        elif member["type"] == "hardlink":
            file = files[member["target"]]
            assert all(member[key] == file[key] for key in ("size", "position", "hash"))

    assert stream.endswith(bytes(1024))
    with tarfile.open(fileobj=io.BytesIO(stream)) as tar:
        headers = {os.fsencode(header.name): header for header in tar}
    assert sorted(headers) == sorted(member["path"] for member in members)
    for member in members:
        header = headers[member["path"]]
        assert (header.mode, header.mtime, header.uid) == (member["mode"], member["mtime"], 0)
        assert not header.isreg() or header.offset_data == member["position"]


def identity_of(members):
    records = bytearray()
    for member in members:
        records += encode_string(member["path"])
        if member["type"] == "folder":
            records += b"\1"
        elif member["type"] == "symlink":
            records += b"\2" + encode_string(member["target"])
        else:
            records += struct.pack("<BQQ", 0, member["size"], member["hash"])
    result = XXH3_128(bytes(records), len(records))
    return result.high << 64 | result.low


def as_listed(member):
    listed = {key: member[key] for key in ("type", "mtime", "size")}
    listed |= {key: os.fsdecode(member[key]) for key in ("path", "target") if key in member}
    listed["mode"] = f"{member['mode']:04o}"
    if member["type"] == "file":
        listed["hash"] = f"{member['hash']:016x}"
    return listed


def main(pack_path, listing_path):
    with open(pack_path, "rb") as pack, open(listing_path, encoding="utf-8") as listing:
        members, stream, identity = read_pack(pack.read())
        assert [as_listed(member) for member in members] == json.load(listing)
    check_members(members, stream)
    assert identity == identity_of(members)
    print(f"{identity:032x}")


if __name__ == "__main__":
    main(*sys.argv[1:])
