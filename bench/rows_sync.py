"""hpcsync against rsync and others, over a slow link. The agent's upload is not timed."""

from __future__ import annotations

import os
import random
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from measure import (
    Contender,
    Setting,
    Unavailable,
    Words,
    assert_same_tree,
    empty,
    race,
    remove,
    run,
    script,
    size_text,
    time_once,
    warm,
)
from rows_stage import slow_mount
from wan import CLUSTER, Wan, wan

MB = 1_000_000


@dataclass
class Pushes:
    """Ways to push one folder, each into a destination of its own."""

    setting: Setting
    link: Wan
    source: Path
    host: str = "sunbird"
    store: Path | None = None  # holds the destinations; by default they are on the disk
    mount: Path | None = None  # the view of it that the far end is given

    @property
    def folder(self) -> Path:
        return self.store or self.setting.work / "far"

    def dest(self, tool: str) -> Path:
        return (self.mount or self.folder) / tool

    def contender(self, name: str, tool: str, command: Words) -> Contender:
        check = partial(assert_same_tree, self.source, self.folder / tool)
        return Contender(name, self.link.on_laptop(command), check=check, source=self.source)

    def hpcsync_words(self, command: str, *flags: str) -> Words:
        return [
            *("hpcsync", command, "-F", self.link.config, "-C", self.source, "--no-ignore", *flags),
            f"{self.host}:{self.dest('hpcsync')}",
        ]

    def hpcsync(self, *flags: str) -> Contender:
        return self.contender("hpcsync push", "hpcsync", self.hpcsync_words("push", *flags))

    def rsync(self, *flags: str) -> Contender:
        dest = f"{self.host}:{self.dest('rsync')}"
        command = ["rsync", *flags, "-e", f"ssh -F {self.link.config}", f"{self.source}/", dest]
        return self.contender(f"rsync {' '.join(flags)}", "rsync", command)

    def tar(self) -> Contender:
        text = 'tar -C "$1" -c . | zstd -T0 | ssh -F "$2" "$3" "mkdir -p $4; tar --zstd -xC $4"'
        command = script(text, self.source, self.link.config, self.host, self.dest("tar"))
        return self.contender("tar | zstd | ssh", "tar", command)

    def syq(self) -> Contender:
        """It tunes itself as well as any fixed count of workers does. Its data stays inside ssh,
        and it neither looks for updates nor downloads a helper."""
        program, home = shutil.which("syq"), self.link.folder / "syq"
        home.mkdir(exist_ok=True)
        # Given --rsh, it would no longer share one login among its channels.
        (home / "ssh").write_text(
            f'#!/bin/sh\nexec {shutil.which("ssh")} -F "{self.link.config}" "$@"\n'
        )
        (home / "ssh").chmod(0o755)
        command = [
            *("env", "-i", f"PATH={home}:{os.defpath}", f"HOME={home}", "SYQ_NO_UPDATE_CHECK=1"),
            *(
                program,
                "cp",
                "--srcs-in",
                self.source,
                "--to",
                self.host,
                "--into",
                self.dest("syq"),
            ),
            *("--syq-path", program, "--no-tcp", "--auth-from=ssh", "--preserve=permissions", "-q"),
        ]
        return self.contender("syq cp", "syq", command)

    def with_syq(self, *contenders: Contender) -> list[Contender]:
        return [*contenders, self.syq()] if self.setting.has_peer("syq") else list(contenders)

    def rclone(self) -> Contender:
        key = self.link.folder / "user_key"
        command = [
            *("rclone", "copy", "--config=/dev/null", "--transfers=64", "--checkers=64"),
            *("--sftp-disable-hashcheck", "--sftp-concurrency=128", "--skip-links", self.source),
            f":sftp,host={CLUSTER},key_file='{key}':{self.dest('rclone')}",
        ]
        # It cannot make links, so only files are compared.
        text = 'cd "$1"; find . -type f -exec cksum {} + | sort -k3'

        def check() -> None:
            if run(*script(text, self.source)) != run(*script(text, self.dest("rclone"))):
                raise RuntimeError("rclone's copy differs")

        return Contender("rclone (SFTP)", self.link.on_laptop(command), check=check, rounds=1)

    def clear(self) -> None:
        self.folder.mkdir(exist_ok=True)
        remove(*self.folder.iterdir())
        empty(self.link.folder / "state")
        run("sync")
        if self.mount:
            time.sleep(1)  # for the kernel to forget the names

    def race(self, title: str, contenders: list[Contender]) -> None:
        """The limit is a push of an empty folder, and the fewest bytes that anyone needed."""
        nothing = self.setting.work / "nothing"
        empty(nothing)
        idle = Pushes(self.setting, self.link, nothing, self.host, self.setting.work / "idle")
        login_seconds = min(time_once(idle.hpcsync().command).seconds for _ in range(3))
        race(self.setting, title, contenders, self.link.wire_bytes)
        fewest = min(each.median("wire_bytes") for each in contenders)
        limit = login_seconds + 8 * fewest / (self.link.mbit_per_s * MB)
        print(f"  {'limit':26} {limit:7.3f} s: the login, and {size_text(fewest)} on the wire")

    def race_from_nothing(self, title: str, contenders: list[Contender]) -> None:
        for contender in contenders:
            contender.prepare = self.clear
        self.race(title, contenders)

    def race_after(
        self, title: str, contenders: list[Contender], change: Callable[[], object] | None
    ) -> None:
        """Brings every destination up to date before each change to the source. The peers keep no
        record of a push, so theirs start as local copies."""

        def catch_up_and_change(contender: Contender) -> None:
            if not contender.samples and contender is not contenders[0]:
                run("cp", "-a", self.source, self.dest(contender.name.split()[0]))
            if change or not contender.samples:
                run(*contender.command)
                run("sync")
            if change:
                change()

        self.clear()
        for contender in contenders:
            contender.prepare = partial(catch_up_and_change, contender)
        self.race(title, contenders)


def write_noise(path: Path, megabytes: int) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    run(*script('head -c "$1" /dev/urandom >"$2"', megabytes * MB, path))


def first_push(setting: Setting) -> None:
    """A first push of many small files, at 40 ms and 100 Mbit/s."""
    with wan(setting, 40, 100) as link:
        for name, corpus in setting.corpora("project", "fashion").items():
            pushes = Pushes(setting, link, corpus)
            contenders = pushes.with_syq(pushes.hpcsync(), pushes.rsync("-az"), pushes.tar())
            pushes.race_from_nothing(f"First push, {name}, to disk", contenders)
            if name != "project":  # too few files for the disk to matter
                pushes = replace(pushes, store=setting.scratch)
                contenders = [pushes.hpcsync(), pushes.rsync("-az")]
                pushes.race_from_nothing(f"First push, {name}, to memory", contenders)


def rclone_push(setting: Setting) -> None:
    """The same, against rclone over SFTP, which takes minutes. It needs --extra-peers."""
    if not setting.has_peer("rclone"):
        raise Unavailable("needs --extra-peers, and rclone")
    with wan(setting, 40, 100) as link:
        pushes = Pushes(setting, link, setting.corpus("project"))
        title = f"Against rclone, {pushes.source.name}"
        pushes.race_from_nothing(title, [pushes.hpcsync(), pushes.rclone()])


def slow_push(setting: Setting) -> None:
    """A first push to a file system on which each request takes 500 microseconds."""
    with slow_mount(setting, setting.scratch) as mount, wan(setting, 40, 100) as link:
        pushes = Pushes(setting, link, setting.corpus("project"), "sunbird", setting.scratch, mount)
        contenders = [pushes.hpcsync(), pushes.rsync("-az")]
        title = f"First push, {pushes.source.name}, to slow storage"
        pushes.race_from_nothing(title, contenders)


def no_change(setting: Setting) -> None:
    """A push with nothing to send, also over a live ControlMaster."""
    with wan(setting, 40, 100) as link:
        for name, corpus in setting.corpora("project", "fashion").items():
            pushes = Pushes(setting, link, corpus)
            contenders = pushes.with_syq(pushes.hpcsync(), pushes.rsync("-az"))
            pushes.race_after(f"Nothing changed, {name}", contenders, None)
        pushes = Pushes(setting, link, setting.corpus("project"), "sunbird-master")
        run(*link.on_laptop(script('ssh -F "$1" "$2" true 2>/dev/null', link.config, pushes.host)))
        title = f"Nothing changed, {pushes.source.name}, on a live master"
        pushes.race_after(title, [pushes.hpcsync(), pushes.rsync("-az")], None)


def rename(setting: Setting) -> None:
    """A push after a 100 MB folder has been renamed."""
    source = setting.work / "source"
    for index in range(100):
        write_noise(source / "0" / f"{index}.bin", 1)

    def change() -> None:
        (folder,) = source.iterdir()
        folder.rename(source / str(int(folder.name) + 1))

    with wan(setting, 40, 100) as link:
        pushes = Pushes(setting, link, source)
        ours = pushes.hpcsync("--delete", "--no-trash", "--max-delete=1000")
        contenders = [ours, pushes.rsync("-az", "--delete")]
        contenders[1].rounds = 1
        pushes.race_after("A 100 MB folder renamed", contenders, change)


def delta(setting: Setting) -> None:
    """A push after 1% of a 500 MB file has been rewritten."""
    source, seeded = setting.work / "source", random.Random(0)
    write_noise(source / "checkpoint", 500)

    def change() -> None:
        time.sleep(1)  # rsync overlooks an edit within the same second
        with (source / "checkpoint").open("r+b") as file:
            for _ in range(5):
                file.seek(seeded.randrange(499 * MB))
                file.write(seeded.randbytes(MB))

    with wan(setting, 40, 100) as link:
        pushes = Pushes(setting, link, source)
        # The first version there is not one that it sent, so it would keep that in the trash.
        contenders = [pushes.hpcsync("--no-trash"), pushes.rsync("-az")]

        def restore(contender: Contender, tool: str) -> None:
            if not pushes.dest(tool).exists():
                pushes.folder.mkdir(exist_ok=True)
                run("cp", "-a", source, pushes.dest(tool))
            run(*contender.command)
            change()
            run("sync")
            warm(pushes.dest(tool))

        for contender, tool in zip(contenders, ("hpcsync", "rsync")):
            contender.prepare = partial(restore, contender, tool)
        pushes.race("1% of a 500 MB file rewritten", contenders)


def bulk(setting: Setting) -> None:
    """1 GB that does not compress, at 100 ms and 1 Gbit/s: by key, and on a single login."""
    source = setting.work / "source"
    write_noise(source / "data", 1000)
    with wan(setting, 100, 1000) as link:
        pushes = Pushes(setting, link, source)
        one_login, rsync = pushes.hpcsync("--transport=openssh"), pushes.rsync("-a")
        one_login.name += ", one login"
        pushes.race_from_nothing("1 GB of noise", [pushes.hpcsync(), one_login, rsync])


def copy_pack(setting: Setting) -> None:
    """`copy --pack` of 40,000 files, against packing alone and copying the pack alone."""
    source, pack = setting.work / "source", setting.work / "source.tar.zst"
    seeded = random.Random(0)
    for folder in range(40):
        (source / str(folder)).mkdir(parents=True)
        for index in range(1000):
            (source / str(folder) / f"{index}.txt").write_text(seeded.randbytes(1000).hex())
    run("hpcstage", "pack", source, "-o", pack)

    with wan(setting, 40, 100) as link:
        far = setting.work / "far"
        copy = ["hpcsync", "copy", "-F", link.config]
        run(*link.on_laptop([*copy, source / "0" / "0.txt", f"sunbird:{far}/"]))

        def copying(name: str, *words: str | Path) -> Contender:
            command = link.on_laptop([*copy, *words, f"sunbird:{far}/"])
            check = partial(run, "cmp", pack, far / pack.name)
            return Contender(name, command, partial(empty, far), check)

        both, alone = (
            copying("hpcsync copy --pack", "--pack", source),
            copying("copying alone", pack),
        )
        packing = Contender("packing alone", ["hpcstage", "pack", source, "-o", far / pack.name])
        both.source = packing.source = source
        ratios = race(setting, "Packing while sending", [both, packing, alone], link.wire_bytes)
    longer = max(ratios[packing.name], ratios[alone.name])
    print(f"  {1 / longer:.2f}x the longer of the two")
    setting.record("Packing while sending", "the longer", ratio=longer)


def watch(setting: Setting) -> None:
    """The time from saving a file to its arrival, under `hpcsync watch`."""
    source = setting.work / "source"
    run("cp", "-a", setting.corpus("project"), source)
    source.chmod(0o755)
    with wan(setting, 40, 100) as link:
        pushes = Pushes(setting, link, source)
        words = [str(word) for word in link.on_laptop(pushes.hpcsync_words("watch", "-q"))]
        arrived, delays = pushes.dest("hpcsync") / "edited.py", []
        with subprocess.Popen(words) as watcher:
            for save in range(21):
                start = time.perf_counter()
                (source / arrived.name).write_text(str(save))
                while not arrived.exists() or arrived.read_text() != str(save):
                    if watcher.poll() is not None or time.perf_counter() > start + 120:
                        watcher.terminate()
                        raise RuntimeError("the saved file did not arrive")
                    time.sleep(0.002)
                delays.append(1000 * (time.perf_counter() - start))
                time.sleep(0.5 if save else 10)  # the first save is part of the first push
            watcher.terminate()
    delays = delays[1:]
    print("\nFrom save to remote file   (limit: the round trip of 40 ms)")
    median = statistics.median(delays)
    print(f"  hpcsync watch  {median:.0f} ms ({min(delays):.0f} to {max(delays):.0f})")
    setting.record(
        "From save to remote file", "hpcsync watch", seconds=median / 1000, delays_ms=delays
    )


ROWS = [first_push, rclone_push, slow_push, no_change, rename, delta, bulk, copy_pack, watch]
