"""Measures a training recipe through hpcload and through DataLoader, as loader.py does.

    python bench/recipes.py FOLDER --work deit|resnet|simclr|segmentation [--json]

FOLDER holds class folders of photographs. Both loaders are given the very same transform object.
"""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import loader
import torch
from loader import MEAN, STD, Job, spread
from PIL import Image
from timm.data.transforms_factory import create_transform
from torch.utils.data import Dataset
from torchvision import datasets, transforms, tv_tensors
from torchvision.transforms import v2

import hpcload


def deit() -> Any:
    """timm's bicubic crop 224, rand-m9-mstd0.5-inc1, erasing 0.25"""
    return create_transform(
        224,
        is_training=True,
        interpolation="bicubic",
        auto_augment="rand-m9-mstd0.5-inc1",
        re_prob=0.25,
        re_mode="pixel",
    )


def resnet() -> Any:
    """torchvision's ResNet-50 v2: crop 176, TrivialAugmentWide, erasing 0.1"""
    return transforms.Compose(
        [
            transforms.RandomResizedCrop(176),
            transforms.RandomHorizontalFlip(),
            transforms.TrivialAugmentWide(interpolation=transforms.InterpolationMode.BILINEAR),
            transforms.PILToTensor(),
            transforms.ConvertImageDtype(torch.float),
            transforms.Normalize(MEAN, STD),
            transforms.RandomErasing(0.1),
        ]
    )


def simclr() -> Any:
    """one view of SimCLR: crop 224, jitter, grey, blur of 23"""
    return transforms.Compose(
        [
            transforms.RandomResizedCrop(224),
            transforms.RandomHorizontalFlip(),
            transforms.RandomApply([transforms.ColorJitter(0.8, 0.8, 0.8, 0.2)], 0.8),
            transforms.RandomGrayscale(0.2),
            transforms.RandomApply([transforms.GaussianBlur(23)], 0.5),
            transforms.ToTensor(),
            transforms.Normalize(MEAN, STD),
        ]
    )


def finish_pair(*steps: Any) -> Any:
    types = {tv_tensors.Image: torch.float32, tv_tensors.Mask: torch.int64, "others": None}
    floats = v2.ToImage(), v2.ToDtype(types, scale=True), v2.Normalize(MEAN, STD)
    return v2.Compose([*steps, *floats, v2.ToPureTensor()])


def segmentation() -> Any:
    """an image and its int64 mask: scale, crop 480, flip, jitter"""
    return finish_pair(
        v2.RandomResize(260, 1040),
        v2.RandomCrop(480, pad_if_needed=True, fill={tv_tensors.Mask: 255, "others": 0}),
        v2.RandomHorizontalFlip(),
        v2.ColorJitter(0.4, 0.4, 0.4, 0.1),
    )


RECIPES: dict[str, Callable[[], Any]] = {
    recipe.__name__: recipe for recipe in (deit, resnet, simclr, segmentation)
}


@dataclass(frozen=True)
class Classes(Job):
    def transform(self, random: bool) -> Any:
        if random:
            return RECIPES[self.work]()
        return create_transform(224, interpolation="bicubic")

    def dataset(self, random: bool = True) -> Any:
        return datasets.ImageFolder(self.folder, self.transform(random))

    def ours(self, indices: list[int], random: bool = True) -> Any:
        options = {"transform": self.transform(random), "indices": indices, "seed": 0}
        return hpcload.Loader(
            self.folder, self.batch_size, random, return_index=True, device="cpu", **options
        )


@dataclass(frozen=True)
class PairFiles(Dataset[Any]):
    """A timed pair is one part of its sample, since the parts after the first count as labels."""

    images: list[Path]
    masks: list[Path]
    transform: Any
    timed: bool

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> Any:
        image = Image.open(self.images[index]).convert("RGB")
        pixels, mask = self.transform(image, tv_tensors.Mask(Image.open(self.masks[index])))
        return [pixels, mask[0]] if self.timed else (pixels, mask[0])


@dataclass(frozen=True)
class PairBatches:
    loader: hpcload.Loader
    timed: bool

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        for image, mask, index in map(dict.values, self.loader):
            yield ([image, mask], index) if self.timed else (image, mask, index)


@dataclass(frozen=True)
class Pairs(Job):
    images: list[Path]
    masks: list[Path]

    def dataset(self, random: bool = True) -> Any:
        fixed = finish_pair(v2.Resize(520), v2.CenterCrop(480))
        return PairFiles(self.images, self.masks, segmentation() if random else fixed, random)

    def ours(self, indices: list[int], random: bool = True) -> Any:
        fields: Any = {"image": self.images, "mask": hpcload.Field(self.masks, kind="mask")}
        options = {"transform": self.dataset(random).transform, "indices": indices, "seed": 0}
        pairs = hpcload.Loader(
            None, self.batch_size, random, fields=fields, return_index=True, device="cpu", **options
        )
        return PairBatches(pairs, random)


def with_masks(job: Job, folder: Path) -> Pairs:
    """Gives each image a palette PNG of a few smooth regions, like Pascal VOC's."""
    found = datasets.ImageFolder(job.folder).samples
    images = [Path(found[i][0]) for i in spread(len(found), job.most_samples)]
    masks = [folder / f"{i}.png" for i in range(len(images))]
    for path, mask in zip(images, masks):
        with Image.open(path) as image:
            size = image.size
            image.draft("L", (size[0] // 8, size[1] // 8))
            smooth = image.convert("L").resize((8, 8)).resize(size)
        smooth.point(lambda level: level // 32).convert("P").save(mask, compress_level=3)
    return Pairs(**vars(job), images=images, masks=masks)


if __name__ == "__main__":
    loader.WORKS.clear()
    loader.WORKS.update({name: str(recipe.__doc__) for name, recipe in RECIPES.items()})
    arguments = loader.parse_arguments()
    arguments.work = arguments.work or "deit"
    plain = loader.job_for(arguments)
    with tempfile.TemporaryDirectory() as scratch:
        paired = plain.work == "segmentation"
        loader.compare(
            with_masks(plain, Path(scratch)) if paired else Classes(**vars(plain)), arguments
        )
