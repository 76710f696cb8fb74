"""hpcstage against tar, pigz, squashfs and rsync. Sources are in the page cache."""

from __future__ import annotations

import shutil
import subprocess
import tarfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from measure import (
    Contender,
    Setting,
    Words,
    assert_same_tree,
    compile_helper,
    empty,
    print_means,
    race,
    reading,
    require,
    require_root,
    run,
    script,
)


def clear_scratch(setting: Setting) -> None:
    empty(setting.scratch)
    run("sync", "--file-system", setting.scratch)


def into_scratch(
    setting: Setting, name: str, corpus: Path, source: Path | None, command: Words
) -> Contender:
    """A command that has to leave a copy of `corpus` in the scratch folder."""
    check = partial(assert_same_tree, corpus, setting.scratch / corpus.name)
    return Contender(name, command, partial(clear_scratch, setting), check, source)


def extracting(setting: Setting, name: str, corpus: Path, source: Path, *flags: str) -> Contender:
    command = ["hpcstage", "extract", source, *flags, "-C", setting.scratch]
    return into_scratch(setting, name, corpus, source, command)


def tar_through(corpus: Path, compressor: str, archive: Path) -> Words:
    text = f'tar -C "$1" -c -- "$2" | {compressor} >"$3"'
    return script(text, corpus.parent, corpus.name, archive)


def pack_of(setting: Setting, corpus: Path) -> Path:
    pack = setting.work / f"{corpus.name}.tar.zst"
    run("hpcstage", "pack", corpus, "-o", pack)
    return pack


def only_creating(setting: Setting, corpus: Path) -> Contender:
    program, names = compile_helper(setting, "create", "-fopenmp"), setting.work / "names"
    run(*script('cd "$1"; find . -printf "%y %s %p\\0" >"$2"', corpus, names))
    command = [program, names, setting.scratch]
    return Contender("limit: creating the files", command, partial(clear_scratch, setting))


def extractors(setting: Setting, corpus: Path) -> list[Contender]:
    """Ours with a pack, and the peers that have a format of their own."""
    require("zstd", "unsquashfs")
    zst, squash, scratch = setting.work / "plain.tar.zst", setting.work / "squash", setting.scratch
    run(*tar_through(corpus, "zstd -T0", zst))
    options = ["-noappend", "-comp", "zstd", "-Xcompression-level", "3", "-b", "1M"]
    run("mksquashfs", corpus, squash, *options)
    untar: Words = ["tar", "-I", "zstd", "-xf", zst, "-C", scratch]
    unsquash: Words = ["unsquashfs", "-n", "-no-xattrs", "-d", scratch / corpus.name, squash]
    return [
        extracting(setting, "hpcstage, pack", corpus, pack_of(setting, corpus)),
        into_scratch(setting, "tar -I zstd", corpus, zst, untar),
        into_scratch(setting, "unsquashfs", corpus, squash, unsquash),
    ]


def extract(setting: Setting) -> None:
    """Extracting a pack, and the user's own .tar.gz."""
    require("pigz")
    recipes = {"cp, tar -I pigz": 'cp "$1" "$2/a"; tar -I pigz -xf "$2/a" -C "$2"'}
    if setting.extra_peers and shutil.which("rapidgzip"):
        recipes["rapidgzip | tar"] = 'rapidgzip -dc "$1" | tar -xC "$2"'
    races = []
    for corpus in map(setting.corpus, setting.staged_corpora):
        empty(setting.work)
        gz, pack = setting.work / "plain.tar.gz", setting.work / f"{corpus.name}.tar.zst"
        run(*tar_through(corpus, "pigz", gz))
        contenders = [
            *extractors(setting, corpus),
            extracting(setting, "hpcstage -j 1, pack", corpus, pack, "-j1"),
            extracting(setting, "hpcstage -j 64, pack", corpus, pack, "-j64"),
            extracting(setting, "hpcstage, .tar.gz", corpus, gz),
            *(
                into_scratch(setting, name, corpus, gz, script(text, gz, setting.scratch))
                for name, text in recipes.items()
            ),
            only_creating(setting, corpus),
        ]
        run("sync")
        races.append(race(setting, f"Extract {corpus.name}", contenders))
    goal = "2.8x pigz, 1.7x zstd, 1x unsquashfs, 1.7x -j 1; from .tar.gz 1.5x pigz"
    print_means("Extract", races, goal)


def extract_to_disk(setting: Setting) -> None:
    """Extracting onto the work folder's file system, until the command returns."""
    on_disk = replace(setting, scratch=setting.work / "out")
    kind = run("findmnt", "-no", "FSTYPE", "-T", setting.work).strip()
    for corpus in map(setting.corpus, setting.staged_corpora[:2]):
        contenders = [*extractors(on_disk, corpus), only_creating(on_disk, corpus)]
        race(setting, f"Extract {corpus.name} to {kind}", contenders)


def pack(setting: Setting) -> None:
    """Making a pack."""
    require("zstd")
    races = []
    archive = setting.scratch / "out.tar.zst"
    for corpus in map(setting.corpus, setting.staged_corpora):
        sizes: dict[str, int] = {}

        def check(name: str, corpus: Path = corpus, sizes: dict[str, int] = sizes) -> None:
            sizes[name] = archive.stat().st_size
            run("tar", "-I", "zstd", "-xf", archive, "-C", setting.scratch)
            assert_same_tree(corpus, setting.scratch / corpus.name)

        commands: dict[str, Words] = {
            "hpcstage pack": ["hpcstage", "pack", corpus, "-o", archive],
            "hpcstage pack -j 1": ["hpcstage", "pack", corpus, "-o", archive, "-j", 1],
            "hpcstage pack -j 64": ["hpcstage", "pack", corpus, "-o", archive, "-j", 64],
            "tar | zstd -T0": tar_through(corpus, "zstd -T0", archive),
        }
        contenders = [
            Contender(name, command, partial(empty, setting.scratch), partial(check, name), corpus)
            for name, command in commands.items()
        ]
        contenders.append(Contender("limit: reading the files", reading(corpus), source=corpus))
        races.append(race(setting, f"Pack {corpus.name}", contenders))
        ours, theirs = sizes["hpcstage pack"], sizes["tar | zstd -T0"]
        allowed = 1.06 + 16 * sum(1 for _ in corpus.rglob("*")) / theirs
        print(f"  size: {ours / theirs:.3f} of tar's   (goal: at most {allowed:.3f})")
    print_means("Pack", races, "1.2x tar | zstd -T0, 1.7x -j 1")


@contextmanager
def slow_mount(setting: Setting, folder: Path) -> Iterator[Path]:
    require_root("mount with FUSE")
    program, point = compile_helper(setting, "slow_mount", "-lfuse3"), setting.work / "mount"
    point.mkdir(exist_ok=True)
    with subprocess.Popen([program, folder, point, "500"]) as server:
        try:
            while not point.is_mount():
                if server.poll() is not None:
                    raise RuntimeError("the slow file system did not mount")
                time.sleep(0.02)
            yield point
        finally:
            server.terminate()


def slow_storage(setting: Setting) -> None:
    """Staging from a file system on which each request takes 500 microseconds."""
    corpus = setting.corpus("photos")
    shared = setting.work / "shared"
    shared.mkdir()
    run("cp", "-a", corpus, pack_of(setting, corpus), shared)
    with slow_mount(setting, shared) as mount:
        folder = mount / corpus.name
        commands: dict[str, Words] = {
            "hpcstage, pack": ["hpcstage", "extract", f"{folder}.tar.zst", "-C", setting.scratch],
            "hpcstage, folder": ["hpcstage", "extract", folder, "-C", setting.scratch],
            "rsync -a": ["rsync", "-a", folder, setting.scratch],
        }
        contenders = [
            into_scratch(setting, name, corpus, shared, command)
            for name, command in commands.items()
        ]
        contenders[-1].rounds = 1
        contenders.append(Contender("limit: reading the pack", reading(Path(f"{folder}.tar.zst"))))
        race(setting, "Slow storage", contenders, goal="25x rsync as a pack, 15x as a folder")


def reuse(setting: Setting) -> None:
    """Asking for a pack that is staged already."""
    for corpus in setting.corpora("fashion", "linux").values():
        archive = pack_of(setting, corpus)
        command = ["env", f"HPCSTAGE_SCRATCH={setting.scratch}", "hpcstage", "extract", archive]
        check = partial(assert_same_tree, corpus, Path(run(*command).strip()))
        goal_ms = 50 + sum(path.is_dir() for path in corpus.rglob("*")) / 100
        contender = Contender("hpcstage extract", command, check=check)
        race(setting, f"Staged already, {corpus.name}", [contender], goal=f"{goal_ms:.0f} ms")


def shards(setting: Setting) -> None:
    """Extracting 1,000 tar shards of 50 files each into one folder."""
    corpus, folder, out = setting.work / "set", setting.work / "shards", setting.scratch / "set"
    corpus.mkdir()
    folder.mkdir()
    for shard in range(1000):
        with tarfile.open(folder / f"{shard:04}.tar", "w", format=tarfile.GNU_FORMAT) as tar:
            for sample in range(50):
                path = corpus / f"{shard:04}-{sample:02}.bin"
                path.write_bytes(path.name.encode() * 100)
                tar.add(path, path.name)
    check = partial(run, "diff", "-rq", "-x", ".hpcstage", corpus, out)
    commands = {
        "hpcstage extract": 'hpcstage extract "$1"/*.tar -C "$2"',
        "a loop of tar": 'mkdir "$2"; for shard in "$1"/*.tar; do tar -xf "$shard" -C "$2"; done',
    }
    contenders = [
        Contender(name, script(text, folder, out), partial(empty, setting.scratch), check, folder)
        for name, text in commands.items()
    ]
    race(setting, "1,000 tar shards", contenders, goal="2x the loop")


ROWS = [extract, extract_to_disk, pack, slow_storage, reuse, shards]
