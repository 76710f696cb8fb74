"""Transforms for programs without torch. They take torchvision's arguments and give its pixels.

Pass one or a list of them as a loader's `transform`. They only describe: the library does the work.
A `fill` is one level or one for each channel, and `mask_fill` is the same for masks and arrays.
"""

from __future__ import annotations

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Union

from hpcload._rules import pair

Size = Union[int, Sequence[int]]
PerChannel = Union[float, Sequence[float]]
Range = Union[float, Sequence[float]]
Interpolation = Literal["nearest", "bilinear", "bicubic", "random", "lanczos", "box", "hamming"]
PaddingMode = Literal["constant", "edge", "reflect", "symmetric"]


@dataclass(frozen=True)
class RandomResizedCrop:
    """With `flip`, then RandomHorizontalFlip.

    In every transform `flip` is a chance from 0.0 to 1.0, and True is 0.5.
    """

    size: Size
    scale: tuple[float, float] = (0.08, 1.0)
    ratio: tuple[float, float] = (3 / 4, 4 / 3)
    flip: bool | float = False
    interpolation: Interpolation = "bilinear"


@dataclass(frozen=True)
class CenterCrop:
    """With `resize`, the shorter side is first scaled to that."""

    size: Size
    resize: int | None = None
    flip: bool | float = False
    interpolation: Interpolation = "bilinear"


@dataclass(frozen=True)
class Resize:
    """To (height, width), or the shorter side to one number and the longer to at most max_size."""

    size: Size
    flip: bool | float = False
    interpolation: Interpolation = "bilinear"
    max_size: int | None = None


@dataclass(frozen=True)
class RandomResize:
    """Scales the shorter side to a length from `min_size` up to, but without, `max_size`."""

    min_size: int
    max_size: int
    interpolation: Interpolation = "bilinear"


@dataclass(frozen=True)
class RandomCrop:
    size: Size
    padding: Size | None = None
    pad_if_needed: bool = False
    fill: PerChannel = 0
    padding_mode: PaddingMode = "constant"
    mask_fill: float = 0


@dataclass(frozen=True)
class Pad:
    padding: Size
    fill: PerChannel = 0
    padding_mode: PaddingMode = "constant"
    mask_fill: float = 0


@dataclass(frozen=True)
class RandomHorizontalFlip:
    p: float = 0.5


@dataclass(frozen=True)
class RandomVerticalFlip:
    p: float = 0.5


@dataclass(frozen=True)
class RandomRotation:
    degrees: Range
    interpolation: Interpolation = "nearest"
    expand: bool = False
    center: Sequence[float] | None = None
    fill: PerChannel = 0
    mask_fill: float = 0


@dataclass(frozen=True)
class RandomAffine:
    degrees: Range
    translate: Sequence[float] | None = None
    scale: Sequence[float] | None = None
    shear: Range | None = None
    interpolation: Interpolation = "nearest"
    fill: PerChannel = 0
    center: Sequence[float] | None = None
    mask_fill: float = 0


@dataclass(frozen=True)
class ColorJitter:
    brightness: Range = 0
    contrast: Range = 0
    saturation: Range = 0
    hue: Range = 0


@dataclass(frozen=True)
class Grayscale:
    num_output_channels: int = 1


@dataclass(frozen=True)
class RandomGrayscale:
    p: float = 0.1


@dataclass(frozen=True)
class GaussianBlur:
    kernel_size: Size
    sigma: Range = (0.1, 2.0)


@dataclass(frozen=True)
class PillowBlur:
    """PIL.ImageFilter.GaussianBlur, which MoCo and DINO wrap in a class of their own.

    It alone can also be called on a Pillow image, so that it may stand in torchvision's Compose.
    """

    radius: Range = (0.1, 2.0)
    p: float = 1.0

    def __call__(self, image: Any) -> Any:
        from PIL import ImageFilter

        if random.random() >= self.p:
            return image
        return image.filter(ImageFilter.GaussianBlur(random.uniform(*pair("radius", self.radius))))


@dataclass(frozen=True)
class RandomSolarize:
    threshold: float
    p: float = 0.5


@dataclass(frozen=True)
class RandomPosterize:
    bits: int
    p: float = 0.5


@dataclass(frozen=True)
class RandomEqualize:
    p: float = 0.5


@dataclass(frozen=True)
class RandomAutocontrast:
    p: float = 0.5


@dataclass(frozen=True)
class RandomInvert:
    p: float = 0.5


@dataclass(frozen=True)
class RandomAdjustSharpness:
    sharpness_factor: float
    p: float = 0.5


@dataclass(frozen=True)
class RandAugment:
    num_ops: int = 2
    magnitude: int = 9
    num_magnitude_bins: int = 31
    interpolation: Interpolation = "nearest"
    fill: PerChannel = 0
    mask_fill: float = 0


@dataclass(frozen=True)
class TrivialAugmentWide:
    num_magnitude_bins: int = 31
    interpolation: Interpolation = "nearest"
    fill: PerChannel = 0
    mask_fill: float = 0


@dataclass(frozen=True)
class AutoAugment:
    policy: Literal["imagenet", "cifar10", "svhn"] = "imagenet"
    interpolation: Interpolation = "nearest"
    fill: PerChannel = 0
    mask_fill: float = 0


@dataclass(frozen=True)
class TimmRandAugment:
    """timm's "rand-m9-mstd0.5-inc1" is TimmRandAugment(9, 0.5, increasing=True)."""

    magnitude: float = 10
    magnitude_std: float = 0
    increasing: bool = False
    num_layers: int = 2
    interpolation: Interpolation = "random"
    fill: PerChannel = 128
    mask_fill: float = 0


@dataclass(frozen=True)
class Normalize:
    """(pixel / 255 - mean) / std, as ToTensor and then Normalize."""

    mean: PerChannel
    std: PerChannel


@dataclass(frozen=True)
class RandomErasing:
    """Only Normalize and more erasing may follow it, and "random" must come after Normalize."""

    p: float = 0.5
    scale: tuple[float, float] = (0.02, 0.33)
    ratio: tuple[float, float] = (0.3, 3.3)
    value: PerChannel | Literal["random"] = 0


@dataclass(frozen=True)
class RandomApply:
    transforms: Sequence[Any]
    p: float = 0.5


@dataclass(frozen=True)
class RandomChoice:
    transforms: Sequence[Any]
    p: Sequence[float] | None = None


@dataclass(frozen=True)
class RandomOrder:
    transforms: Sequence[Any]
