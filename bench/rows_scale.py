"""What happens with more files, larger files and more cores."""

from __future__ import annotations

import os
import shlex
import statistics
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from measure import (
    Contender,
    Setting,
    Words,
    assert_same_tree,
    compile_helper,
    empty,
    race,
    run,
    script,
    size_text,
    warm,
)
from rows_load import GOALS, with_hpcload
from rows_stage import pack_of
from wan import wan


def limited(*command: object) -> Words:
    return script('ulimit -n 256; exec "$@"', *command)


@dataclass
class Peak:
    descriptors: int = 0
    memory_bytes: int = 0


def note_process(process: Path, setting: Setting, peaks: dict[str, Peak]) -> None:
    program = (process / "exe").readlink()
    if program.parent == setting.build:
        name = program.name
    elif program.is_relative_to(setting.work):
        name = "the agent" if "agent" in program.name else ""
    else:
        name = "the loader" if b"/epochs.py\0" in (process / "cmdline").read_bytes() else ""
    if name:
        peak = peaks.setdefault(name, Peak())
        peak.descriptors = max(peak.descriptors, len(list((process / "fd").iterdir())))
        peak_kib = (process / "status").read_text().split("VmHWM:")[1].split()[0]
        peak.memory_bytes = max(peak.memory_bytes, 1024 * int(peak_kib))


@contextmanager
def printing_peaks(setting: Setting, title: str) -> Iterator[None]:
    """Looks five times a second. GNU time sees neither descriptors nor the agent."""
    peaks: dict[str, Peak] = {}
    done = threading.Event()

    def watch() -> None:
        while not done.wait(0.2):
            for process in Path("/proc").glob("[0-9]*"):
                with suppress(OSError, IndexError):  # it has ended, or is not ours
                    note_process(process, setting, peaks)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        done.set()
    for name, peak in dict(peaks).items():
        print(f"  {name:26} {peak.descriptors} descriptors, {size_text(peak.memory_bytes)}")
        setting.record(title, name, peak_bytes=peak.memory_bytes)


def through_every_stage(
    setting: Setting, title: str, source: Path, member: str, loading: Words
) -> None:
    pack, out = source.with_name("scale.tar.zst"), source.with_name("out")
    clear = partial(empty, out)
    copied = partial(assert_same_tree, source, out / source.name)
    cat = script(
        'hpcstage cat "$1" "$2" | cmp - "$3"', pack, f"{source.name}/{member}", source / member
    )
    with wan(setting, 1, 10_000) as link, printing_peaks(setting, title):
        remote = f"sunbird:{out / source.name}"
        push = link.on_laptop(limited("hpcsync", "push", "-F", link.config, "-C", source, remote))
        stages = [
            Contender("pack", limited("hpcstage", "pack", source, "-o", pack)),
            Contender("extract", limited("hpcstage", "extract", pack, "-C", out), clear, copied),
            Contender("cat one member", cat, check=pack.unlink),
            Contender("push", push, clear, copied),
            Contender("push again", push, check=copied),
            Contender("load an epoch", limited(*loading)),
        ]
        race(replace(setting, rounds=1), title, stages, link.wire_bytes)
    run("rm", "-rf", source, out)


def one_epoch(setting: Setting, work: str, path: Path, samples: int) -> Words:
    command = with_hpcload(setting, "epochs.py", work, path, 1)
    return script('[ "$("${@:2}")" = "$1" ]', samples, *command)


def many_files(setting: Setting) -> None:
    """100,000 and 1,000,000 small files, also in one folder. It needs 10 GB of scratch."""
    source = setting.scratch / "many"
    for count, per_folder in ((100_000, 1_000), (1_000_000, 1_000), (1_000_000, 1_000_000)):
        for index in range(count):
            member = f"n{index // per_folder:08}/sample_{index:08}.txt"
            if index % per_folder == 0:
                (source / member).parent.mkdir(parents=True)
            (source / member).write_text(f"{index:08}\n" * 15)
        title = f"{count:,} files in folders of {per_folder:,}"
        loading = one_epoch(setting, "text", source, count)
        through_every_stage(setting, title, source, member, loading)


def write_huge_file(folder: Path, size: int) -> None:
    folder.mkdir()
    noise = 'head -c "$1" /dev/zero | openssl enc -aes-128-ctr -K 0 -iv 0 >"$2" 2>/dev/null'
    run(*script(noise, size, folder / "data"))


def huge_push(setting: Setting) -> None:
    """A push of one 8 GB file at 1 ms and 10 Gbit/s, once. BENCH_HUGE_GB gives another size."""
    source, out = setting.work / "huge", setting.work / "out"
    size = int(float(os.environ.get("BENCH_HUGE_GB", "8")) * 10**9)
    data, copy = source / "data", out / "data"
    write_huge_file(source, size)

    def clear() -> None:
        empty(out)
        run("sync")

    def copying(name: str, command: Words) -> Contender:
        return Contender(name, command, clear, partial(run, "cmp", data, copy), data)

    with wan(setting, 1, 10_000) as link:

        def over_ssh(command: str) -> Words:
            text = 'ssh -F "$1" -c aes128-gcm@openssh.com sunbird "$2" <"$3"'
            return link.on_laptop(script(text, link.config, command, data))

        push = link.on_laptop(
            ["hpcsync", "push", "-F", link.config, "-C", source, f"sunbird:{out}"]
        )
        run(*push, "--dry-run")  # uploads the agent
        contenders = [
            copying("hpcsync push", push),
            copying("cp", ["cp", "--reflink=never", data, copy]),
            copying("ssh into a file", over_ssh(f"cat >{shlex.quote(str(copy))}")),
            Contender("ssh alone", over_ssh(f'test "$(wc -c)" = {size}'), clear, source=data),
        ]
        race(replace(setting, rounds=1), "One huge file", contenders, link.wire_bytes)
    limit = max(contenders[1], contenders[3], key=Contender.median)
    seconds = limit.median()
    print(f"  {'limit':26} {seconds:7.3f} s: {limit.name}, at {size_text(size / seconds)}/s")
    setting.record("One huge file", "limit", ratio=seconds / contenders[0].median())


def huge_file(setting: Setting) -> None:
    """One 20 GB file. It needs 60 GB free in the work folder."""
    source, size = setting.work / "huge", 20 * 10**9
    write_huge_file(source, size)
    loading = one_epoch(setting, "tokens", source / "data", size // 65536)
    through_every_stage(setting, "One 20 GB file", source, "data", loading)


def serial_shares(setting: Setting, title: str, command: Words) -> None:
    """The command has to be linked dynamically. It may start with variables to set."""
    shim, note = compile_helper(setting, "serial", "-shared", "-fPIC"), setting.work / "note"
    watched = ["env", f"LD_PRELOAD={shim}", f"SERIAL_NOTE={note}", "OPENBLAS_NUM_THREADS=1"]
    rounds = []
    for _ in range(setting.rounds):
        empty(setting.scratch)
        time.sleep(0.2)
        run(*watched, *command)
        rounds.append(map(float, note.read_text().split()))
    alone, locked, whole = (statistics.median(column) for column in zip(*rounds))
    print(f"  {title:26} alone {alone / whole:5.1%}, under one lock {locked / whole:5.1%}")
    shares = {"alone": alone / whole, "locked": locked / whole}
    setting.results.append({"row": "serial", "contender": title, **shares})


def serial(setting: Setting) -> None:
    """The share of the CPU time that more cores would not divide."""
    print("\nSerial fraction   (goal: under 2%)")
    dynamic = setting.build / "hpcstage"
    for name in setting.staged_corpora:
        corpus = setting.corpus(name)
        warm(corpus)
        pack = pack_of(setting, corpus)
        commands: dict[str, Words] = {
            "pack": [dynamic, "pack", "-j2", corpus, "-o", setting.scratch],
            "extract": [dynamic, "extract", "-j2", pack, "-C", setting.scratch],
        }
        if name in GOALS:
            commands["load"] = with_hpcload(setting, "epochs.py", name, corpus, 2)
        for verb, command in commands.items():
            serial_shares(setting, f"{verb} {name}", command)


ROWS = [serial, many_files, huge_push, huge_file]
