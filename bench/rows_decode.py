"""Compressed tars on all cores against one, and against the tools that decode them."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from measure import Contender, Setting, race, require, run, script
from rows_scale import serial_shares
from rows_stage import extracting, into_scratch, tar_through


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


def tar_gz(setting: Setting, name: str, pigz_goal: float) -> None:
    require("pigz")
    corpus, archive = part_of(setting, name, 400_000_000), setting.work / "data.tar.gz"
    run(*tar_through(corpus, "pigz", archive))
    peers = {"tar -I pigz": 'tar -I pigz -xf "$1" -C "$2"'}
    if setting.extra_peers and shutil.which("rapidgzip"):
        peers["rapidgzip | tar"] = 'rapidgzip -dc "$1" | tar -xC "$2"'
    dynamic = [setting.build / "hpcstage", "extract", archive, "-C", setting.scratch]
    contenders = ours_and_peers(setting, corpus, archive, peers)
    contenders.append(into_scratch(setting, "hpcstage, dynamic", corpus, archive, dynamic))
    os.sync()
    goal = f"1.5x -j 1, {pigz_goal}x pigz, 1.5x rapidgzip, 0.95x dynamic, under 10% serial"
    race(setting, f"Extract {corpus.name} from .tar.gz", contenders, goal=goal)
    # The thread that holds the stream's lock sleeps there whenever it is ahead of the decoders.
    serial_shares(setting, "serial CPU time", ["SERIAL_CPU_CLOCK=1", *dynamic, "-j2"])


def gz_photos(setting: Setting) -> None:
    """A .tar.gz of JPEGs, which is mostly literals and stored blocks."""
    tar_gz(setting, "photos", 3.5)


def gz_fields(setting: Setting) -> None:
    """A .tar.gz of arrays, which is mostly short copies."""
    tar_gz(setting, "fields", 4.5)


def compressed_by(setting: Setting, compressor: str, decompressor: str, limit_bytes: int) -> None:
    require(compressor.split()[0])
    corpus, archive = part_of(setting, "fields", limit_bytes), setting.work / "data"
    run(*tar_through(corpus, compressor, archive))
    peers = {f"tar -I {decompressor}": f'tar -I "{decompressor}" -xf "$1" -C "$2"'}
    contenders = ours_and_peers(setting, corpus, archive, peers)
    race(setting, f"Extract {corpus.name} from {compressor}", contenders, goal="1.7x -j 1")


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
