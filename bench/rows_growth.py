"""What ten times the sources or patterns cost. rows_scale.py does that for files."""

from __future__ import annotations

import tarfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from measure import Contender, Setting, Words, empty, race, run, script

FEW, MANY = 500, 5_000  # so many that a program's start does not hide their cost
FILES = 10_000  # that the patterns are tried on


def write_files(folder: Path, count: int) -> list[str]:
    names = [f"{number // 100:03}/{number:05}.txt" for number in range(count)]
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name * 10)
    return names


def patterns(names: list[str]) -> list[str]:
    """Each leaves out one file: by its path, by its name, or through wildcards."""
    forms = ("/{0}/{1}", "{1}", "*{1}", "**/{0}/{1}*")
    return [f"--exclude={forms[i % 4].format(*name.split('/'))}" for i, name in enumerate(names)]


def growth(setting: Setting) -> None:
    """Ten times the sources, and ten times the patterns."""
    source, shards, out = (setting.scratch / name for name in ("source", "shards", "out"))
    names = write_files(source, FILES)
    shards.mkdir()
    for number, name in enumerate(names[:MANY]):
        with tarfile.open(shards / f"{number}.tar", "w", format=tarfile.GNU_FORMAT) as tar:
            tar.add(source / name, name)
    run("hpcstage", "pack", source, "-o", setting.work / "pack.tar.zst")
    state = setting.work / "state"
    hpcsync = ["env", f"XDG_STATE_HOME={state}", "hpcsync"]

    def clear() -> None:
        empty(out)
        empty(state)

    def check(expected: list[str]) -> None:
        found = sorted((path.name, path.read_text()) for path in out.rglob("*.txt"))
        if found != [(Path(name).name, name * 10) for name in expected]:
            raise RuntimeError(f"{out} does not hold the files that were asked for")

    def extract_sources(count: int) -> Words:
        tars = (f"{number}.tar" for number in range(count))
        return script('cd "$1"; exec hpcstage extract "${@:2}"', shards, *tars, "-C", out)

    def copy_sources(count: int) -> Words:
        return script('cd "$1"; exec "${@:2}"', source, *hpcsync, "copy", *names[:count], f"{out}/")

    def extract_patterns(count: int) -> Words:
        pack = setting.work / "pack.tar.zst"
        options = ["--strip-components=1", *patterns(names[:count])]
        return ["hpcstage", "extract", pack, "-C", out, *options]

    def push_patterns(count: int) -> Words:
        return [*hpcsync, "push", "-C", source, *patterns(names[:count]), out]

    commands: dict[str, Callable[[int], Words]] = {
        "sources, extract": extract_sources,
        "sources, copy": copy_sources,
        "patterns, extract": extract_patterns,
        "patterns, push": push_patterns,
    }
    for title, command in commands.items():
        contenders = []
        for count in FEW, MANY:
            expected = names[:count] if title.startswith("sources") else names[count:]
            contenders.append(
                Contender(f"{count:,}", command(count), clear, partial(check, expected))
            )
        race(setting, f"Ten times the {title}", contenders)


ROWS = [growth]
