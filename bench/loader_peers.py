"""Measures hpcload against other loaders on photographs, on the host.

    python bench/loader_peers.py FOLDER WORK_FOLDER [--samples N] [--rounds N] [--extra-peers]

FOLDER holds class folders of JPEGs, which are written as tar shards into WORK_FOLDER for the peers
that read those. All shuffle, make random resized crops of 224, flip them and normalise to float32.
Each turn is a new process that times whole epochs after an untimed one. Every timed epoch must
deliver each sample once, in about the colours of its photograph.
"""

from __future__ import annotations

import argparse
import importlib
import importlib.util
import os
import random
import statistics
import tarfile
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from loader import MEAN, STD, in_a_process, spread
from measure import hand_over
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torch.utils.dlpack import from_dlpack
from torchvision import datasets, io, transforms
from torchvision.transforms import v2

import hpcload

BATCH, SIDE, CPUS = 64, 224, len(os.sched_getaffinity(0))
TURN_S = 2  # the least that a turn times
Epoch = Callable[[], Iterable[Any]]  # gives batches of images, each with its samples' numbers


@dataclass(frozen=True)
class Data:
    paths: list[Path]
    whole: Path  # one tar
    shards: list[Path]
    colours: Any  # each photograph's mean, normalised


def write_tar(tar: Path, paths: list[Path], numbers: range) -> Path:
    with tarfile.open(tar, "w", format=tarfile.GNU_FORMAT, dereference=True) as archive:
        for number in numbers:
            archive.add(paths[number], f"{number:08}.jpg")
    return tar


def mean_colour(path: Path) -> Any:
    with Image.open(path) as image:
        image.draft("RGB", (1, 1))
        return (np.asarray(image.convert("RGB")).mean((0, 1)) / 255 - MEAN) / STD


def with_hpcload(data: Data, _: int) -> Epoch:
    options: dict[str, Any] = {
        "fields": {"image": data.paths},
        "transform": hpcload.RandomResizedCrop(SIDE, flip=True),
        "normalize": (MEAN, STD),
    }
    loader = hpcload.Loader(None, BATCH, shuffle=True, return_index=True, device="cpu", **options)
    return lambda: map(dict.values, loader)


class Decoded(Dataset[tuple[Any, int]]):
    """As torchvision advises: tensors of uint8 until the image is small."""

    def __init__(self, paths: list[Path]) -> None:
        self.paths = list(map(str, paths))
        self.transform = v2.Compose(
            [
                v2.RandomResizedCrop(SIDE),
                v2.RandomHorizontalFlip(),
                v2.ToDtype(torch.float32, scale=True),
                v2.Normalize(MEAN, STD, inplace=True),
            ]
        )

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, number: int) -> tuple[Any, int]:
        image = io.decode_jpeg(io.read_file(self.paths[number]), io.ImageReadMode.RGB)
        return self.transform(image), number


def with_torchvision(data: Data, workers: int) -> Epoch:
    loader = DataLoader(
        Decoded(data.paths),
        BATCH,
        shuffle=True,
        num_workers=workers,
        persistent_workers=True,
        multiprocessing_context="fork",
    )
    return lambda: loader


def with_dali(data: Data, workers: int) -> Epoch:
    """Its CPU pipeline, which decodes only the crop. Batches reach PyTorch without a copy."""
    dali = importlib.import_module("nvidia.dali")
    pipeline = dali.Pipeline(BATCH, workers, device_id=None, exec_dynamic=True)
    with pipeline:
        files, numbers = list(map(str, data.paths)), list(range(len(data.paths)))
        jpegs, labels = dali.fn.readers.file(files=files, labels=numbers, shuffle_after_epoch=True)
        crops = dali.fn.decoders.image_random_crop(
            jpegs, random_area=[0.08, 1], random_aspect_ratio=[3 / 4, 4 / 3]
        )
        images = dali.fn.crop_mirror_normalize(
            dali.fn.resize(crops, size=[SIDE, SIDE]),
            mean=[255 * each for each in MEAN],
            std=[255 * each for each in STD],
            mirror=dali.fn.random.coin_flip(),
        )
        pipeline.set_outputs(images, labels)
    pipeline.build()

    def epoch() -> Iterator[Any]:
        for _ in range(len(files) // BATCH):
            yield [from_dlpack(output.as_tensor()) for output in pipeline.run()]

    return epoch


def with_webdataset(data: Data, workers: int) -> Epoch:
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
    samples = shards.shuffle(1000).decode("pil").to_tuple("jpg", "__key__")
    batches = samples.map_tuple(transform, int).batched(BATCH)
    loader = webdataset.WebLoader(
        batches,
        batch_size=None,
        num_workers=workers,
        persistent_workers=True,
        multiprocessing_context="fork",
    )
    return lambda: loader


def with_spdl(data: Data, workers: int) -> Epoch:
    io, pipelines = map(importlib.import_module, ("spdl.io", "spdl.pipeline"))
    mean, std = (255 * torch.tensor(values).view(3, 1, 1) for values in (MEAN, STD))
    torch.set_num_threads(1)

    def decode(number: int) -> Any:
        packets = io.demux_image(str(data.paths[number]))
        shape = torch.empty(0, packets.height, packets.width)
        top, left, height, width = transforms.RandomResizedCrop.get_params(
            shape, [0.08, 1], [3 / 4, 4 / 3]
        )
        steps = [f"crop={width}:{height}:{left}:{top}", f"scale={SIDE}:{SIDE}:flags=bilinear"]
        steps += ["hflip"] * random.getrandbits(1) + ["format=rgb24"]
        return io.decode_packets(packets, filter_desc=",".join(steps)), number

    def collate(samples: list[Any]) -> Any:
        frames, numbers = map(list, zip(*samples))
        images = io.to_torch(io.convert_frames(frames)).permute(0, 3, 1, 2)
        return images.contiguous().float().sub_(mean).div_(std), numbers

    def epoch() -> Iterator[Any]:
        order = random.sample(range(len(data.paths)), len(data.paths))
        source = pipelines.PipelineBuilder().add_source(order)
        stages = source.pipe(decode, concurrency=workers).aggregate(BATCH).pipe(collate).add_sink(3)
        pipeline = stages.build(num_threads=workers + 1)
        with pipeline.auto_stop():
            yield from pipeline

    return epoch


def with_turboloader(data: Data, workers: int) -> Epoch:
    turboloader = importlib.import_module("turboloader")
    loader = turboloader.DataLoader(
        str(data.whole),
        batch_size=BATCH,
        num_workers=workers,
        shuffle=True,
        image_size=SIDE,
        output_format="pytorch",
        transform=turboloader.ImageNetNormalize(),
        train_aug=True,
        antialias=True,
    )
    return lambda: ((images, facts["indices"]) for images, facts in loader)


@dataclass(frozen=True)
class Peer:
    start: Callable[[Data, int], Epoch]
    worker_counts: tuple[int, ...] = (CPUS,)  # of which the best is taken
    extra: str = ""  # the package that --extra-peers installs for it


LOADERS = {
    "hpcload": Peer(with_hpcload),
    "DALI": Peer(with_dali, (CPUS, 2 * CPUS), "nvidia.dali"),
    "decode_jpeg, v2": Peer(with_torchvision, (CPUS, 2 * CPUS)),
    "WebDataset": Peer(with_webdataset),
    "SPDL": Peer(with_spdl, extra="spdl"),
    "TurboLoader": Peer(with_turboloader, extra="turboloader"),
}


def glance_at(epoch: Epoch) -> list[tuple[Any, Any]]:
    """Keeps so little of each batch that it costs no time."""
    seen = []
    for images, numbers in epoch():
        images = np.asarray(images)
        if images.shape[1:] != (3, SIDE, SIDE) or images.dtype != np.float32:
            raise SystemExit(f"a batch is {images.dtype} of {images.shape}")
        seen.append((images[:, :, 16::48, 16::48].mean((2, 3)), np.array(np.asarray(numbers).flat)))
    return seen


def check_epoch(name: str, seen: list[tuple[Any, Any]], data: Data) -> None:
    colours, numbers = map(np.concatenate, zip(*seen))
    if sorted(numbers) != list(range(len(data.paths))):
        raise SystemExit(f"{name} did not deliver each sample once")
    errors = colours - data.colours[numbers]
    by_chance = colours - np.roll(data.colours[numbers], 1, axis=0)
    if not (abs(errors.mean(0)).max() < 0.1 and abs(errors).mean() < 0.8 * abs(by_chance).mean()):
        raise SystemExit(f"{name} gave other colours than the photographs have")


def measure(name: str, data: Data, workers: int) -> float:
    epoch = LOADERS[name].start(data, workers)
    glance_at(epoch)
    epochs, start = [], time.perf_counter()
    while (seconds := time.perf_counter() - start) < TURN_S:
        epochs.append(glance_at(epoch))
    for seen in epochs:
        check_epoch(name, seen, data)
    return len(epochs) * len(data.paths) / seconds


def prepare(folder: Path, most: int | None, work: Path) -> Data:
    found = datasets.ImageFolder(
        folder / "train" if (folder / "train").is_dir() else folder
    ).samples
    count = min(len(found), most or len(found)) // BATCH * BATCH  # DALI has no short batch
    if not count:
        raise SystemExit(f"{folder} has fewer than {BATCH} photographs")
    paths, numbers = [Path(found[i][0]) for i in spread(len(found), count)], range(count)
    shards = [write_tar(work / f"{i}.tar", paths, numbers[i :: 4 * CPUS]) for i in range(4 * CPUS)]
    whole = write_tar(work / "whole.tar", paths, numbers)
    return Data(paths, whole, shards, np.array(list(map(mean_colour, paths))))


def is_installed(package: str) -> bool:
    try:
        return bool(importlib.util.find_spec(package))
    except ModuleNotFoundError:  # the package that would hold it
        return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--samples", type=int, help="use no more than this many")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--extra-peers", action="store_true")
    args = parser.parse_args()
    data = prepare(args.folder, args.samples, args.work)

    workers: dict[str, int] = {}
    rates: dict[str, list[float]] = {}
    for name, peer in LOADERS.items():
        if not peer.extra or (args.extra_peers and is_installed(peer.extra)):
            trials = [(in_a_process(measure, name, data, n), n) for n in peer.worker_counts]
            rate, workers[name] = max(trials)
            rates[name] = [rate]
    for _ in range(args.rounds - 1):
        for name, values in rates.items():
            values.append(in_a_process(measure, name, data, workers[name]))

    for name, values in rates.items():
        median = statistics.median(values)
        ratio = statistics.median(rates["hpcload"]) / median
        print(
            f"  {name:18}{median:8,.0f} samples/s ({min(values):,.0f} to {max(values):,.0f})"
            f" {ratio:6.2f}x  {workers[name]} workers"
        )
        hand_over(name, ratio=ratio, rates=values)


if __name__ == "__main__":
    main()
