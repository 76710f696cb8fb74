"""Running contenders in turn, checking their results, and printing the comparison."""

from __future__ import annotations

import json
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

Words = Sequence[object]
LONG_S = 10  # a contender that takes longer gets one turn


class Unavailable(Exception):
    """A row cannot run on this machine, for the reason given."""


@dataclass
class Setting:
    """What every row is given."""

    build: Path
    work: Path  # on a disk; emptied after each row
    scratch: Path  # where data is extracted to; emptied after each row
    rounds: int
    corpus: Callable[[str], Path]
    staged_corpora: Sequence[str]  # the names to take the staging means over
    extra_peers: bool
    kept: Path | None = None  # for what is slow to make from a corpus; none for a user's data
    results: list[dict[str, object]] = field(default_factory=list)

    def corpora(self, *names: str) -> dict[str, Path]:
        """These corpora by their names, or the user's own data once."""
        return {path.name: path for path in map(self.corpus, names)}

    def record(self, title: str, contender: str, **quantities: object) -> None:
        """For --json, and for goals.py, which finds a figure by these three names."""
        self.results.append({"row": title, "contender": contender, **quantities})

    def has_peer(self, program: str) -> bool:
        return self.extra_peers and bool(shutil.which(program))


@dataclass
class Sample:
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    wire_bytes: int = 0


@dataclass
class Contender:
    name: str
    command: Words
    prepare: Callable[[], object] = lambda: None  # untimed, before each run
    check: Callable[[], object] = lambda: None  # untimed, after each run; raises if it was wrong
    source: Path | None = None  # read into the page cache before each run
    rounds: int | None = None  # at most; by default all, or one if it takes long
    remark: str = ""
    samples: list[Sample] = field(default_factory=list)

    def median(self, quantity: str = "seconds") -> float:
        return float(statistics.median(getattr(sample, quantity) for sample in self.samples))

    def take_turn(self, wire_counter: Callable[[], int]) -> None:
        self.prepare()
        if self.source:
            warm(self.source)
        self.samples.append(time_once(self.command, wire_counter))
        self.check()

    def wants_turn(self, turn: int) -> bool:
        if len(self.samples) > turn:
            return False
        return turn < self.rounds if self.rounds else not self.samples or self.median() < LONG_S


def run(*words: object) -> str:
    """Runs a command that has to succeed, and returns its output."""
    done = subprocess.run(
        [str(word) for word in words],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    if done.returncode:
        said = (done.stdout + done.stderr)[-2000:]
        raise RuntimeError(f"{' '.join(map(str, words))}: status {done.returncode}\n{said}")
    return done.stdout


def script(text: str, *arguments: object) -> Words:
    return ["bash", "-euo", "pipefail", "-c", text, "bench", *arguments]


def require(*programs: str) -> None:
    for program in programs:
        if not shutil.which(program):
            raise Unavailable(f"{program} is not installed")


def require_root(purpose: str) -> None:
    if os.geteuid():
        raise Unavailable(f"needs root, to {purpose}")


def compile_helper(setting: Setting, name: str, *flags: str) -> Path:
    program = setting.work / name
    source = Path(__file__).with_name(f"{name}.c")
    run("cc", "-O2", "-D_GNU_SOURCE", "-D_FILE_OFFSET_BITS=64", source, "-o", program, *flags)
    return program


def remove(*paths: Path) -> None:
    """Also copies of read-only data. Only folders are made writable: a file may be a hard link."""
    unlock = 'find "$@" -type d ! -perm -700 -exec chmod u+rwx {} \\;'
    run(*script(f'rm -rf "$@" || {{ {unlock}; rm -rf "$@"; }}', *paths))


def empty(folder: Path) -> None:
    remove(folder)
    folder.mkdir(parents=True)


def reading(path: Path) -> Words:
    """Only reads the files, on all CPUs."""
    return script('find "$1" -type f -print0 | xargs -0r -P"$(nproc)" -n1000 cat >/dev/null', path)


def warm(path: Path) -> None:
    """Reads a file or a folder, because a virtual machine may drop its cache at any time."""
    run(*reading(path))


def assert_same_tree(expected: Path, actual: Path) -> None:
    run("diff", "-rq", "--no-dereference", expected, actual)


def time_once(command: Words, wire_counter: Callable[[], int] = lambda: 0) -> Sample:
    """GNU time stands in between, because a child of ours would inherit our peak memory."""
    with tempfile.NamedTemporaryFile("r") as usage:
        wire_before, start = wire_counter(), time.perf_counter()
        run("/usr/bin/time", "-o", usage.name, "-f", "%U %S %M", *command)
        seconds = time.perf_counter() - start
        user, system, peak_kib = map(float, usage.read().split())
    return Sample(seconds, user + system, int(peak_kib) * 1024, wire_counter() - wire_before)


def size_text(count: float) -> str:
    return f"{count / 1e6:.1f} MB" if count >= 1e6 else f"{count / 1e3:.1f} kB"


def fastest(ways: dict[str, Contender], wire_counter: Callable[[], int] = lambda: 0) -> Contender:
    """Tries each setting of a peer once. The best keeps that turn as its first."""
    for way in ways.values():
        way.take_turn(wire_counter)
    best = min(ways.values(), key=Contender.median)
    tried = "; ".join(f"{name}: {way.median():.2f} s" for name, way in ways.items())
    best.remark = f"the best of {tried}"
    return best


def race(
    setting: Setting,
    title: str,
    contenders: Sequence[Contender],
    wire_counter: Callable[[], int] = lambda: 0,
    goal: str = "",
) -> dict[str, float]:
    """Runs all in turn, round after round. Returns each one's time over that of the first."""
    for turn in range(setting.rounds):
        for contender in contenders:
            if contender.wants_turn(turn):
                contender.take_turn(wire_counter)

    ratios = {each.name: each.median() / contenders[0].median() for each in contenders}
    print(f"\n{title}" + (f"   (goal: {goal})" if goal else ""))
    for each in contenders:
        times = [sample.seconds for sample in each.samples]
        wire = each.median("wire_bytes")
        print(
            f"  {each.name:26} {each.median():7.3f} s ({min(times):.2f} to {max(times):.2f})"
            f" {ratios[each.name]:6.2f}x  CPU {each.median('cpu_seconds'):5.2f} s"
            f"  peak {size_text(each.median('peak_bytes')):>9}"
            + (f"  wire {size_text(wire)}" if wire else "")
            + (f"\n    {each.remark}" if each.remark else ""),
            flush=True,
        )
        samples = [vars(sample) for sample in each.samples]
        setting.record(title, each.name, ratio=ratios[each.name], samples=samples)
    return ratios


def print_means(setting: Setting, title: str, races: Sequence[dict[str, float]]) -> None:
    title += ", geometric mean"
    print(f"\n{title}")
    for name in races[0]:
        mean = statistics.geometric_mean(each[name] for each in races)
        print(f"  {name:26} {mean:6.2f}x")
        setting.record(title, name, ratio=mean)


def hand_over(contender: str, **quantities: object) -> None:
    """Setting.record for a script that a row has started: see rows_load.report_on."""
    with open(os.environ.get("BENCH_FIGURES", os.devnull), "a") as file:
        print(json.dumps({"contender": contender, **quantities}), file=file)
