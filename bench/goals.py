"""Every row's goals, and the summary that compares a run with them.

    python bench/goals.py RESULTS.json...

A run prints this for its own rows. Given the files of several, a later one's figures count.
"""

from __future__ import annotations

import json
import statistics
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Result = dict[str, Any]


class Figures:
    """Finds a quantity by the title of its race and its contender; raises KeyError if none ran."""

    def __init__(self, results: Iterable[Result]) -> None:
        self.results = {(each["row"], each.get("contender")): each for each in results}

    def __call__(self, title: str, contender: str, quantity: str = "seconds") -> float:
        result = self.results[title, contender]
        if quantity in result:
            return float(result[quantity])
        return float(statistics.median(sample[quantity] for sample in result["samples"]))


def read_results(files: Sequence[str]) -> list[Result]:
    return [result for name in files for result in json.loads(Path(name).read_text())]


UNITS = {"x": (1, 2), "%": (100, 1), " ms": (1e3, 0), " kB": (1e-3, 1), " MB": (1e-6, 0)}


@dataclass(frozen=True)
class Goal:
    work: str
    figure: Callable[[Figures], float]
    least: float | None = None
    most: float | None = None  # with neither, the figure is only shown
    unit: str = "x"

    def text(self, value: float) -> str:
        factor, digits = UNITS[self.unit]
        return f"{value * factor:.{digits}f}{self.unit}"

    def columns(self, figures: Figures) -> tuple[str, str, str, str]:
        bounds = {">=": self.least, "<=": self.most}.items()
        goal = "".join(f"{sign} {self.text(bound)}" for sign, bound in bounds if bound is not None)
        try:
            value = self.figure(figures)
        except KeyError:
            return self.work, "", goal, "not run"
        met = value <= self.most if self.most is not None else value >= (self.least or 0)
        return self.work, self.text(value), goal, "" if not goal else "met" if met else "MISSED"


def faster(title: str, peers: dict[str, float | None], ours: str = "") -> Iterator[Goal]:
    """Each peer's time over ours, which is that of the race's first contender unless named."""
    for peer, least in peers.items():

        def figure(get: Figures, peer: str = peer) -> float:
            return get(title, peer, "ratio") / (get(title, ours, "ratio") if ours else 1)

        yield Goal(f"{title}: {ours + ' ' if ours else ''}against {peer}", figure, least)


def at_most(title: str, contender: str, quantity: str, most: float, unit: str) -> Goal:
    return Goal(
        f"{title}: {contender}", lambda get: get(title, contender, quantity), None, most, unit
    )


def bytes_against(title: str, peer: str, most: float) -> Goal:
    def figure(get: Figures) -> float:
        return get(title, "hpcsync push", "wire_bytes") / get(title, peer, "wire_bytes")

    return Goal(f"{title}: share of the bytes of {peer}", figure, most=most, unit="%")


def serial_share(work: str, most: float, *shares: str) -> Goal:
    def figure(get: Figures) -> float:
        return sum(get("serial", work, share) for share in shares)

    return Goal(f"Serial CPU time, {work}", figure, most=most, unit="%")


def tar_gz(corpus: str, pigz: float, dynamic: float | None) -> list[Goal]:
    peers = {"hpcstage -j 1": 1.5, "tar -I pigz": pigz, "rapidgzip | tar": 1.5}
    return [
        *faster(f"Extract {corpus} from .tar.gz", {"hpcstage, dynamic": dynamic, **peers}),
        serial_share(f"{corpus} from .tar.gz", 0.1, "alone", "locked"),
    ]


def decoder(program: str, peer: str, one_core: float | None) -> list[Goal]:
    peers = {"hpcstage -j 1": one_core, f"tar -I {peer}": None}
    return [*faster(f"Extract fields from {program}", peers)]


def reuse(corpus: str) -> Goal:
    def figure(get: Figures) -> float:
        return get(title, "hpcstage extract") / get(title, "allowed")

    title = f"Staged already, {corpus}"
    return Goal(f"{title}: share of 50 ms plus 3 us a file", figure, most=1, unit="%")


def results(title: str, peers: dict[str, float | None]) -> list[Goal]:
    return [
        *faster(title, peers),
        *faster(title, {"writing directly": 5}, "--out NAME.tar.zst"),
        Goal(f"{title}: the command's own writing", lambda get: get(title, OWN, "ratio"), 10),
    ]


def shuffled(title: str, later: float) -> list[Goal]:
    return [
        at_most(f"Shuffled {title}", "first batch", "seconds", 3, " ms"),
        at_most(f"Shuffled {title}", "open and first epoch", "ratio", 1, "x"),
        at_most(f"Shuffled {title}", "later epoch", "ratio", later, "x"),
    ]


def growth(title: str) -> Goal:
    return at_most(f"Ten times the {title}", "5,000", "ratio", 12, "x")


def many_files() -> Iterator[Goal]:
    few, many = (f"{count:,} files in folders of 1,000" for count in (10**5, 10**6))
    for title in many, "1,000,000 files in folders of 1,000,000":
        for stage in "pack", "extract", "push", "push again", "the agent":
            yield at_most(title, stage, "peak_bytes", 300e6, " MB")

    def index_bytes(get: Figures) -> float:
        """Without Python and NumPy: what the last nine tenths of the files add, and a ninth."""
        peaks = [get(title, "load an epoch", "peak_bytes") for title in (few, many)]
        return (peaks[1] - peaks[0]) / 0.9

    yield Goal(f"{many}: the loader's index", index_bytes, most=150e6, unit=" MB")
    for stage in "pack", "extract", "push", "push again", "load an epoch":

        def longer(get: Figures, stage: str = stage) -> float:
            return get(many, stage) / get(few, stage)

        yield Goal(f"Ten times the files: {stage}", longer, most=12)


def submit_adds(get: Figures) -> float:
    title = "Submit, one file changed"
    return get(title, "submit -- job.sh") - get(title, "run -- sbatch")


RSYNC, SYQ, TAR, OWN = "rsync -az", "syq cp", "tar | zstd | ssh", "the command's own writing"
GOALS: dict[str, list[Goal]] = {
    "first-push": [
        *faster("First push, project, to disk", {RSYNC: 1.3, SYQ: 2.2, TAR: None}),
        bytes_against("First push, project, to disk", RSYNC, 1),
        *faster("First push, fashion, to disk", {RSYNC: 2, SYQ: 2.2, TAR: None}),
        *faster("First push, fashion, to memory", {RSYNC: None}),
    ],
    "rclone-push": [*faster("Against rclone, project", {"rclone (SFTP)": None})],
    "slow-push": [*faster("First push, project, to slow storage", {RSYNC: 1.7})],
    "no-change": [
        *faster("Nothing changed, project", {RSYNC: 2, SYQ: 2.2}),
        *faster("Nothing changed, fashion", {RSYNC: 3, SYQ: 2.2}),
        at_most("Nothing changed, fashion", "hpcsync push", "wire_bytes", 20e3, " kB"),
        *faster("Nothing changed, project, on a live master", {RSYNC: 3}),
    ],
    "rename": [bytes_against("A 100 MB folder renamed", f"{RSYNC} --delete", 0.02)],
    "delta": [
        *faster("1% of a 500 MB file rewritten", {RSYNC: 1}),
        bytes_against("1% of a 500 MB file rewritten", RSYNC, 1.1),
    ],
    "bulk": [
        *faster("1 GB of noise", {"rsync -a": 4}),
        *faster("1 GB of noise", {"rsync -a": 1.4}, "hpcsync push, one login"),
    ],
    "copy-pack": [*faster("Packing while sending", {"the longer": 1 / 1.2})],
    "watch": [at_most("From save to remote file", "hpcsync watch", "seconds", 0.2, " ms")],
    "submit": [Goal("Submit: more than run -- sbatch", submit_adds, most=0.5, unit=" ms")],
    "extract": [
        *faster("Extract, geometric mean", {"cp, tar -I pigz": 2.8, "tar -I zstd": 1.7}),
        *faster("Extract, geometric mean", {"unsquashfs": 1, "hpcstage -j 1, pack": 1.7}),
        *faster("Extract, geometric mean", {"cp, tar -I pigz": 1.5}, "hpcstage, .tar.gz"),
    ],
    "pack": [
        *faster("Pack, geometric mean", {"tar | zstd -T0": 1.2, "hpcstage pack -j 1": 1.7}),
        *(
            at_most(f"Pack {corpus}", "size", "ratio", 1.06, "x")
            for corpus in ("fashion", "photos", "fields", "linux")
        ),
    ],
    "slow-storage": [
        *faster("Slow storage", {"rsync -a": 25, "parallel cp": None}, "hpcstage, pack"),
        *faster("Slow storage", {"rsync -a": 15, "parallel cp": None}, "hpcstage, folder"),
    ],
    "reuse": [reuse("fashion"), reuse("linux")],
    "shards": [*faster("1,000 tar shards", {"a loop of tar": 2})],
    "results": results(
        "10,000 results, 100 a folder", {"writing directly": 5, "parallel cp": None}
    ),
    "results-flat": results("10,000 results, 10,000 a folder", {"writing directly": 5}),
    "results-idle": [at_most("Idle results", "hpcstage run", "share", 0.01, "%")],
    "gz-photos": tar_gz("photos", pigz=3.5, dynamic=None),
    "gz-fields": tar_gz("fields", pigz=4.5, dynamic=0.95),
    "xz": decoder("xz", "xz -T0", 1.7),
    "bzip2": decoder("bzip2", "bzip2", 1.7),
    "pzstd": decoder("pzstd", "pzstd", 1.7),
    "load": [
        *faster("Load photos", {"DataLoader": 5}),
        *faster("Load fashion", {"DataLoader": 8}),
        *faster("Load fields", {"DataLoader": 5}),
    ],
    "load-deit": [*faster("Load DeiT", {"DataLoader": 5})],
    "load-resnet": [*faster("Load ResNet-50 v2", {"DataLoader": 5})],
    "load-simclr": [*faster("Load SimCLR", {"DataLoader": 5})],
    "load-segmentation": [*faster("Load a segmentation pair", {"DataLoader": 4})],
    "load-dropin": [
        *faster("Load through DataLoader", {"hpcload.Loader": 0.9}),
        at_most("Load through DataLoader", "first batch", "seconds", 2, " ms"),
    ],
    "load-parquet": [*faster("Load Parquet", {"DataLoader": 4})],
    "load-peers": [
        *faster("Load photos, other loaders", {"DALI": 4.7, "decode_jpeg, v2": None}),
        *faster("Load photos, other loaders", dict.fromkeys(["WebDataset", "SPDL", "TurboLoader"])),
    ],
    "shuffled-patches": [*shuffled("patches, local", 2), *shuffled("patches, slow storage", 2)],
    "shuffled-tokens": [*shuffled("tokens, compressed", 2), *shuffled("tokens, not compressed", 2)],
    "shuffled-photos": shuffled("photos, slow storage", 1.1),
    "growth": [
        *map(growth, ["sources, extract", "sources, copy", "patterns, extract", "patterns, push"])
    ],
    "serial": [
        *(
            serial_share(f"load {corpus}", 0.02, "alone")
            for corpus in ("fashion", "photos", "fields")
        ),
        *(
            serial_share(f"{verb} {corpus}", 0.02, "alone")
            for verb in ("pack", "extract")
            for corpus in ("fashion", "photos", "fields", "linux")
        ),
    ],
    "many-files": [*many_files()],
    "huge-push": [
        *faster("One huge file", {"limit": 1 / 1.3, "cp": None, "ssh into a file": None})
    ],
}


def print_summary(results: Iterable[Result], rows: Iterable[str]) -> None:
    figures = Figures(results)
    lines = [(row, *goal.columns(figures)) for row in rows for goal in GOALS.get(row, [])]
    if not lines:
        return
    table = [("row", "work", "figure", "goal", ""), *lines]
    widths = [max(map(len, column)) for column in zip(*table)]
    print()
    for line in table:
        cells = (f"{cell:{side}{width}}" for cell, side, width in zip(line, "<<><<", widths))
        print("  ".join(cells).rstrip())
    count = Counter(line[-1] for line in lines)
    print(f"{count['met']} met, {count['MISSED']} missed, {count['not run']} not run")


if __name__ == "__main__":
    print_summary(read_results(sys.argv[1:]), GOALS)
