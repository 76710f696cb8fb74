"""Many files and one huge file, with 256 descriptors: time and memory have to keep in step."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from pathlib import Path

from measure import Contender, Setting, Words, assert_same_tree, empty, race, run, script
from wan import wan


def limited(*command: object) -> Words:
    return script('ulimit -n 256; exec "$@"', *command)


def through_every_stage(setting: Setting, title: str, source: Path, member: str) -> None:
    pack, out = setting.work / "scale.tar.zst", source.with_name("out")
    clear = partial(empty, out)
    copied = partial(assert_same_tree, source, out / source.name)
    cat = script(
        'hpcstage cat "$1" "$2" | cmp - "$3"', pack, f"{source.name}/{member}", source / member
    )
    with wan(setting, 1, 10_000) as link:
        remote = f"sunbird:{out / source.name}"
        push = link.on_laptop(limited("hpcsync", "push", "-F", link.config, "-C", source, remote))
        stages = [
            Contender("pack", limited("hpcstage", "pack", source, "-o", pack)),
            Contender("extract", limited("hpcstage", "extract", pack, "-C", out), clear, copied),
            Contender("cat one member", cat),
            Contender("push", push, clear, copied),
            Contender("push again", push),
        ]
        race(replace(setting, rounds=1), title, stages, link.wire_bytes, "under 300 MB")
    run("rm", "-rf", source, out, pack)


def many_files(setting: Setting) -> None:
    """100,000 and 1,000,000 small files, in folders of 1,000 and in one."""
    source = setting.scratch / "many"
    for count, per_folder in ((100_000, 1_000), (1_000_000, 1_000), (1_000_000, 1_000_000)):
        for index in range(count):
            member = f"n{index // per_folder:08}/sample_{index:08}.txt"
            if index % per_folder == 0:
                (source / member).parent.mkdir(parents=True)
            (source / member).write_text(f"{index}\n" * 20)
        title = f"{count:,} files in folders of {per_folder:,}"
        through_every_stage(setting, title, source, member)


def huge_file(setting: Setting) -> None:
    """One 20 GB file. It needs 60 GB free in the work folder."""
    source = setting.work / "huge"
    source.mkdir()
    run(*script('head -c 20000000000 /dev/urandom >"$1"', source / "data"))
    through_every_stage(setting, "One 20 GB file", source, "data")


ROWS = [many_files, huge_file]
