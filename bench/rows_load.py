"""hpcload against other loaders. The scripts beside this one measure it, in their own processes."""

from __future__ import annotations

import importlib.util
import json
import os
import sys
from collections.abc import Callable
from pathlib import Path

from measure import Setting, Unavailable, Words, run

GOALS = ("photos", "fashion", "fields")
CPUS = len(os.sched_getaffinity(0))
# An epoch of 3 s for DataLoader, whose workers get equally many batches. Fewer of them than there
# are CPUs cannot be best where decoding is all of the work.
WORKERS = ("--workers", *sorted({CPUS, CPUS + CPUS // 2, 2 * CPUS}))
PHOTOS = 768 * CPUS


def with_hpcload(setting: Setting, script: str, *arguments: object) -> Words:
    """Runs a script of this folder with the package and the library that were just built."""
    here = Path(__file__).resolve().parent
    return [
        *("env", f"HPCLOAD_LIBRARY={setting.build / '.libs' / 'libhpcload.so'}"),
        *(f"PYTHONPATH={here.parent / 'python' / 'src'}", sys.executable, "-B", here / script),
        *arguments,
    ]


def report_on(setting: Setting, title: str, script: str, *arguments: object) -> None:
    if not importlib.util.find_spec("torchvision"):
        raise Unavailable("needs PyTorch and torchvision")
    figures = setting.work / "figures"
    figures.write_text("")
    report = run("env", f"BENCH_FIGURES={figures}", *with_hpcload(setting, script, *arguments))
    print(f"\n{title}\n{report}", end="", flush=True)
    setting.results.append({"row": title, "report": report})
    for line in figures.read_text().splitlines():
        setting.record(title, **json.loads(line))


def load(setting: Setting) -> None:
    """Loading batches on the host, against DataLoader."""
    options = {"photos": ("--samples", PHOTOS, *WORKERS), "fashion": ("--samples", 16 * PHOTOS)}
    for name in ["yours"] if setting.staged_corpora == ["yours"] else GOALS:
        arguments = setting.corpus(name), "--rounds", setting.rounds, *options.get(name, ())
        report_on(setting, f"Load {name}", "loader.py", *arguments)


def load_dropin(setting: Setting) -> None:
    """hpcload.DataLoader against hpcload.Loader, and its start on a million files."""
    arguments = setting.corpus("photos"), setting.scratch, "--rounds", setting.rounds
    report_on(setting, "Load through DataLoader", "dropin.py", *arguments)


def load_parquet(setting: Setting) -> None:
    """Loading photographs from Parquet files, against `datasets` under DataLoader."""
    if not importlib.util.find_spec("datasets"):
        raise Unavailable("needs the Python package datasets")
    arguments = setting.corpus("photos"), "--samples", PHOTOS, "--rounds", setting.rounds, *WORKERS
    report_on(setting, "Load Parquet", "loader_parquet.py", *arguments)


def recipe_row(work: str, name: str, samples_a_cpu: int) -> Callable[[Setting], None]:
    """DataLoader is so slow here that few samples will do. Its workers get equally many batches."""

    def row(setting: Setting) -> None:
        if not importlib.util.find_spec("timm"):
            raise Unavailable("needs timm")
        arguments = (
            *(setting.corpus("photos"), "--work", work, "--rounds", setting.rounds),
            *("--samples", samples_a_cpu * CPUS, "--batch-size", samples_a_cpu // 6),
            *(*WORKERS, "--seconds", 1.5),
        )
        report_on(setting, f"Load {name}", "recipes.py", *arguments)

    row.__name__, row.__doc__ = f"load_{work}", f"The recipe of {name}, against DataLoader."
    return row


RECIPE_ROWS = [
    recipe_row("deit", "DeiT", 192),
    recipe_row("resnet", "ResNet-50 v2", 384),
    recipe_row("simclr", "SimCLR", 144),
    recipe_row("segmentation", "a segmentation pair", 72),
]


def load_accuracy(setting: Setting) -> None:
    """A small network's accuracy after a strong recipe, through hpcload and through DataLoader."""
    if not importlib.util.find_spec("timm"):
        raise Unavailable("needs timm")
    report_on(setting, "Accuracy on fashion", "accuracy.py", setting.corpus("fashion"))


def load_peers(setting: Setting) -> None:
    """Loading photographs, against torchvision's decode_jpeg, WebDataset and the extra peers."""
    arguments = (
        setting.corpus("photos"),
        setting.work,
        "--samples",
        PHOTOS,
        "--rounds",
        setting.rounds,
    )
    extra = ["--extra-peers"] * setting.extra_peers
    report_on(setting, "Load photos, other loaders", "loader_peers.py", *arguments, *extra)


ROWS = [load, *RECIPE_ROWS, load_accuracy, load_dropin, load_parquet, load_peers]
