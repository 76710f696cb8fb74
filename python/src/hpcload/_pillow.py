"""Decodes, through Pillow, the images that the library has no codec for, or cannot turn."""

from __future__ import annotations

import ctypes
import importlib.util
import io
import sys
from typing import Any

import numpy as np

from hpcload import _native
from hpcload._handle import library_thread
from hpcload._native import lib

_MEMORY, _DATA, _UNSUPPORTED = -1, -4, -6
_SUFFIXES = ("bmp", "ppm", "pgm", "tif", "tiff", "gif", "avif", "jp2")
_PALETTE_BYTES = 256 * 3
_ORIENTATION_TAG = 0x112


def _stored_numbers(image: Any) -> tuple[Any, bytes | None]:
    """The pixels and any palette, such that the library's colours are those of convert("RGB")."""
    if image.mode == "P":
        palette = bytes(image.getpalette("RGB") or ())
        return np.asarray(image), palette.ljust(_PALETTE_BYTES, b"\0")
    if image.mode == "1":
        return np.asarray(image) != 0, b"\0\0\0".ljust(_PALETTE_BYTES, b"\xff")
    if image.mode.startswith("I;16") or (image.mode == "I" and image.format == "PPM"):
        return np.asarray(image).astype(np.uint16), None
    if image.mode in ("I", "F"):
        numbers = np.asarray(image)
        if not np.array_equal(numbers, np.asarray(image.convert("L"))):
            raise ValueError(
                f"its {numbers.dtype} values are not all levels from 0 to 255: save it as .npy"
            )
    return np.asarray(image.convert("L" if image.mode in ("L", "I", "F") else "RGB")), None


def _decode(request: _native.ImageRequest) -> tuple[int, str]:
    try:
        from PIL import Image, ImageOps, UnidentifiedImageError
    except ImportError:
        return _UNSUPPORTED, "with Pillow installed, hpcload reads what it reads"

    Image.init()
    formats = [name for name in Image.ID if name != "EPS"]  # which is a program to run
    try:
        image = Image.open(io.BytesIO(ctypes.string_at(request.data, request.bytes)), "r", formats)
    except UnidentifiedImageError:
        return _UNSUPPORTED, "Pillow cannot read it either"
    if image.width * image.height > request.max_pixels:
        return _DATA, (
            f"the image claims {image.width} x {image.height} pixels, "
            f"over the limit of {request.max_pixels}"
        )
    image.load()
    turns = request.upright and _ORIENTATION_TAG in image.getexif()
    numbers, palette = _stored_numbers(ImageOps.exif_transpose(image) if turns else image)
    numbers = np.ascontiguousarray(numbers, np.uint16 if numbers.itemsize == 2 else np.uint8)
    pixels = _native.Pixels(
        data=numbers.ctypes.data,
        height=numbers.shape[0],
        width=numbers.shape[1],
        channels=1 if numbers.ndim == 2 else 3,
        dtype=_native.DTYPES.index(numbers.dtype.name),
        palette=palette,
    )
    return lib.hpcload_give_pixels(request, pixels), ""


def _read_image(_context: int | None, pointer: Any) -> int:
    request = pointer.contents
    status, why = _DATA, "interrupted"
    with library_thread():
        try:
            status, why = _decode(request)
        except MemoryError:
            status, why = _MEMORY, ""
        except Exception as error:  # Pillow's decoders raise every kind for a damaged file
            status, why = _DATA, f"Pillow: {error}"
    text = why.encode(errors="replace")[: request.error_bytes - 1] + b"\0"
    ctypes.memmove(request.error, text, len(text))
    return status


_READ_IMAGE = _native.ReadImage(_read_image)


def reader_members() -> dict[str, Any]:
    """The members of the library's options that lend it Pillow, which is imported at first need."""
    suffixes = set(_SUFFIXES if importlib.util.find_spec("PIL") else ())
    if pillow := sys.modules.get("PIL.Image"):  # plugins, as for HEIF, have registered there
        suffixes.update(suffix.lstrip(".") for suffix in list(pillow.EXTENSION))
    return {"read_image": _READ_IMAGE, "read_image_suffixes": ";".join(suffixes).encode()}
