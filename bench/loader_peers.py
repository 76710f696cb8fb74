"""Measures hpcload against WebDataset, SPDL and TurboLoader, whichever of them are installed.

    python bench/loader_peers.py FOLDER WORK_FOLDER ROUNDS

FOLDER holds class folders of JPEGs, which are written as tar shards into WORK_FOLDER for the peers
that read those. All shuffle, make random resized crops of 224, flip them and normalise to float32.
Each turn is a new process that times an epoch after an untimed one.
"""

from __future__ import annotations

import importlib
import importlib.util
import multiprocessing
import os
import random
import statistics
import sys
import tarfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from loader import MEAN, STD
from torchvision import transforms

import hpcload

BATCH, SIDE, CPUS = 64, 224, len(os.sched_getaffinity(0))
Epoch = Callable[[], Iterable[Any]]  # gives batches of images


@dataclass(frozen=True)
class Data:
    folder: Path
    paths: list[Path]
    whole: Path  # one tar
    shards: list[Path]


def write_tar(tar: Path, paths: list[Path]) -> Path:
    with tarfile.open(tar, "w", format=tarfile.GNU_FORMAT) as archive:
        for index, path in enumerate(paths):
            archive.add(path, f"{index:08}.jpg")
    return tar


def with_hpcload(data: Data) -> Epoch:
    crop = hpcload.RandomResizedCrop(SIDE, flip=True)
    loader = hpcload.Loader(
        data.folder, BATCH, shuffle=True, transform=crop, normalize=(MEAN, STD), device="cpu"
    )
    return lambda: (images for images, _ in loader)


def with_webdataset(data: Data) -> Epoch:
    webdataset = importlib.import_module("webdataset")
    transform = transforms.Compose(
        [
            transforms.RandomResizedCrop(SIDE),
            transforms.RandomHorizontalFlip(),
            transforms.ToTensor(),
            transforms.Normalize(MEAN, STD),
        ]
    )
    shards = webdataset.WebDataset(list(map(str, data.shards)), shardshuffle=len(data.shards))
    batches = shards.shuffle(1000).decode("pil").to_tuple("jpg").map_tuple(transform).batched(BATCH)
    loader = webdataset.WebLoader(
        batches,
        batch_size=None,
        num_workers=CPUS,
        persistent_workers=True,
        multiprocessing_context="fork",
    )
    return lambda: (images for (images,) in loader)


def with_spdl(data: Data) -> Epoch:
    io, pipelines = map(importlib.import_module, ("spdl.io", "spdl.pipeline"))
    mean, std = (255 * torch.tensor(values).view(3, 1, 1) for values in (MEAN, STD))
    torch.set_num_threads(1)

    def decode(path: Path) -> Any:
        packets = io.demux_image(str(path))
        shape = torch.empty(0, packets.height, packets.width)
        top, left, height, width = transforms.RandomResizedCrop.get_params(
            shape, [0.08, 1], [3 / 4, 4 / 3]
        )
        steps = [f"crop={width}:{height}:{left}:{top}", f"scale={SIDE}:{SIDE}:flags=bilinear"]
        steps += ["hflip"] * random.getrandbits(1) + ["format=rgb24"]
        return io.decode_packets(packets, filter_desc=",".join(steps))

    def collate(frames: list[Any]) -> Any:
        images = io.to_torch(io.convert_frames(frames)).permute(0, 3, 1, 2)
        return images.contiguous().float().sub_(mean).div_(std)

    def epoch() -> Iterator[Any]:
        source = pipelines.PipelineBuilder().add_source(random.sample(data.paths, len(data.paths)))
        stages = source.pipe(decode, concurrency=CPUS).aggregate(BATCH).pipe(collate).add_sink(3)
        pipeline = stages.build(num_threads=CPUS + 1)
        with pipeline.auto_stop():
            yield from pipeline

    return epoch


def with_turboloader(data: Data) -> Epoch:
    turboloader = importlib.import_module("turboloader")
    loader = turboloader.DataLoader(
        str(data.whole),
        batch_size=BATCH,
        num_workers=CPUS,
        shuffle=True,
        image_size=SIDE,
        output_format="pytorch",
        transform=turboloader.ImageNetNormalize(),
        train_aug=True,
        antialias=True,
    )
    return lambda: (images for images, _ in loader)


LOADERS: dict[str, Callable[[Data], Epoch]] = {
    "hpcload": with_hpcload,
    "WebDataset": with_webdataset,
    "SPDL": with_spdl,
    "TurboLoader": with_turboloader,
}


def measure(name: str, data: Data) -> float:
    epoch = LOADERS[name](data)
    for images in map(torch.as_tensor, epoch()):
        if images.shape[1:] != (3, SIDE, SIDE) or images.dtype != torch.float32:
            raise SystemExit(f"{name} gave {images.dtype} of {images.shape}")
        if not (0.1 < images[0::8].std() < 3 and -3 < images.min() < 0 and images.max() <= 3):
            raise SystemExit(f"{name} did not normalise")
    start = time.perf_counter()
    count = sum(map(len, epoch()))
    seconds = time.perf_counter() - start
    if count != len(data.paths):
        raise SystemExit(f"{name} gave {count} of {len(data.paths)} samples")
    return count / seconds


def main() -> None:
    folder, work, rounds = Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3])
    paths = sorted(folder.glob("*/*"))
    shards = [write_tar(work / f"{i}.tar", paths[i :: 4 * CPUS]) for i in range(4 * CPUS)]
    data = Data(folder, paths, write_tar(work / "whole.tar", paths), shards)

    rates: dict[str, list[float]] = {
        name: [] for name in LOADERS if importlib.util.find_spec(name.lower())
    }
    for _ in range(rounds):
        for name, values in rates.items():
            with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
                values.append(pool.submit(measure, name, data).result())
    for name, values in rates.items():
        median = statistics.median(values)
        print(
            f"  {name:14}{median:8,.0f} samples/s ({min(values):,.0f} to {max(values):,.0f})"
            f" {statistics.median(rates['hpcload']) / median:6.2f}x"
        )


if __name__ == "__main__":
    main()
