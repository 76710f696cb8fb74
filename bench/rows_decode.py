"""Compressed tars on all cores against one, and against the tools that decode them."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from measure import Contender, Setting, race, require, script
from rows_scale import serial_shares
from rows_stage import RAPIDGZIP, extracting, into_scratch, tar_of


def part_of(setting: Setting, name: str, limit_bytes: int) -> Path:
    """The first files of a corpus, so that a row takes under a minute."""
    corpus = setting.corpus(name)
    part = setting.work / f"{limit_bytes}" / corpus.name
    for path in sorted(corpus.rglob("*")):
        if limit_bytes > 0 and path.is_file() and not path.is_symlink():
            copy = part / path.relative_to(corpus)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)
            limit_bytes -= path.stat().st_size
    return part


def ours_and_peers(
    setting: Setting, corpus: Path, archive: Path, peers: dict[str, str]
) -> list[Contender]:
    return [
        extracting(setting, "hpcstage", corpus, archive),
        extracting(setting, "hpcstage -j 1", corpus, archive, "-j1"),
        *(
            into_scratch(setting, name, corpus, archive, script(text, archive, setting.scratch))
            for name, text in peers.items()
        ),
    ]


def tar_gz(setting: Setting, name: str) -> None:
    require("pigz")
    corpus = part_of(setting, name, 400_000_000)
    archive = tar_of(setting, corpus, "pigz", f"{corpus.name}-part.tar.gz")
    peers = {"tar -I pigz": 'tar -I pigz -xf "$1" -C "$2"'}
    if setting.has_peer("rapidgzip"):
        peers["rapidgzip | tar"] = RAPIDGZIP
    dynamic = [setting.build / "hpcstage", "extract", archive, "-C", setting.scratch]
    contenders = ours_and_peers(setting, corpus, archive, peers)
    contenders.append(into_scratch(setting, "hpcstage, dynamic", corpus, archive, dynamic))
    os.sync()
    race(setting, f"Extract {corpus.name} from .tar.gz", contenders)
    # The thread that holds the stream's lock sleeps there whenever it is ahead of the decoders.
    serial_shares(setting, f"{corpus.name} from .tar.gz", ["SERIAL_CPU_CLOCK=1", *dynamic, "-j2"])


def gz_photos(setting: Setting) -> None:
    """A .tar.gz of JPEGs, which is mostly literals and stored blocks."""
    tar_gz(setting, "photos")


def gz_fields(setting: Setting) -> None:
    """A .tar.gz of arrays, which is mostly short copies."""
    tar_gz(setting, "fields")


def compressed_by(setting: Setting, compressor: str, decompressor: str, limit_bytes: int) -> None:
    program = compressor.split()[0]
    require(program)
    corpus = part_of(setting, "fields", limit_bytes)
    archive = tar_of(setting, corpus, compressor, f"{corpus.name}-part.{program}")
    peers = {f"tar -I {decompressor}": f'tar -I "{decompressor}" -xf "$1" -C "$2"'}
    contenders = ours_and_peers(setting, corpus, archive, peers)
    os.sync()
    race(setting, f"Extract {corpus.name} from {program}", contenders)


def xz(setting: Setting) -> None:
    """A .tar.xz in blocks."""
    compressed_by(setting, "xz -1 -T2", "xz -T0", 100_000_000)


def bzip2(setting: Setting) -> None:
    """A .tar.bz2."""
    compressed_by(setting, "bzip2", "bzip2", 60_000_000)


def pzstd(setting: Setting) -> None:
    """A .tar.zst of many frames."""
    compressed_by(setting, "pzstd", "pzstd", 500_000_000)


ROWS = [gz_photos, gz_fields, xz, bzip2, pzstd]
