"""Training while staging: shuffled epochs from a pack, against extracting it first."""

from __future__ import annotations

import json
import statistics
from dataclasses import dataclass, field
from pathlib import Path

from measure import Setting, empty, run, time_once, warm
from rows_load import with_hpcload
from rows_stage import slow_mount


@dataclass
class Way:
    """A pack, and the times that it took in place and extracted."""

    name: str
    stored: Path
    seen: Path  # the same file, as the contenders are given it
    seconds: dict[str, list[float]] = field(default_factory=dict)

    def note(self, **seconds: float) -> None:
        for name, value in seconds.items():
            self.seconds.setdefault(name, []).append(value)

    def median(self, name: str) -> float:
        return statistics.median(self.seconds[name])


def kept_pack(setting: Setting, corpus: Path, level: int) -> Path:
    pack = (setting.kept or setting.work) / f"{corpus.name}.level{level}.tar.zst"
    if not pack.exists():
        pack.parent.mkdir(exist_ok=True)
        run("hpcstage", "pack", corpus, "--level", level, "-o", pack)
    return pack


def take_turn(setting: Setting, work: str, way: Way) -> None:
    """Both use the same scratch, so the extracted files are in memory as their page cache is."""

    def epochs(path: Path) -> dict[str, float]:
        command = with_hpcload(setting, "timed_epochs.py", work, path)
        return dict(json.loads(run("env", f"HPCSTAGE_SCRATCH={setting.scratch}", *command)))

    warm(way.stored)
    ours = epochs(way.seen)
    if any(setting.scratch.iterdir()):
        raise RuntimeError(f"the loader left something in {setting.scratch}")
    extract = time_once(["hpcstage", "extract", way.seen, "-C", setting.scratch])
    theirs = epochs(setting.scratch / work)
    empty(setting.scratch)
    if ours.pop("checksum") != theirs["checksum"]:
        raise RuntimeError(f"{way.seen} and its files gave different batches")
    way.note(**ours, their_first=extract.seconds + theirs["first"], their_later=theirs["later"])


def compare(setting: Setting, work: str, ways: list[Way]) -> None:
    for _ in range(setting.rounds):
        for way in ways:
            take_turn(setting, work, way)
    for way in ways:
        title = f"Shuffled {work}, {way.name}"
        print(f"\n{title}\n  {'first batch':26} {way.median('first_batch'):7.3f} s")
        setting.record(title, "first batch", seconds=way.median("first_batch"))
        for name, epoch, peer in (
            ("open and first epoch", "first", "extracting and one epoch"),
            ("later epoch", "later", "the extracted files"),
        ):
            ours, theirs = way.median(epoch), way.median(f"their_{epoch}")
            print(f"  {name:26} {ours:7.3f} s {ours / theirs:6.2f}x {peer} ({theirs:.3f} s)")
            setting.record(title, name, seconds=ours, ratio=ours / theirs)


def shuffled_patches(setting: Setting) -> None:
    """2.2 GB of 32 kB arrays from a compressed pack, local and on slow storage."""
    pack = kept_pack(setting, setting.corpus("patches"), 3)
    with slow_mount(setting, pack.parent) as mount:
        ways = [Way("local", pack, pack), Way("slow storage", pack, mount / pack.name)]
        compare(setting, "patches", ways)


def shuffled_tokens(setting: Setting) -> None:
    """2.1 GB of tokens from a pack, compressed and not."""
    levels = {"compressed": 3, "not compressed": 0}
    packs = {name: kept_pack(setting, setting.corpus("tokens"), n) for name, n in levels.items()}
    compare(setting, "tokens", [Way(name, pack, pack) for name, pack in packs.items()])


def shuffled_photos(setting: Setting) -> None:
    """Photographs from a pack on slow storage."""
    pack = kept_pack(setting, setting.corpus("photos"), 3)
    with slow_mount(setting, pack.parent) as mount:
        compare(setting, "photos", [Way("slow storage", pack, mount / pack.name)])


ROWS = [shuffled_patches, shuffled_tokens, shuffled_photos]
