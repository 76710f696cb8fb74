"""hpcload against other loaders. The scripts beside this one measure it, in their own processes."""

from __future__ import annotations

import importlib.util
import os
import sys
from collections.abc import Callable
from pathlib import Path

from measure import Setting, Unavailable, Words, run

GOALS = {"photos": "4x", "fashion": "8x", "fields": "5x"}


def with_hpcload(setting: Setting, script: str, *arguments: object) -> Words:
    """Runs a script of this folder with the package and the library that were just built."""
    here = Path(__file__).resolve().parent
    return [
        *("env", f"HPCLOAD_LIBRARY={setting.build / '.libs' / 'libhpcload.so'}"),
        *(f"PYTHONPATH={here.parent / 'python' / 'src'}", sys.executable, "-B", here / script),
        *arguments,
    ]


def report_on(setting: Setting, title: str, script: str, *arguments: object) -> str:
    if not importlib.util.find_spec("torchvision"):
        raise Unavailable("needs PyTorch and torchvision")
    report = run(*with_hpcload(setting, script, *arguments))
    print(f"\n{title}\n{report}", end="", flush=True)
    setting.results.append({"row": title, "report": report})
    return report


def load(setting: Setting) -> None:
    """Loading batches on the host, against DataLoader."""
    goals = {"yours": "4x"} if setting.staged_corpora == ["yours"] else GOALS
    for name, goal in goals.items():
        title = f"Load {name}   (goal: {goal})"
        arguments = setting.corpus(name), "--rounds", setting.rounds
        report = report_on(setting, title, "loader.py", *arguments)
        ratio = float(report.split("hpcload is ")[-1].split()[0])
        setting.results.append({"row": f"Load {name}", "contender": "DataLoader", "ratio": ratio})


def load_dropin(setting: Setting) -> None:
    """hpcload.DataLoader against hpcload.Loader, and its start on a million files."""
    arguments = setting.corpus("photos"), setting.scratch, "--rounds", setting.rounds
    report_on(setting, "Load through DataLoader   (goals: 0.9x, 2 s)", "dropin.py", *arguments)


def load_parquet(setting: Setting) -> None:
    """Loading photographs from Parquet files, against `datasets` under DataLoader."""
    if not importlib.util.find_spec("datasets"):
        raise Unavailable("needs the Python package datasets")
    arguments = setting.corpus("photos"), "--samples", 2000, "--rounds", setting.rounds
    report = report_on(setting, "Load Parquet   (goal: 4x)", "loader_parquet.py", *arguments)
    ratio = float(report.split("hpcload is ")[-1].split()[0])
    setting.results.append({"row": "Load Parquet", "contender": "DataLoader", "ratio": ratio})


def recipe_row(work: str, name: str, goal: str, samples_a_cpu: int) -> Callable[[Setting], None]:
    """DataLoader is so slow here that few samples will do. Its workers get equally many batches."""

    def row(setting: Setting) -> None:
        if not importlib.util.find_spec("timm"):
            raise Unavailable("needs timm")
        cpus = len(os.sched_getaffinity(0))
        arguments = (
            *(setting.corpus("photos"), "--work", work, "--rounds", setting.rounds),
            *("--samples", samples_a_cpu * cpus, "--batch-size", samples_a_cpu // 6),
            *("--workers", *sorted({cpus, cpus + cpus // 2, 2 * cpus}), "--seconds", 1.5),
        )
        report = report_on(setting, f"Load {name}   (goal: {goal})", "recipes.py", *arguments)
        ratio = float(report.split("hpcload is ")[-1].split()[0])
        setting.results.append({"row": f"Load {name}", "contender": "DataLoader", "ratio": ratio})

    row.__name__, row.__doc__ = f"load_{work}", f"The recipe of {name}, against DataLoader."
    return row


RECIPE_ROWS = [
    recipe_row("deit", "DeiT", "5x", 192),
    recipe_row("resnet", "ResNet-50 v2", "5x", 384),
    recipe_row("simclr", "SimCLR", "5x", 144),
    recipe_row("segmentation", "a segmentation pair", "4x", 72),
]


def load_accuracy(setting: Setting) -> None:
    """A small network's accuracy after a strong recipe, through hpcload and through DataLoader."""
    if not importlib.util.find_spec("timm"):
        raise Unavailable("needs timm")
    report_on(setting, "Accuracy on fashion", "accuracy.py", setting.corpus("fashion"))


def load_peers(setting: Setting) -> None:
    """Loading photographs, against WebDataset, SPDL and TurboLoader where they are installed."""
    arguments = setting.corpus("photos"), setting.work, setting.rounds
    report_on(setting, "Load photos, other loaders", "loader_peers.py", *arguments)


ROWS = [load, *RECIPE_ROWS, load_accuracy, load_dropin, load_parquet, load_peers]
