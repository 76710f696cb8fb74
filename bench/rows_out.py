"""hpcstage run --out against writing straight to slow storage, and what its watching costs."""

from __future__ import annotations

import os
import shlex
import sys
from functools import partial
from pathlib import Path

from measure import Contender, Setting, Words, empty, race, run, script
from rows_stage import parallel_cp, slow_mount

RESULTS = 10_000
RESULT_BYTES = 2_000
IDLE_FILES = 100_000
IDLE_S = 20

# It leaves the time of its own writing in the file that its last argument names.
WRITER = """
import os, sys, time
out, count, size, folders, report = sys.argv[1], *map(int, sys.argv[2:5]), sys.argv[5]
start = time.perf_counter()
for folder in range(folders):
    os.makedirs(f"{out}/{folder}")
    for number in range(count // folders):
        with open(f"{out}/{folder}/{number}.npy", "wb") as file:
            file.write(number.to_bytes(4, "little") * (size // 4))
print(time.perf_counter() - start, file=open(report, "a"))
"""

# It prints the CPU time, in ticks, that its parent takes while it sleeps.
IDLER = """
import os, sys, time
def ticks(): return sum(map(int, open(f"/proc/{os.getppid()}/stat").read().split()[13:15]))
time.sleep(1)
before = ticks()
time.sleep(int(sys.argv[1]))
print(ticks() - before)
"""


def check_results(folder: Path) -> None:
    files = list(folder.glob("*/*.npy"))
    if len(files) != RESULTS or any(
        file.read_bytes() != int(file.stem).to_bytes(4, "little") * (RESULT_BYTES // 4)
        for file in files
    ):
        raise RuntimeError(f"{folder} does not hold the results")


def race_results(setting: Setting, folders: int) -> None:
    shared = setting.work / "shared"
    shared.mkdir()

    def check_pack() -> None:
        run("tar", "-I", "zstd", "-xf", shared / "runs.tar.zst", "-C", setting.scratch)
        check_results(setting.scratch / "runs")

    def clear() -> None:
        run("find", shared, "-mindepth", 1, "-delete")
        empty(setting.scratch)
        run("sleep", 1.1)  # for the kernel to forget the names that it has seen

    def writing(out: object, name: str) -> Words:
        report = setting.work / name
        return [sys.executable, "-S", "-c", WRITER, out, RESULTS, RESULT_BYTES, folders, report]

    with slow_mount(setting, shared) as mount:
        stage: Words = ["env", f"HPCSTAGE_SCRATCH={setting.scratch}", "hpcstage", "run", "--out"]
        check = partial(check_results, shared / "runs")
        to_folder = [*stage, mount / "runs", "--", *writing("{out}", "folder")]
        to_pack = [*stage, mount / "runs.tar.zst", "--", *writing("{out}", "pack")]
        contenders = [
            Contender("--out DIR", to_folder, clear, check),
            Contender("--out NAME.tar.zst", to_pack, clear, check_pack),
            Contender("writing directly", writing(mount / "runs", "direct"), clear, check),
        ]

        def writing_then(name: str, copy: Words) -> Contender:
            write = shlex.join(map(str, writing(setting.scratch / "runs", "local")))
            return Contender(name, script(f'{write}; exec "$@"', *copy), clear, check)

        if folders > 1:  # in one folder, any number of processes take turns
            contenders.append(
                parallel_cp(
                    setting, setting.scratch / "runs", mount / "runs", folders, writing_then
                )
            )
        title = f"{RESULTS:,} results, {RESULTS // folders:,} a folder"
        race(setting, title, contenders)
    ours, direct = (
        min(map(float, (setting.work / name).read_text().split())) for name in ("folder", "direct")
    )
    print(f"  the command's own writing: {ours:.2f} s against {direct:.2f} s, {direct / ours:.1f}x")
    setting.record(title, "the command's own writing", ratio=direct / ours)


def results(setting: Setting) -> None:
    """Small results in 100 folders, to a file system on which a request takes 500 microseconds."""
    race_results(setting, 100)


def results_flat(setting: Setting) -> None:
    """The same in one folder, where the kernel makes one name at a time."""
    race_results(setting, 1)


def results_idle(setting: Setting) -> None:
    """Watching 100,000 results that do not change."""
    runs = setting.work / "runs"
    for folder in range(IDLE_FILES // 100):
        (runs / str(folder)).mkdir(parents=True)
        for number in range(100):
            (runs / str(folder) / str(number)).touch()
    stage = ["env", f"HPCSTAGE_SCRATCH={setting.scratch}", "hpcstage", "run", "--out", runs]
    ticks = int(run(*stage, "--", sys.executable, "-c", IDLER, IDLE_S))
    share = ticks / os.sysconf("SC_CLK_TCK") / IDLE_S
    print(f"\nWatching {IDLE_FILES:,} idle results\n  {share:.2%} of a core")
    setting.record("Idle results", "hpcstage run", share=share)


ROWS = [results, results_flat, results_idle]
