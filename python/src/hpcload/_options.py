"""Transforms and fields, and their translation into the library's options."""

from __future__ import annotations

import ctypes
import operator
import os
from array import array
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Union

import numpy as np

from hpcload import _native

Path = Union[str, "os.PathLike[str]"]
Size = Union[int, Sequence[int]]
PerChannel = Union[float, Sequence[float]]
Layout = Literal["NCHW", "NHWC"]


@dataclass(frozen=True)
class RandomResizedCrop:
    """torchvision's RandomResizedCrop; with `flip`, then its RandomHorizontalFlip.

    In every transform `flip` is a chance from 0.0 to 1.0, and True is 0.5.
    """

    size: Size
    scale: tuple[float, float] = (0.08, 1.0)
    ratio: tuple[float, float] = (3 / 4, 4 / 3)
    flip: bool | float = False


@dataclass(frozen=True)
class CenterCrop:
    """torchvision's Resize(resize), which sets the shorter side, then its CenterCrop(size)."""

    size: Size
    resize: int | None = None
    flip: bool | float = False


@dataclass(frozen=True)
class Resize:
    """torchvision's Resize((height, width)), which stretches the whole image."""

    size: Sequence[int]
    flip: bool | float = False

    def __post_init__(self) -> None:
        if np.size(self.size) != 2:
            raise ValueError(
                "Resize takes (height, width), since a batch has one shape; to scale the shorter "
                "side, use CenterCrop(size, resize=N)"
            )


Transform = Union[RandomResizedCrop, CenterCrop, Resize]


@dataclass(frozen=True)
class Field:
    """One part of each sample, for when a plain list of files does not say enough.

    Its data is in `files`, one for each sample; or in the files under the loader's path that end
    in `suffix` ("jpg;png"); or in one `file`, as the rows of a .npy or, with `window`, as tokens.

    For images, `transform`, `normalize`, `dtype` and `channels` each replace the loader's, and
    uint8 is never normalised. For tensors and rows, `dtype` and `shape` say what each sample must
    be. For a raw token file, `dtype` is the stored type, and `offset` the bytes of its header.

    With `kind="mask"`, the numbers in PNGs, tensor files or rows are cropped and flipped with the
    sample's image, by nearest neighbour, and never normalised. They keep their type unless `dtype`
    names another, such as int64. A `transform` of the mask's own may set another size.

    Images of one `view`, numbered from 1, share their random crop and flip. By default all have
    the first, but for the same files given again.
    """

    files: Iterable[Path] | None = None
    suffix: str | None = None
    file: Path | None = None
    kind: Literal["auto", "image", "mask", "tensor", "integer", "bytes", "rows", "tokens"] = "auto"
    transform: Transform | None = None
    normalize: tuple[PerChannel, PerChannel] | None = None
    channels: int | None = None
    dtype: Any = None
    shape: Sequence[int] = ()
    window: int | None = None
    stride: int | None = None
    offset: int | None = None
    view: int | None = None


def enum_value(what: str, name: object, members: Sequence[str]) -> int:
    if name not in members:
        raise ValueError(f"{what} cannot be {name!r}: choose from {', '.join(members)}")
    return members.index(name)


def positive(what: str, value: int | None) -> int:
    """To the library, zero means the default. Here that is None, and zero is a mistake."""
    if value is not None and operator.index(value) < 1:
        raise ValueError(f"{what} must be at least 1, not {value}")
    return value or 0


def dtype_value(dtype: Any) -> int:
    """From a name, a torch type or a NumPy type."""
    if dtype is None:
        return 0
    named = isinstance(dtype, str) or type(dtype).__module__ == "torch"
    name = str(dtype).removeprefix("torch.") if named else np.dtype(dtype).name
    return 1 + enum_value("dtype", name, _native.DTYPES[1:])


def _is_uint8(dtype: Any) -> bool:
    return _native.DTYPES[dtype_value(dtype)] == "uint8"


def c_string(text: Path | None) -> bytes | None:
    if text is None:
        return None
    encoded = os.fsencode(text)
    if b"\0" in encoded:
        raise ValueError(f"{text!r} holds a NUL character")
    return encoded


def c_strings(paths: Iterable[Path]) -> ctypes.Array[ctypes.c_char_p]:
    encoded = [c_string(os.fspath(path)) for path in paths]
    if not encoded:
        raise ValueError("the list of files is empty")
    return (ctypes.c_char_p * len(encoded))(*encoded)


def c_indices(indices: Iterable[int]) -> ctypes.Array[ctypes.c_uint64]:
    values = indices.tolist() if hasattr(indices, "tolist") else list(indices)
    if not values:
        raise ValueError("indices is empty")
    if isinstance(values[0], bool):
        raise TypeError("indices holds the numbers of samples, not a mask")
    if min(values) < 0:
        raise ValueError(f"indices cannot hold {min(values)}")
    return (ctypes.c_uint64 * len(values)).from_buffer(array("Q", values))


def _flip_chance(transform: Transform) -> float:
    flip: Any = transform.flip
    flip = flip.item() if hasattr(flip, "item") else flip
    if flip is True:
        return 0.5
    if not isinstance(flip, (int, float, type(None))):
        raise TypeError(f"flip is True, False or a chance from 0.0 to 1.0, not {flip!r}")
    if isinstance(flip, int) and flip == 1:
        # To mirror every image is of use at test time, but not after a random crop.
        if isinstance(transform, RandomResizedCrop):
            return 0.5
        raise ValueError("flip=1 could mean half of the images (flip=True) or all (flip=1.0)")
    return float(flip or 0)


def _transform_members(transform: Transform | None) -> dict[str, Any]:
    if transform is None:
        return {}
    members: dict[str, Any]
    if isinstance(transform, RandomResizedCrop):
        name = "random_resized_crop"
        members = {"scale": tuple(transform.scale), "ratio": tuple(transform.ratio)}
        if any(len(pair) != 2 or pair[1] <= 0 for pair in members.values()):
            raise ValueError("scale and ratio must each be a range of positive numbers")
    elif isinstance(transform, CenterCrop):
        name, members = "center_crop", {"resize": positive("resize", transform.resize)}
    elif isinstance(transform, Resize):
        name, members = "resize", {}
    else:
        raise TypeError(
            "transform must be hpcload's RandomResizedCrop, CenterCrop or Resize, not "
            f"{type(transform).__module__}.{type(transform).__name__}"
        )
    height, width = _repeat("size", transform.size, 2)
    return members | {
        "transform": _native.TRANSFORMS.index(name),
        "height": positive("size", height),
        "width": positive("size", width),
        "flip_chance": _flip_chance(transform),
    }


def _repeat(what: str, values: Any, count: int) -> tuple[Any, ...]:
    """One value stands for all."""
    values = values.tolist() if hasattr(values, "tolist") else values
    given = tuple(values) if isinstance(values, Iterable) else (values,)
    if len(given) not in (1, count):
        raise ValueError(f"{what} has {len(given)} numbers where {count} or one are needed")
    return given * (count // len(given))


@dataclass(frozen=True)
class Images:
    """The loader's image settings."""

    transform: Transform | None
    normalize: tuple[PerChannel, PerChannel] | None
    dtype: Any
    channels: int | None  # the library asks whether it was stated
    layout: Layout
    max_pixels: int | None

    def overridden_by(self, field: Field) -> Images:
        """Bytes cannot be normalised, so whichever of the two the field asks for prevails."""
        normalize, dtype = self.normalize, self.dtype
        if field.dtype is not None:
            dtype, normalize = field.dtype, None if _is_uint8(field.dtype) else normalize
        if field.normalize is not None:
            normalize, dtype = field.normalize, field.dtype if _is_uint8(dtype) else dtype
        return Images(
            field.transform or self.transform,
            normalize,
            dtype,
            self.channels if field.channels is None else field.channels,
            self.layout,
            self.max_pixels,
        )

    def to_native(self) -> _native.ImageOptions:
        if self.channels not in (None, 1, 3):
            raise ValueError(f"channels must be 1 or 3, not {self.channels}")
        members = _transform_members(self.transform)
        if self.normalize is not None:
            if len(self.normalize) != 2:
                raise ValueError("normalize must be a pair: (mean, std)")
            members["mean"] = _repeat("mean", self.normalize[0], self.channels or 3)
            members["std"] = _repeat("std", self.normalize[1], self.channels or 3)
            if 0 in members["std"]:
                raise ValueError("std cannot be zero")
        return _native.ImageOptions(
            channels=self.channels or 0,
            layout=enum_value("layout", self.layout, _native.LAYOUTS),
            dtype=dtype_value(self.dtype),
            max_pixels=positive("max_pixels", self.max_pixels),
            **members,
        )


def _field_options(name: str, field: Field, images: Images) -> _native.FieldOptions:
    if isinstance(field.files, (str, bytes, os.PathLike)):
        raise TypeError(
            f"field {name!r} needs a list of files, or hpcload.Field(suffix=...) or (file=...)"
        )
    if len(field.shape) >= _native.MAX_DIMS:
        raise ValueError(f"a sample has at most {_native.MAX_DIMS - 1} dimensions")
    members: dict[str, Any] = {}
    if field.files is not None:
        files = c_strings(field.files)
        members |= {"files": files, "file_count": len(files)}
    image_settings = field.transform, field.normalize, field.channels
    if field.kind == "mask":
        if field.normalize is not None or field.channels not in (None, 1):
            raise ValueError(
                f"field {name!r} is a mask: it has one channel and is never normalised"
            )
        members["dtype"] = dtype_value(field.dtype)
        if field.transform is not None:
            members["image"] = ctypes.pointer(images.overridden_by(field).to_native())
    elif field.kind == "image" or any(setting is not None for setting in image_settings):
        members["image"] = ctypes.pointer(images.overridden_by(field).to_native())
    else:
        members["dtype"] = dtype_value(field.dtype)
    return _native.FieldOptions(
        name=c_string(name),
        kind=enum_value("kind", field.kind, _native.KINDS),
        suffix=c_string(field.suffix),
        file=c_string(field.file),
        ndim=len(field.shape),
        shape=tuple(field.shape),
        window=positive("window", field.window),
        stride=positive("stride", field.stride),
        view=positive("view", field.view),
        offset=field.offset or 0,
        has_offset=field.offset is not None,
        **members,
    )


def class_members(classes: Iterable[str] | Mapping[str, int] | None) -> dict[str, Any]:
    """From the names in the order of their labels, or from a `class_to_idx`."""
    if classes is None:
        return {}
    if isinstance(classes, (str, bytes, set, frozenset)):
        raise TypeError("classes must be a list of names, in the order of their labels")
    names = list(classes)
    if isinstance(classes, Mapping):
        names.sort(key=classes.__getitem__)
        if [classes[name] for name in names] != list(range(len(names))):
            raise ValueError("the labels in classes must be 0, 1, 2 and so on, each once")
    if not names:
        raise ValueError("classes is empty")
    return {"classes": c_strings(names), "class_count": len(names)}


def source_members(
    path: Path | Iterable[Path] | None,
    fields: Mapping[str, Field | Iterable[Path]] | None,
    indices: Iterable[int] | None,
    images: Images,
) -> dict[str, Any]:
    """The members of the library's options that say what to load."""
    members: dict[str, Any] = {"image": ctypes.pointer(images.to_native())}
    if isinstance(path, (str, bytes, os.PathLike)):
        members["path"] = c_string(path)
    elif isinstance(path, Iterable):
        paths = c_strings(path)
        members |= {"paths": paths, "path_count": len(paths)}
    elif path is not None:
        raise TypeError(f"Loader takes the path of the data, not a {type(path).__name__}")
    elif not fields:
        raise TypeError("Loader needs a path or fields")
    if fields:
        options = [
            _field_options(name, field if isinstance(field, Field) else Field(field), images)
            for name, field in fields.items()
        ]
        members["fields"] = (_native.FieldOptions * len(options))(*options)
        members["field_count"] = len(options)
    if indices is not None:
        subset = c_indices(indices)
        members |= {"indices": subset, "index_count": len(subset)}
    return members
