"""Trains a small network with a strong recipe, through hpcload and through DataLoader.

    python bench/accuracy.py FASHION [--seeds N]

FASHION has Fashion-MNIST as train/ and test/ class folders. Each loader gets the same seeds. It
fails if their mean accuracies are further apart than the runs of either are from each other.
"""

from __future__ import annotations

import argparse
import multiprocessing
import random
import statistics
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
from loader import spread
from timm.data.transforms_factory import create_transform
from torch import nn
from torch.utils.data import DataLoader, Subset
from torchvision import datasets

import hpcload

EPOCHS, BATCH_SIZE = 3, 64
SAMPLES = {"train": 4_000, "test": 4_000}


def batches(folder: Path, split: str, ours: bool) -> Any:
    training = split == "train"
    transform = create_transform(
        28,
        is_training=training,
        scale=(0.5, 1.0),
        crop_pct=1.0,
        interpolation="bicubic",
        auto_augment="rand-m9-mstd0.5-inc1",
        re_prob=0.25,
        re_mode="pixel",
    )
    dataset = datasets.ImageFolder(folder / split, transform)
    indices = spread(len(dataset), SAMPLES[split])
    if not ours:
        return DataLoader(Subset(dataset, indices), BATCH_SIZE, training)
    return hpcload.Loader(
        folder / split, BATCH_SIZE, training, transform=transform, indices=indices, device="cpu"
    )


def train(folder: Path, ours: bool, seed: int) -> tuple[float, float]:
    """The accuracy on the test split, and the last epoch's loss, which tells how hard it was."""
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed)
    model = nn.Sequential(
        *(nn.Conv2d(3, 16, 3, 2, 1), nn.BatchNorm2d(16), nn.ReLU()),
        *(nn.Conv2d(16, 32, 3, 2, 1), nn.BatchNorm2d(32), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(32 * 7 * 7, 10)),
    )
    loader = batches(folder, "train", ours)
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.005, EPOCHS * len(loader))
    losses = []
    for _ in range(EPOCHS):
        for images, labels in loader:
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(images), labels)
            loss.backward()  # type: ignore[no-untyped-call]
            losses.append(loss.item())
            optimizer.step()
            schedule.step()

    model.eval()
    tests = batches(folder, "test", ours)
    correct = sum((model(images).argmax(1) == labels).sum().item() for images, labels in tests)
    return correct / SAMPLES["test"], statistics.mean(losses[-len(loader) :])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    folder, seeds = args.folder, range(args.seeds)
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("fork")) as pool:
        runs = {
            name: [pool.submit(train, folder, name == "hpcload", seed) for seed in seeds]
            for name in ("DataLoader", "hpcload")
        }

    means, spreads = [], []
    for name, each in runs.items():
        accuracies, losses = zip(*(run.result() for run in each))
        means.append(statistics.mean(accuracies))
        spreads.append(max(accuracies) - min(accuracies))
        print(
            f"{name:12}{means[-1]:.1%}  ({min(accuracies):.1%} to {max(accuracies):.1%})"
            f"  training loss {statistics.mean(losses):.2f}"
        )
    if abs(means[0] - means[1]) > max(spreads):
        raise SystemExit("the accuracies differ by more than the seeds do")


if __name__ == "__main__":
    main()
