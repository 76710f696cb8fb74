"""Measures what hpcload.DataLoader adds to hpcload.Loader, and to the start of a script.

python bench/dropin.py CLASS_FOLDERS SCRATCH [--rounds N]
"""

from __future__ import annotations

import argparse
import os
import shutil
import statistics
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from loader import MEAN, STD, spread
from measure import hand_over
from torchvision import datasets, transforms

import hpcload

SAMPLES, BATCH_SIZE, MANY_FILES = 4096, 64, 1_000_000


def epoch_rate(loader: Iterable[Any], labels: list[int]) -> float:
    start = time.perf_counter()
    seen = [label for _, batch in loader for label in batch.tolist()]
    elapsed = time.perf_counter() - start
    if sorted(seen) != sorted(labels):
        raise SystemExit("an epoch delivered wrong labels")
    return len(seen) / elapsed


def compare_rates(folder: Path, dataset: Any, rounds: int) -> None:
    indices = spread(len(dataset), SAMPLES)
    labels = [dataset.targets[i] for i in indices]
    subset = torch.utils.data.Subset(dataset, indices)
    dropin = hpcload.DataLoader(subset, BATCH_SIZE, shuffle=True, num_workers=2)
    if not dropin.native:
        raise SystemExit("the DataLoader is not native")
    rates: dict[str, list[float]] = {"DataLoader": [], "Loader": []}
    for _ in range(rounds + 1):
        rates["DataLoader"].append(epoch_rate(dropin, labels))
        options = {"indices": indices, "transform": dataset.transform, "device": "cpu"}
        with hpcload.Loader(folder, BATCH_SIZE, shuffle=True, **options) as loader:
            epoch_rate(loader, labels)  # so that its memory is in use, as the other's is
            rates["Loader"].append(epoch_rate(loader, labels))
    medians = {name: statistics.median(values[1:]) for name, values in rates.items()}
    for name, rate in medians.items():
        print(f"hpcload.{name:12}{rate:10,.0f} samples/s")
    ratio = medians["DataLoader"] / medians["Loader"]
    print(f"DataLoader has {ratio:.2f} times Loader's speed")
    hand_over("hpcload.Loader", ratio=ratio)


def time_start(dataset: Any, scratch: Path) -> None:
    with tempfile.TemporaryDirectory(dir=scratch) as work:
        samples = []
        for label in range(1000):
            os.mkdir(f"{work}/{label}")
            first = shutil.copy(dataset.samples[0][0], f"{work}/{label}/first")
            for number in range(MANY_FILES // 1000):
                samples.append((f"{work}/{label}/{number}.jpg", label))
                os.link(first, samples[-1][0])
        dataset.samples = samples
        start = time.perf_counter()
        loader = hpcload.DataLoader(dataset, BATCH_SIZE, shuffle=True)
        next(iter(loader))
        elapsed = time.perf_counter() - start
        if not loader.native:
            raise SystemExit("the DataLoader is not native")
    print(f"{MANY_FILES:,} files, from the constructor to the first batch: {elapsed:.2f} s")
    hand_over("first batch", seconds=elapsed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    classes = args.folder / "train" if (args.folder / "train").is_dir() else args.folder
    crop = [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip()]
    recipe = transforms.Compose([*crop, transforms.ToTensor(), transforms.Normalize(MEAN, STD)])
    images = datasets.ImageFolder(classes, recipe)
    compare_rates(classes, images, args.rounds)
    time_start(images, args.scratch)
