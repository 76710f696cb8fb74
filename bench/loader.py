"""Measures hpcload against PyTorch's DataLoader, on the host.

    python bench/loader.py FOLDER [--work photos|small|tensors] [--json]

FOLDER holds class folders of images (or a train/ that does), or .npy files. DataLoader gets
persistent workers, and whichever number of them is fastest here. The two then take turns, each
turn in a new process that times whole epochs after an untimed one. Every timed epoch must deliver
every sample once with the right label, and 64 samples are compared value for value.
"""

from __future__ import annotations

import argparse
import json
import multiprocessing
import os
import resource
import statistics
import time
import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from measure import hand_over
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision import datasets, transforms

import hpcload

Result = TypeVar("Result")

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
WORKS = {
    "photos": "random resized crop 224, flip, normalised float32",
    "small": "images to uint8",
    "tensors": ".npy files",
}


class NpyFiles(Dataset[torch.Tensor]):
    def __init__(self, folder: Path) -> None:
        self.paths = sorted(map(str, folder.rglob("*.npy")))

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> torch.Tensor:
        return torch.from_numpy(np.load(self.paths[index]))


class Numbered(Dataset[tuple[Any, ...]]):
    """A subset whose samples end with their number, as with hpcload's return_index."""

    def __init__(self, dataset: Any, indices: list[int]) -> None:
        self.dataset, self.indices = dataset, indices

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, position: int) -> tuple[Any, ...]:
        index = self.indices[position]
        sample = self.dataset[index]
        return (*sample, index) if isinstance(sample, tuple) else (sample, index)


@dataclass(frozen=True)
class Job:
    folder: Path
    work: str
    batch_size: int
    most_samples: int | None
    seconds: float

    def dataset(self, random: bool = True) -> Any:
        if self.work == "tensors":
            return NpyFiles(self.folder)
        if self.work == "small":
            return datasets.ImageFolder(self.folder, transforms.PILToTensor())
        if random:
            steps = [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip()]
        else:
            steps = [transforms.Resize(256), transforms.CenterCrop(224)]
        steps += [transforms.ToTensor(), transforms.Normalize(MEAN, STD)]
        return datasets.ImageFolder(self.folder, transforms.Compose(steps))

    def ours(self, indices: list[int], random: bool = True) -> hpcload.Loader:
        options: dict[str, Any] = {"format": "files"} if self.work == "tensors" else {}
        if self.work == "photos":
            crops = hpcload.CenterCrop(224, resize=256), hpcload.RandomResizedCrop(224, flip=True)
            options = {"transform": crops[random], "normalize": (MEAN, STD)}
        options |= {"indices": indices, "return_index": True, "device": "cpu", "seed": 0}
        return hpcload.Loader(self.folder, self.batch_size, shuffle=random, **options)

    def theirs(self, dataset: Any, indices: list[int], workers: int) -> DataLoader[Any]:
        warnings.filterwarnings("ignore", "This DataLoader will create")
        return DataLoader(
            Numbered(dataset, indices),
            self.batch_size,
            shuffle=True,
            num_workers=workers,
            persistent_workers=workers > 0,
            multiprocessing_context="fork" if workers else None,
        )


def spread(samples: int, most: int | None) -> list[int]:
    count = min(samples, most or samples)
    return [i * samples // count for i in range(count)]


def check_values(job: Job) -> None:
    dataset = job.dataset(random=False)
    for *fields, numbers in job.ours(spread(len(dataset), 64), random=False):
        expected = Numbered(dataset, numbers.tolist())
        for i in range(len(expected)):
            for field, wanted in zip(fields, expected[i]):
                torch.testing.assert_close(field[i], torch.as_tensor(wanted), equal_nan=True)


def run_epoch(loader: Iterable[Any]) -> list[torch.Tensor]:
    """Returns the columns after the data: labels, if there are any, and sample numbers."""
    batches = [[column.clone() for column in batch[1:]] for batch in loader]
    return [torch.cat(column) for column in zip(*batches)]


@dataclass(frozen=True)
class Turn:
    rate: float  # samples a second
    cpu_seconds: float  # for a sample, workers included
    peak_bytes: int  # of the largest process, PyTorch included


def measure(job: Job, workers: int | None) -> Turn:
    """One turn of DataLoader with so many workers, or of hpcload for None."""
    dataset = job.dataset()
    indices = spread(len(dataset), job.most_samples)
    loader = job.ours(indices) if workers is None else job.theirs(dataset, indices, workers)
    run_epoch(loader)

    epochs: list[list[torch.Tensor]] = []
    start = time.perf_counter()
    while not epochs or time.perf_counter() - start < job.seconds:
        epochs.append(run_epoch(loader))
    elapsed = time.perf_counter() - start

    for *labels, numbers in epochs:
        if sorted(numbers.tolist()) != indices:
            raise SystemExit("an epoch did not deliver each sample once")
        if labels and labels[0].tolist() != [dataset.targets[i] for i in numbers.tolist()]:
            raise SystemExit("an epoch delivered a wrong label")
    del loader  # workers are accounted for once they have ended
    usage = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    return Turn(
        len(epochs) * len(indices) / elapsed,
        sum(each.ru_utime + each.ru_stime for each in usage) / (len(epochs) + 1) / len(indices),
        1024 * max(each.ru_maxrss for each in usage),
    )


def in_a_process(work: Callable[..., Result], *arguments: object) -> Result:
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(work, *arguments).result()


def take_turn(job: Job, workers: int | None) -> Turn:
    """In a process of its own, so that no loader prefetches during the other's turn."""
    return in_a_process(measure, job, workers)


def guess_work(folder: Path) -> str:
    if next(folder.rglob("*.npy"), None):
        return "tensors"
    with Image.open(datasets.ImageFolder(folder).samples[0][0]) as image:
        return "small" if max(image.size) <= 64 else "photos"


def parse_arguments() -> argparse.Namespace:
    cpus = len(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--work", choices=WORKS, help="the default suits the folder")
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--samples", type=int, help="use no more than this many")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=2, help="the least that a turn times")
    parser.add_argument(
        "--workers",
        type=int,
        nargs="+",
        default=sorted({0, cpus // 2, cpus, cpus + cpus // 2, 2 * cpus}),
        help="the counts to try for DataLoader",
    )
    parser.add_argument("--json", action="store_true")
    return parser.parse_args()


def job_for(args: argparse.Namespace) -> Job:
    folder = args.folder / "train" if (args.folder / "train").is_dir() else args.folder
    return Job(folder, args.work or guess_work(folder), args.batch_size, args.samples, args.seconds)


def compare(job: Job, args: argparse.Namespace) -> None:
    trials = {count: take_turn(job, count) for count in args.workers}
    tried = {count: turn.rate for count, turn in trials.items()}
    workers = max(tried, key=tried.__getitem__)
    turns = {"dataloader": [trials[workers]], "hpcload": [take_turn(job, None)]}
    for _ in range(args.rounds - 1):
        turns["dataloader"].append(take_turn(job, workers))
        turns["hpcload"].append(take_turn(job, None))
    check_values(job)  # last, because torch's thread pool does not survive a fork

    rates = {name: [turn.rate for turn in values] for name, values in turns.items()}
    medians = {name: statistics.median(values) for name, values in rates.items()}
    ratio = medians["hpcload"] / medians["dataloader"]
    hand_over("DataLoader", ratio=ratio)
    if args.json:
        facts = {"work": job.work, "batch_size": job.batch_size, "workers": workers, "tried": tried}
        print(json.dumps(facts | {"rates": rates, "medians": medians, "ratio": ratio}))
        return
    print(f"{job.folder}: {WORKS[job.work]}, batches of {job.batch_size}")
    for count, rate in tried.items():
        print(f"  DataLoader with {count} workers: {rate:,.0f}/s")
    for name, label in ("dataloader", f"DataLoader, {workers} workers"), ("hpcload", "hpcload"):
        low, high = min(rates[name]), max(rates[name])
        cpu_seconds = statistics.median(turn.cpu_seconds for turn in turns[name])
        print(
            f"{label:24}{medians[name]:10,.0f} samples/s  ({low:,.0f} to {high:,.0f})"
            f"  CPU {1e6 * cpu_seconds:,.0f} us a sample"
            f"  peak {max(turn.peak_bytes for turn in turns[name]) / 1e6:,.0f} MB"
        )
    print(f"hpcload is {ratio:.1f} times as fast")


if __name__ == "__main__":
    try:
        arguments = parse_arguments()
        compare(job_for(arguments), arguments)
    except (OSError, RuntimeError) as failure:
        raise SystemExit(f"cannot load this folder: {failure}") from None
