"""Fields and image settings, and their translation into the library's options."""

from __future__ import annotations

import ctypes
import os
from array import array
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Union

import numpy as np

from hpcload import _native
from hpcload._arrays import array_members, dense, holds_numbers, refuse_text_labels
from hpcload._compile import compile_transform
from hpcload._native import enum_value, positive
from hpcload._recipe import Obstacle, Recipe
from hpcload.transforms import PerChannel

Path = Union[str, "os.PathLike[str]"]
Layout = Literal["NCHW", "NHWC"]


Transform = Any  # of torchvision, timm or hpcload.transforms, or a list of such


@dataclass(frozen=True)
class Field:
    """One part of each sample, for when a plain list of files does not say enough.

    Its data is in `files`, one for each sample; or in the files under the loader's path that end
    in `suffix` ("jpg;png"); or in one `file`, as the rows of a .npy or, with `window`, as tokens;
    or in an `array` in memory, which must not change while the loader is open; or in a `column` of
    the loader's table. Of .npz files it is the `member`. Rows of uint8 can have `kind="image"`.

    For images, `transform`, `normalize`, `dtype` and `channels` each replace the loader's, and
    uint8 is never normalised. For tensors and rows, `dtype` and `shape` say what each sample must
    be. For a raw token file, `dtype` is the stored type, and `offset` the bytes of its header.

    Arrays with a height and a width take a `transform` and `normalize` too, and `dtype` is then the
    result's. `axes` says where their channels are, if their shape does not.

    With `kind="mask"`, the numbers in PNGs, tensor files or rows are cropped and flipped with the
    sample's image, by nearest neighbour, and never normalised. They keep their type unless `dtype`
    names another, such as int64. A `transform` of the mask's own may set another size.

    Images of one `view`, numbered from 1, share their random crop and flip. By default all have
    the first, but for the same files given again.

    `upright` applies the EXIF orientation of each image or mask. By default only a table's columns
    have it, as in Hugging Face's `datasets`.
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
    axes: Literal["auto", "CHW", "HWC"] = "auto"
    array: Any = None
    column: str | None = None
    member: str | None = None
    upright: bool | None = None


def as_field(value: Any) -> Field:
    """A bare value is an array if it holds numbers, and else a list of files."""
    field = value if isinstance(value, Field) else Field(value)
    files: Any = field.files
    if field.array is None and holds_numbers(files):
        return replace(field, files=None, array=files)
    return replace(field, files=files.to_pylist()) if hasattr(files, "to_pylist") else field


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
    """Pointers into one block, since an object for each of a million paths takes seconds."""
    names = [path if type(path) is str else os.fsdecode(path) for path in paths]
    if not names:
        raise ValueError("the list of files is empty")
    block = np.frombuffer(os.fsencode("\0".join(["", *names, ""])), np.uint8)
    starts = np.flatnonzero(block == 0)[:-1] + 1
    if len(starts) != len(names):
        c_string(next(name for name in names if "\0" in name))  # which refuses it
    pointers = (ctypes.c_char_p * len(names)).from_buffer((starts + block.ctypes.data).data)
    vars(pointers)["block"] = block  # lives as long as they do
    return pointers


def c_indices(indices: Iterable[int]) -> ctypes.Array[ctypes.c_uint64]:
    values = indices.tolist() if hasattr(indices, "tolist") else list(indices)
    if not values:
        raise ValueError("indices is empty")
    if isinstance(values[0], bool):
        raise TypeError("indices holds the numbers of samples, not a mask")
    if min(values) < 0:
        raise ValueError(f"indices cannot hold {min(values)}")
    return (ctypes.c_uint64 * len(values)).from_buffer(array("Q", values))


@dataclass(frozen=True)
class Images:
    """The loader's image settings."""

    transform: Transform | None
    normalize: tuple[PerChannel, PerChannel] | None
    dtype: Any
    channels: int | None  # the library asks whether it was stated
    layout: Layout
    max_pixels: int | None
    views: Sequence[Transform] | None = None
    axes: str = "auto"

    def overridden_by(self, field: Field) -> Images:
        """Bytes cannot be normalised, so whichever of the two the field asks for prevails."""
        normalize, dtype = self.normalize, self.dtype
        if field.dtype is not None:
            dtype, normalize = field.dtype, None if _is_uint8(field.dtype) else normalize
        if field.normalize is not None:
            normalize, dtype = field.normalize, field.dtype if _is_uint8(dtype) else dtype
        return Images(
            self.transform if field.transform is None else field.transform,
            normalize,
            dtype,
            self.channels if field.channels is None else field.channels,
            self.layout,
            self.max_pixels,
            self.views if field.transform is None else None,
            field.axes,
        )

    def recipe(self) -> Recipe:
        """The transform, and after it `normalize` and a floating `dtype`."""
        recipe = compile_transform(self.transform, "any")
        dtype = _native.DTYPES[dtype_value(self.dtype)]
        if self.normalize is not None and len(self.normalize) != 2:
            raise ValueError("normalize must be a pair: (mean, std)")
        try:
            if dtype in ("float32", "float16", "bfloat16"):
                recipe = recipe.as_floats(dtype, "default")
            return recipe if self.normalize is None else recipe.normalized(*self.normalize)
        except Obstacle as obstacle:
            raise ValueError(f"normalize and dtype do not suit the transform: {obstacle}") from None

    def first_view(self) -> Recipe:
        return compile_transform(self.views[0] if self.views else self.transform, "any")

    def to_native(self) -> _native.ImageOptions:
        if self.views is not None:
            if self.transform is not None or not isinstance(self.views, (list, tuple)):
                raise ValueError("views is a list of transforms, and takes the place of transform")
            views = [replace(self, transform=view, views=None).to_native() for view in self.views]
            array = (_native.ImageOptions * positive("the number of views", len(views)))(*views)
            return _native.ImageOptions(views=array, view_count=len(views))
        if self.channels not in (None, 1, 3):
            raise ValueError(f"channels must be 1 or 3, not {self.channels}")
        recipe = self.recipe()
        return _native.ImageOptions(
            channels=self.channels or 0,
            layout=enum_value("layout", self.layout, _native.LAYOUTS),
            dtype=dtype_value(
                recipe.dtype if self.dtype is None and recipe.is_float else self.dtype
            ),
            max_pixels=positive("max_pixels", self.max_pixels),
            axes=enum_value("axes", self.axes, _native.AXES),
            **recipe.members(),
        )


def _field_options(name: str, field: Field, images: Images) -> _native.FieldOptions:
    if isinstance(field.files, (str, bytes, os.PathLike)):
        raise TypeError(
            f"field {name!r} needs a list of files, or hpcload.Field(suffix=...) or (file=...)"
        )
    if len(field.shape) >= _native.MAX_DIMS:
        raise ValueError(f"a sample has at most {_native.MAX_DIMS - 1} dimensions")
    members: dict[str, Any] = {}
    if field.column is not None:
        raise ValueError(f"field {name!r} names a column, but the data is no table")
    if field.array is not None:
        converts = field.dtype is not None and field.kind in ("auto", "rows") and not field.window
        dtype = _native.DTYPES[dtype_value(field.dtype)] if converts else None
        members |= array_members(name, field.array, dtype)
    if field.files is not None:
        files = c_strings(field.files)
        members |= {"files": files, "file_count": len(files)}
    image_settings = field.transform, field.normalize, field.channels
    has_settings = field.axes != "auto" or any(setting is not None for setting in image_settings)
    if field.kind == "mask":
        if field.normalize is not None or field.channels not in (None, 1):
            raise ValueError(
                f"field {name!r} is a mask: it has one channel and is never normalised"
            )
        named = images.overridden_by(field).first_view().mask_dtype
        members["dtype"] = dtype_value(named if field.dtype is None else field.dtype)
        if field.transform is not None:
            members["image"] = ctypes.pointer(images.overridden_by(field).to_native())
    elif field.kind == "image" or has_settings:
        own = images.overridden_by(field)
        is_grey = field.kind == "image" and getattr(field.array, "ndim", 0) == 3
        if is_grey and own.channels is None and own.first_view().adds_channel:
            own = replace(own, channels=1)
        members["image"] = ctypes.pointer(own.to_native())
    else:
        members["dtype"] = dtype_value(field.dtype)
    return _native.FieldOptions(
        name=c_string(name),
        kind=enum_value("kind", field.kind, _native.KINDS),
        suffix=c_string(field.suffix),
        file=c_string(field.file),
        member=c_string(field.member),
        upright=bool(field.upright),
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
    fields: Mapping[str, Any] | None,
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
        folder = "" if "paths" in members else os.fsdecode(members.get("path", "."))
        options = []
        copies: dict[int, Any] = {}  # the library knows an array that comes twice by its address
        for name, value in fields.items():
            if os.path.isdir(folder):
                refuse_text_labels(name, value, folder)
            field = as_field(value)
            if field.array is not None:
                if id(field.array) not in copies:
                    copies[id(field.array)] = dense(name, field.array)
                field = replace(field, array=copies[id(field.array)])
            options.append(_field_options(name, field, images))
        members["fields"] = (_native.FieldOptions * len(options))(*options)
        members["field_count"] = len(options)
    if indices is not None:
        subset = c_indices(indices)
        members |= {"indices": subset, "index_count": len(subset)}
    return members
