"""A contact sheet of the samples that a loader will give next."""

from __future__ import annotations

import colorsys
import ctypes
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hpcload import _native
from hpcload._errors import DataError
from hpcload._native import lib
from hpcload._output import Column, Output

_LEAST_SIDE, _MOST_SIDE = 96, 512  # of the largest picture of a sample, once it is scaled
_LEAST_ARRAY_SIDE = 8  # a smaller array is no picture
_GAP, _CAPTION = 6, 14
_PAPER = (32, 32, 32)
_IGNORED = 255  # the usual class of pixels that count for nothing
_OPACITY = 0.5
# Hues a golden angle apart, so that neighbouring classes differ most.
_COLOURS = np.array([colorsys.hsv_to_rgb(i * 0.618034 % 1, 0.9, 255) for i in range(256)])
_COLOURS[0], _COLOURS[_IGNORED] = 0, 255


@dataclass(frozen=True)
class _Part:
    """One field of one sample."""

    name: str
    numbers: Any
    meaning: _native.FieldMeaning

    @property
    def kind(self) -> str:
        return _native.KINDS[self.meaning.kind]

    def channels_last(self) -> Any:
        """[H, W, C], or None for what is no picture."""
        numbers = self.numbers
        if self.kind == "image":
            planar = _native.LAYOUTS[self.meaning.layout] == "NCHW"
        elif numbers.ndim == 2:
            numbers, planar = numbers[None], True
        elif numbers.ndim == 3:
            planar = numbers.shape[0] <= numbers.shape[2]
        else:
            return None
        numbers = np.moveaxis(numbers, 0, 2) if planar else numbers
        shown = self.kind in ("image", "mask") or min(numbers.shape[:2]) >= _LEAST_ARRAY_SIDE
        return numbers if shown and numbers.size else None


def _as_numpy(array: Any) -> Any:
    if not isinstance(array, np.ndarray):
        array = (array.float() if array.is_floating_point() else array).numpy()
    return np.abs(array) if array.dtype.kind == "c" else array


def _stretched(numbers: Any) -> Any:
    """The first three channels, or the first, from their least value to their greatest."""
    shown = numbers[..., : 3 if numbers.shape[2] >= 3 else 1].astype(np.float64)
    finite = shown[np.isfinite(shown)]
    least, most = (finite.min(), finite.max()) if finite.size else (0, 0)
    return (shown - least) * (255 / ((most - least) or 1))


def _picture(levels: Any) -> Any:
    from PIL import Image

    levels = np.clip(np.nan_to_num(levels), 0, 255).round().astype(np.uint8)
    return Image.fromarray(levels[..., 0] if levels.shape[2] == 1 else levels).convert("RGB")


def _classes_picture(numbers: Any, under: Any) -> Any:
    """Class 0 is left clear. A mask with several channels has one for each class."""
    from PIL import Image

    classes = (numbers[..., 0] if numbers.shape[2] == 1 else numbers.argmax(2)).astype(np.int64)
    colours = _picture(_COLOURS[classes % len(_COLOURS)])
    if under is None:
        return colours
    cover = Image.fromarray((classes != 0).astype(np.uint8) * round(255 * _OPACITY))
    colours, cover = (x.resize(under.size, Image.Resampling.NEAREST) for x in (colours, cover))
    return Image.composite(colours, under, cover)


def _pictures(parts: Sequence[_Part]) -> list[Any]:
    images = {}
    for i, part in enumerate(parts):
        if part.kind == "image":
            numbers = part.channels_last()
            count, meaning = numbers.shape[2], part.meaning
            images[i] = _picture(numbers * meaning.scale[:count] + meaning.offset[:count])

    pictures = []
    for i, part in enumerate(parts):
        if i in images:
            pictures.append(images[i])
        elif (numbers := part.channels_last()) is None:
            continue
        elif part.kind == "mask" and np.array_equal(numbers, np.round(numbers.astype(float))):
            pictures.append(_classes_picture(numbers, images.get(part.meaning.image)))
        else:
            pictures.append(_picture(_stretched(numbers)))
    return pictures


def _caption(parts: Sequence[_Part], classes: Sequence[str]) -> str:
    words = []
    for part in parts:
        if part.numbers.ndim == 0:
            value = part.numbers.item()
            if part.name == "label" and classes:
                words.append(classes[value].encode(errors="replace").decode())
            else:
                words.append(f"{part.name} {value:{'.4g' if isinstance(value, float) else ''}}")
    return ", ".join(words)


def _cell(parts: Sequence[_Part], classes: Sequence[str]) -> Any:
    """A sample's pictures in a row, all at one scale, above its label."""
    from PIL import Image, ImageDraw

    pictures = _pictures(parts)
    if not pictures:
        raise ValueError("these samples hold no image, mask or array that could be shown")
    side = max(max(picture.size) for picture in pictures)
    zoom = math.ceil(_LEAST_SIDE / side) if side <= _MOST_SIDE else _MOST_SIDE / side
    how = Image.Resampling.NEAREST if zoom >= 1 else Image.Resampling.BOX
    pictures = [p.resize([max(round(n * zoom), 1) for n in p.size], how) for p in pictures]

    caption = _caption(parts, classes)
    height = max(picture.height for picture in pictures)
    width = sum(picture.width + 1 for picture in pictures) - 1
    cell = Image.new("RGB", (width, height + _CAPTION * bool(caption)), _PAPER)
    left = 0
    for picture in pictures:
        cell.paste(picture, (left, 0))
        left += picture.width + 1
    ImageDraw.Draw(cell).text((1, height + 1), caption, fill="white")
    return cell


def peek(
    loader: ctypes.c_void_p, output: Output, columns: Sequence[Column], count: int, skip_bad: bool
) -> list[list[_Part]]:
    """Up to `count` of the samples that come next."""
    meanings = [_native.FieldMeaning() for _ in columns]
    for i, meaning in enumerate(meanings):
        lib.hpcload_describe_field(loader, i, meaning)

    samples = []
    for ahead in range(count):
        arrays, buffers = output.empty_sample(columns)
        try:
            if not lib.hpcload_peek_sample(loader, ahead, buffers, len(buffers)):
                break
        except (DataError, OSError):
            if skip_bad:
                continue
            raise
        samples.append(
            [_Part(c.name, _as_numpy(a), m) for c, a, m in zip(columns, arrays, meanings)]
        )
    return samples


def contact_sheet(samples: Sequence[Sequence[_Part]], classes: Sequence[str]) -> Any:
    try:
        from PIL import Image
    except ImportError:
        raise ImportError("a preview is drawn with Pillow: pip install pillow") from None
    if not samples:
        raise ValueError("this rank has no good sample to show")

    cells = [_cell(parts, classes) for parts in samples]
    width, height = cells[0].width + _GAP, cells[0].height + _GAP
    across = min(max(round(math.sqrt(2 * len(cells) * height / width)), 1), len(cells))
    down = math.ceil(len(cells) / across)
    sheet = Image.new("RGB", (across * width + _GAP, down * height + _GAP), _PAPER)
    for i, cell in enumerate(cells):
        sheet.paste(cell, (_GAP + i % across * width, _GAP + i // across * height))
    return sheet
