"""python -m hpcload FOLDER: torch's DataLoader and ours on your own images, side by side."""

from __future__ import annotations

import argparse
import itertools
import os
import sys
import time
import warnings
from collections.abc import Iterable
from typing import Any

import hpcload

_BATCH_SIZE = 64
_SETTLING_BATCHES = 2


def _recipes() -> dict[str, Any]:
    from torchvision import transforms as t

    crop = [t.RandomResizedCrop(224), t.RandomHorizontalFlip()]
    finish = [t.ToTensor(), t.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))]
    return {
        "crop to 224, flip": t.Compose([*crop, *finish]),
        "with TrivialAugmentWide": t.Compose([*crop, t.TrivialAugmentWide(), *finish]),
    }


def _rate(loader: Iterable[Any], seconds: float) -> float:
    """Images a second, once the workers have started."""
    batches = iter(loader)
    # Torch's workers deliver together, so a whole round of theirs is passed over.
    for _ in itertools.islice(batches, _SETTLING_BATCHES + getattr(loader, "num_workers", 0)):
        pass
    start, count = time.perf_counter(), 0
    for images, _ in batches:
        count += len(images)
        if time.perf_counter() - start > seconds:
            break
    return count / (time.perf_counter() - start)


def _compare(dataset: Any, seconds: float) -> tuple[float, int, float]:
    """Torch's best rate and its workers, then ours. Each run draws other samples."""
    from torch.utils import data

    def loader(kind: Any, workers: int) -> Any:
        sampler = data.RandomSampler(dataset, replacement=True, num_samples=2**40)
        return kind(dataset, _BATCH_SIZE, sampler=sampler, num_workers=workers)

    ours = loader(hpcload.DataLoader, 0)
    if not ours.native:
        sys.exit("hpcload: these images would not load natively")
    our_rate = _rate(ours, seconds)  # first, so that the page cache helps torch if anyone
    del ours
    cpus = len(os.sched_getaffinity(0))
    theirs = [(_rate(loader(data.DataLoader, n), seconds), n) for n in (cpus, cpus + -(-cpus // 2))]
    return *max(theirs), our_rate


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m hpcload", description=__doc__)
    parser.add_argument("folder", help="class folders of images, or a folder whose train/ is that")
    parser.add_argument("--seconds", type=float, default=4, help="for each of six runs")
    arguments = parser.parse_args()
    train = os.path.join(arguments.folder, "train")
    folder = train if os.path.isdir(train) else arguments.folder
    try:
        from torchvision.datasets import ImageFolder
    except ImportError:
        sys.exit("hpcload: the comparison needs torch and torchvision")
    try:
        dataset = ImageFolder(folder)
    except OSError as error:
        sys.exit(f"hpcload: {error}")

    warnings.filterwarnings("ignore", "This DataLoader will create")
    print(f"{len(dataset):,} images in {folder}; images a second, without a model")
    print(f"{'':<24}{'torch (workers)':>18}{'hpcload':>10}{'gain':>8}", flush=True)
    for name, dataset.transform in _recipes().items():
        theirs, workers, ours = _compare(dataset, arguments.seconds)
        best = f"{theirs:,.0f} ({workers})"
        print(f"{name:<24}{best:>18}{ours:>10,.0f}{ours / theirs:>7.1f}x", flush=True)
    print("To gain it, change one line: from hpcload import DataLoader")


if __name__ == "__main__":
    main()
