"""hpcstage against tar, pigz, squashfs and rsync. Sources are in the page cache."""

from __future__ import annotations

import random
import subprocess
import tarfile
import time
from collections.abc import Callable, Iterator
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
    fastest,
    print_means,
    race,
    reading,
    require,
    require_root,
    run,
    script,
)

RAPIDGZIP = 'rapidgzip -dc "$1" | tar -xC "$2"'

# Two ways to copy the current folder into $2 with $3 processes, which share out the names in $4.
# Neither keeps times, which would cost further requests.
SHARE_OUT = """xargs -0 -a "$4" -P"$3" -n$(($(grep -zc '' "$4") / (2 * $3) + 1))"""
CP_BY_FOLDER = f'find . -mindepth 1 -maxdepth 1 -fprint0 "$4"; {SHARE_OUT} cp -R -t "$2"'
CP_BY_FILE = f"""find . ! -type d -fprint0 "$4" -o -print0 | env -C "$2" xargs -0 mkdir -p
    {SHARE_OUT} cp -P --parents -t "$2" """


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


def tar_of(setting: Setting, corpus: Path, compressor: str, name: str) -> Path:
    """A peer's archive, kept from run to run: every copy made from it is checked anyway."""
    archive = (setting.kept or setting.work) / name
    if not archive.exists():
        archive.parent.mkdir(exist_ok=True)
        unfinished = archive.with_name(f"{name}.unfinished")
        run(*tar_through(corpus, compressor, unfinished))
        unfinished.rename(archive)
    return archive


def once(contender: Contender) -> Contender:
    return replace(contender, rounds=1)


def pack_of(setting: Setting, corpus: Path) -> Path:
    pack = setting.work / f"{corpus.name}.tar.zst"
    run("hpcstage", "pack", corpus, "-o", pack)
    return pack


def only_creating(setting: Setting, corpus: Path) -> Contender:
    program, names = compile_helper(setting, "create", "-fopenmp"), setting.work / "names"
    run(*script('cd "$1"; find . -printf "%y %s %p\\0" >"$2"', corpus, names))
    command = [program, names, setting.scratch]
    return once(Contender("limit: creating the files", command, partial(clear_scratch, setting)))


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
    races = []
    for corpus in map(setting.corpus, setting.staged_corpora):
        empty(setting.work)
        gz = tar_of(setting, corpus, "pigz", f"{corpus.name}.tar.gz")
        pack = setting.work / f"{corpus.name}.tar.zst"
        pigz = script('cp "$1" "$2/a"; tar -I pigz -xf "$2/a" -C "$2"', gz, setting.scratch)
        contenders = [
            *extractors(setting, corpus),
            into_scratch(setting, "cp, tar -I pigz", corpus, gz, pigz),
            once(extracting(setting, "hpcstage -j 1, pack", corpus, pack, "-j1")),
            once(extracting(setting, "hpcstage -j 64, pack", corpus, pack, "-j64")),
            once(extracting(setting, "hpcstage, .tar.gz", corpus, gz)),
            only_creating(setting, corpus),
        ]
        if setting.has_peer("rapidgzip"):
            command = script(RAPIDGZIP, gz, setting.scratch)
            contenders.insert(
                -1, once(into_scratch(setting, "rapidgzip | tar", corpus, gz, command))
            )
        run("sync")
        races.append(race(setting, f"Extract {corpus.name}", contenders))
    print_means(setting, "Extract", races)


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
        known_good: set[str] = set()

        def check(
            name: str,
            corpus: Path = corpus,
            sizes: dict[str, int] = sizes,
            good: set[str] = known_good,
        ) -> None:
            sizes[name] = archive.stat().st_size
            if (checksum := run("cksum", archive)) not in good:
                run("tar", "-I", "zstd", "-xf", archive, "-C", setting.scratch)
                assert_same_tree(corpus, setting.scratch / corpus.name)
                good.add(checksum)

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
        contenders.append(
            once(Contender("limit: reading the files", reading(corpus), source=corpus))
        )
        contenders[1:3] = map(once, contenders[1:3])
        races.append(race(setting, f"Pack {corpus.name}", contenders))
        ours, theirs = sizes["hpcstage pack"], sizes["tar | zstd -T0"]
        print(f"  size: {ours / theirs:.3f} of tar's")
        setting.record(f"Pack {corpus.name}", "size", ratio=ours / theirs)
    print_means(setting, "Pack", races)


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


def parallel_cp(
    setting: Setting,
    source: Path,
    dest: Path,
    width: int,
    contender: Callable[[str, Words], Contender],
) -> Contender:
    """`xargs -P` at its best count. `width` counts the entries at the top of the source."""
    text = 'mkdir -p "$2"; cd "$1"; ' + (CP_BY_FOLDER if width >= 16 else CP_BY_FILE)
    names = setting.work / "names"
    return fastest(
        {
            f"-P {count}": contender("parallel cp", script(text, source, dest, count, names))
            for count in (8, 16, 32, 64)
        }
    )


def slow_storage(setting: Setting) -> None:
    """Staging from a file system on which each request takes 500 microseconds."""
    corpus = setting.corpus("photos")
    shared = setting.work / "shared"
    shared.mkdir()
    run("cp", "-a", corpus, pack_of(setting, corpus), shared)
    run("sync")
    with slow_mount(setting, shared) as mount:
        folder, width = mount / corpus.name, len(list(corpus.iterdir()))
        commands: dict[str, Words] = {
            "hpcstage, pack": ["hpcstage", "extract", f"{folder}.tar.zst", "-C", setting.scratch],
            "hpcstage, folder": ["hpcstage", "extract", folder, "-C", setting.scratch],
            "rsync -a": ["rsync", "-a", folder, setting.scratch],
        }

        def contender(name: str, command: Words) -> Contender:
            return into_scratch(setting, name, corpus, shared, command)

        contenders = [
            *(contender(name, command) for name, command in commands.items()),
            parallel_cp(setting, folder, setting.scratch / corpus.name, width, contender),
            Contender("limit: reading the pack", reading(Path(f"{folder}.tar.zst"))),
        ]
        race(setting, "Slow storage", contenders)


def reuse(setting: Setting) -> None:
    """Asking for a pack that is staged already, of which every file is checked."""
    for corpus in setting.corpora("fashion", "linux").values():
        archive = pack_of(setting, corpus)
        command = ["env", f"HPCSTAGE_SCRATCH={setting.scratch}", "hpcstage", "extract", archive]
        staged, title = Path(run(*command).strip()), f"Staged already, {corpus.name}"
        race(setting, title, [Contender("hpcstage extract", command, rounds=setting.rounds)])
        assert_same_tree(corpus, staged)

        files = [path for path in staged.rglob("*") if path.is_symlink() or not path.is_dir()]
        setting.record(title, "allowed", seconds=0.05 + 3e-6 * len(files))
        spoilt = random.choice([path for path in files if not path.is_symlink()])
        spoilt.chmod(0o600)
        spoilt.write_text("spoilt")
        name = spoilt.relative_to(staged)
        run("cmp", corpus / name, Path(run(*command).strip()) / name)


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
    race(setting, "1,000 tar shards", contenders)


ROWS = [extract, extract_to_disk, pack, slow_storage, reuse, shards]
