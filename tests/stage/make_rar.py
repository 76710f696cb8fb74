"""Writes a folder as a RAR, since no free program does.

Its compression is the least that a decoder must understand: fixed codes and one kind of match,
which in a solid archive reaches into the file before.
"""

import argparse
import hashlib
import os
import stat
import struct
import time
import zlib

parser = argparse.ArgumentParser()
parser.add_argument("name", help="with {} for the number of a volume")
parser.add_argument("folder")
parser.add_argument("--version", type=int, default=5)
parser.add_argument("--volume-bytes", type=int, default=1 << 60)
parser.add_argument("--code-page", help="for RAR 4's names, in place of Unicode")
for flag in ["compress", "solid", "blake2", "encrypted"]:
    parser.add_argument("--" + flag, action="store_true")
args = parser.parse_args()
is_5 = args.version == 5


def number(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + number(value >> 7)


def counted(data):
    return number(len(data)) + data


def block5(body):
    return struct.pack("<I", zlib.crc32(counted(body))) + counted(body)


def block4(kind, flags, body):
    header = struct.pack("<BHH", kind, flags, 7 + len(body)) + body
    return struct.pack("<H", zlib.crc32(header) & 0xFFFF) + header


def as_bytes(bits):
    bits += "0" * (-len(bits) % 8)
    return int(bits, 2).to_bytes(len(bits) // 8, "big")


def tables(*sizes_and_lengths):
    lengths = "".join(f"{length:04b}" * size for size, length in sizes_and_lengths)
    return f"{4:04b}" * 12 + f"{5:04b}" * 8 + lengths


def compress4(data):
    main = [(256, 9), (1, 2), (21, 0), (1, 2), (20, 0)]
    codes, at = [tables(*main, (2, 0), (2, 1), (56, 0), (2, 1), (15, 0), (2, 1), (26, 0))], 0
    while at < len(data):
        repeats = at >= 4 and data[at : at + 10] == data[at - 4 : at + 6]
        codes.append("011" if repeats else f"1{data[at]:08b}")
        at += 10 if repeats else 1
    return as_bytes("00" + "".join(codes) + "0001") + bytes(2)


def compress5(data, history):
    codes, text, at = [tables((306, 9), (64, 6), (16, 4), (44, 6))], history + data, len(history)
    while at < len(text):
        repeats = at >= 4 and text[at : at + 9] == text[at - 4 : at + 5]
        codes.append(f"{269:09b}{3:06b}" if repeats else f"{text[at]:09b}")
        at += 9 if repeats else 1
    bits = "".join(codes)
    size = ((len(bits) + 7) // 8).to_bytes(3, "little")
    flags = 0xD0 | (len(bits) - 1) % 8
    return bytes([flags, 0x5A ^ flags ^ size[0] ^ size[1] ^ size[2]]) + size + as_bytes(bits)


def blake2sp(data):
    tree = {"fanout": 8, "depth": 2, "inner_size": 32}
    root = hashlib.blake2s(node_depth=1, last_node=True, **tree)
    for lane in range(8):
        share = b"".join(data[at : at + 64] for at in range(64 * lane, len(data), 512))
        root.update(hashlib.blake2s(share, node_offset=lane, last_node=lane == 7, **tree).digest())
    return root.digest()


def header5(path, status, size, checked, packed_bytes, packing, split):
    extra = counted(b"\2\0" + blake2sp(checked)) if args.blake2 else b""
    extra += counted(b"\1" + bytes(35)) if args.encrypted else b""
    if stat.S_ISLNK(status.st_mode):
        extra += counted(b"\5\1\0" + counted(os.readlink(path).encode()))
    flags = stat.S_ISDIR(status.st_mode) | 2 | 4 * (not args.blake2)
    body = [2, 2 | bool(extra) | split << 3, *[len(extra)] * bool(extra), packed_bytes]
    return block5(
        b"".join(map(number, [*body, flags, size, status.st_mode]))
        + struct.pack("<I", int(status.st_mtime))
        + (b"" if args.blake2 else struct.pack("<I", zlib.crc32(checked)))
        + number(packing) + b"\1" + counted(path.encode()) + extra
    )  # fmt: skip


def name4(path):
    path = path.replace("/", "\\")
    if args.code_page or path.isascii():
        return 0, path.encode(args.code_page or "ascii")
    units = path.encode("utf-16-le")
    packed = b"".join(b"\xaa" + units[at : at + 8] for at in range(0, len(units), 8))
    return 0x200, path.encode("ascii", "replace") + b"\0\0" + packed


def header4(path, status, size, checked, packed_bytes, packing, split):
    flags, name = name4(path)
    flags |= 0x8000 | split | 4 * args.encrypted | 0x10 * bool(packing & 0x40)
    year, month, day, hour, minute, second = time.localtime(status.st_mtime)[:6]
    stamp = year - 1980 << 25 | month << 21 | day << 16 | hour << 11 | minute << 5 | second // 2
    fields = [packed_bytes, size, 3, zlib.crc32(checked), stamp, 29, 48 + (packing >> 7 & 7)]
    body = struct.pack("<IIBIIBBHI", *fields, len(name), status.st_mode) + name
    return block4(0x74, flags | (0xE0 if stat.S_ISDIR(status.st_mode) else 0xC0), body)


def members():
    history = b""
    paths = [
        os.path.join(at, name) for at, dirs, files in os.walk(args.folder) for name in dirs + files
    ]
    for path in [args.folder, *sorted(paths)]:
        status, data, packing = os.lstat(path), b"", 0
        if stat.S_ISREG(status.st_mode):
            with open(path, "rb") as file:
                data = file.read()
        elif stat.S_ISLNK(status.st_mode) and not is_5:
            data = os.readlink(path).encode()
        packed = data
        if (args.compress or args.solid) and data and stat.S_ISREG(status.st_mode):
            packed = compress5(data, history) if is_5 else compress4(data)
            packing = 5 << 10 | 3 << 7 | 0x40 * bool(history)
            history = (history + data)[-4:] if args.solid else b""
        yield path, status, data, packed, packing


volumes, room = [b""], args.volume_bytes
for path, status, data, packed, packing in members():
    split = 0
    while not split or split & 2:
        piece, packed = packed[:room], packed[room:]
        split = bool(split) | 2 * bool(packed)
        fields = [path, status, len(data), piece if packed else data, len(piece), packing, split]
        volumes[-1] += (header5 if is_5 else header4)(*fields) + piece
        room -= len(piece)
        if not packed:
            break
        volumes.append(b"")
        room = args.volume_bytes

for count, body in enumerate(volumes):
    many, more = len(volumes) > 1, count + 1 < len(volumes)
    if is_5:
        flags = many | 2 * bool(count) | 4 * args.solid
        start = b"\1\0" + block5(bytes([1, 0, flags]) + (number(count) if count else b""))
        end = block5(bytes([5, 0, more]))
    else:
        start = b"\0" + block4(0x73, many * (0x11 if count else 0x111) | 8 * args.solid, bytes(6))
        end = block4(0x7B, 0x4008 | more, struct.pack("<H", count))
    with open(args.name.format(count + 1), "wb") as out:
        out.write(b"Rar!\x1a\x07" + start + body + end)
