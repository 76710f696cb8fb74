"""hpcload.h, for ctypes, which releases the GIL during every call."""

from __future__ import annotations

import ctypes
import operator
import os
from collections.abc import Sequence
from ctypes import (
    POINTER,
    c_bool,
    c_char,
    c_char_p,
    c_double,
    c_float,
    c_int,
    c_int64,
    c_size_t,
    c_uint64,
    c_void_p,
)
from pathlib import Path
from typing import Any

from hpcload._errors import DataError, DeviceError, Error

MAX_DIMS = 8
MAX_ERASED_BOXES = 16
STATE_MAX_BYTES = 128

# Each enum's members, by value.
DTYPES = (
    *("default", "uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64"),
    *("float16", "bfloat16", "float32", "float64", "bool", "complex64", "complex128"),
)
TRANSFORMS = ("none", "random_resized_crop", "center_crop", "resize")
LAYOUTS = ("NCHW", "NHWC")
KINDS = ("auto", "image", "tensor", "integer", "bytes", "custom", "rows", "tokens", "mask")
FORMATS = ("auto", "class_folders", "groups", "files")
PAIRINGS = ("auto", "name", "position")
STAGES = ("none", "read", "decode", "copy")
SCALINGS = ("default", "none", "by_type")
AXES = ("auto", "CHW", "HWC")
OP_KINDS = (
    *("none", "sequence", "random_choice", "random_order", "resize", "center_crop", "random_crop"),
    *("random_resized_crop", "pad", "horizontal_flip", "vertical_flip", "rotate", "affine"),
    *("brightness", "contrast", "saturation", "sharpness", "hue", "color_jitter", "grayscale"),
    *("solarize", "posterize", "equalize", "autocontrast", "invert", "gaussian_blur"),
    *("pillow_blur", "rand_augment", "trivial_augment", "auto_augment", "timm_rand_augment"),
    *("timm_augment", "erase"),
)
OP_ENUMS = {
    "interpolation": (
        *("default", "nearest", "bilinear", "bicubic", "random", "lanczos", "box", "hamming"),
        *("nearest_floor", "bilinear_aliased"),
    ),
    "padding_mode": ("constant", "edge", "reflect", "symmetric"),
    "noise": ("none", "per_box", "per_pixel"),
}
TIMM_MOVES = (
    *("Posterize", "Solarize", "Color", "Contrast", "Brightness", "Sharpness", "AutoContrast"),
    *("Equalize", "Invert", "SolarizeAdd", "Rotate", "ShearX", "ShearY", "TranslateXRel"),
    *("TranslateYRel", "PosterizeIncreasing", "SolarizeIncreasing", "ColorIncreasing"),
    *("ContrastIncreasing", "BrightnessIncreasing", "SharpnessIncreasing", "PosterizeOriginal"),
    *("TranslateX", "TranslateY", "Desaturate", "GaussianBlur", "GaussianBlurRand"),
)

EXCEPTIONS: dict[int, type[Exception]] = {
    -1: MemoryError,
    -2: OSError,
    -3: ValueError,
    -4: DataError,
    -5: DataError,
    -6: DataError,
    -7: DeviceError,
}


def enum_value(what: str, name: object, members: Sequence[str]) -> int:
    if name not in members:
        raise ValueError(f"{what} cannot be {name!r}: choose from {', '.join(members)}")
    return members.index(name)


def positive(what: str, value: int | None) -> int:
    """To the library, zero means the default. Here that is None, and zero is a mistake."""
    if value is not None and operator.index(value) < 1:
        raise ValueError(f"{what} must be at least 1, not {value}")
    return value or 0


class Sized(ctypes.Structure):
    """A structure that starts with its size. It refuses the numbers that ctypes would wrap."""

    def __init__(self, **members: Any) -> None:
        super().__init__(size=ctypes.sizeof(self), **members)
        for name, value in members.items():
            if isinstance(getattr(self, name), int) and getattr(self, name) != value:
                raise ValueError(f"{name} cannot be {value!r}")


class Op(Sized):
    pass


Op._fields_ = (
    ("size", c_size_t),
    ("kind", c_int),
    ("chance", c_double),
    ("weight", c_double),
    ("ops", POINTER(Op)),
    ("op_count", c_size_t),
    ("count", c_int),
    ("min_count", c_int),
    ("distinct", c_bool),
    ("height", c_int),
    ("width", c_int),
    ("shorter", c_int * 2),
    ("max_size", c_int),
    ("channels", c_int),
    ("interpolation", c_int),
    ("amount", c_double * 2),
    ("scale", c_double * 2),
    ("ratio", c_double * 2),
    ("padding", c_int * 4),
    ("padding_mode", c_int),
    ("pad_if_needed", c_bool),
    ("fill", c_double * 3),
    ("mask_fill", c_double),
    ("noise", c_int),
    ("translate", c_double * 2),
    ("shear", c_double * 4),
    ("center", c_double * 2),
    ("has_center", c_bool),
    ("expand", c_bool),
    ("jitter", c_double * 4),
    ("name", c_char_p),
    ("magnitude", c_double),
    ("has_magnitude", c_bool),
    ("magnitude_std", c_double),
    ("magnitude_max", c_double),
    ("bins", c_int),
    ("increasing", c_bool),
    ("v2", c_bool),
    ("as_tensor", c_bool),
)


class ImageOptions(Sized):
    pass


ImageOptions._fields_ = (
    ("size", c_size_t),
    ("transform", c_int),
    ("height", c_int),
    ("width", c_int),
    ("resize", c_int),
    ("scale", c_double * 2),
    ("ratio", c_double * 2),
    ("flip", c_bool),
    ("channels", c_int),
    ("layout", c_int),
    ("dtype", c_int),
    ("mean", c_float * 3),
    ("std", c_float * 3),
    ("max_pixels", c_uint64),
    ("flip_chance", c_double),
    ("ops", POINTER(Op)),
    ("op_count", c_size_t),
    ("means", POINTER(c_float)),
    ("stds", POINTER(c_float)),
    ("mean_count", c_size_t),
    ("scaling", c_int),
    ("axes", c_int),
    ("refuse_grey16", c_bool),
    ("adds_channel", c_bool),
    ("needs_bytes", c_bool),
    ("views", POINTER(ImageOptions)),
    ("view_count", c_size_t),
)


class Array(Sized):
    _fields_ = (
        ("size", c_size_t),
        ("data", c_void_p),
        ("dtype", c_int),
        ("ndim", c_int),
        ("shape", c_int64 * MAX_DIMS),
    )


class ArrowStream(ctypes.Structure):
    """Only pyarrow and the library look inside."""

    _fields_ = (("opaque", c_void_p * 5),)


class FieldOptions(Sized):
    _fields_ = (
        ("size", c_size_t),
        ("name", c_char_p),
        ("kind", c_int),
        ("suffix", c_char_p),
        ("files", POINTER(c_char_p)),
        ("file_count", c_size_t),
        ("file", c_char_p),
        ("image", POINTER(ImageOptions)),
        ("dtype", c_int),
        ("ndim", c_int),
        ("shape", c_int64 * MAX_DIMS),
        ("window", c_uint64),
        ("stride", c_uint64),
        ("decode", c_void_p),
        ("context", c_void_p),
        ("offset", c_uint64),
        ("has_offset", c_bool),
        ("view", c_uint64),
        ("array", POINTER(Array)),
        ("arrow", POINTER(ArrowStream)),
        ("member", c_char_p),
        ("upright", c_bool),
    )


class ImageRequest(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("bytes", c_size_t),
        ("max_pixels", c_uint64),
        ("error", c_void_p),
        ("error_bytes", c_size_t),
        ("upright", c_bool),
    )


class Pixels(Sized):
    _fields_ = (
        ("size", c_size_t),
        ("data", c_void_p),
        ("height", c_int),
        ("width", c_int),
        ("channels", c_int),
        ("dtype", c_int),
        ("palette", c_char_p),
    )


ReadImage = ctypes.CFUNCTYPE(c_int, c_void_p, POINTER(ImageRequest))


class Options(Sized):
    _fields_ = (
        ("size", c_size_t),
        ("path", c_char_p),
        ("paths", POINTER(c_char_p)),
        ("path_count", c_size_t),
        ("format", c_int),
        ("fields", POINTER(FieldOptions)),
        ("field_count", c_size_t),
        ("image", POINTER(ImageOptions)),
        ("return_index", c_bool),
        ("indices", POINTER(c_uint64)),
        ("index_count", c_size_t),
        ("batch_size", c_size_t),
        ("shuffle", c_bool),
        ("drop_last", c_bool),
        ("exact", c_bool),
        ("substitute", c_bool),
        ("seed", c_uint64),
        ("rank", c_int),
        ("world_size", c_int),
        ("slurm_ranks", c_bool),
        ("local_ranks", c_int),
        ("device", c_char_p),
        ("threads", c_int),
        ("prefetch", c_int),
        ("cache_bytes", c_uint64),
        ("classes", POINTER(c_char_p)),
        ("class_count", c_size_t),
        ("pair_by", c_int),
        ("wait_for_copy", c_bool),
        ("prefetch_bytes", c_uint64),
        ("weights", POINTER(c_double)),
        ("weight_count", c_size_t),
        ("repeats", c_uint64),
        ("epoch_samples", c_uint64),
        ("balanced", c_bool),
        ("fed", c_bool),
        ("read_image", ReadImage),
        ("read_image_context", c_void_p),
        ("read_image_suffixes", c_char_p),
    )


class FieldMeaning(Sized):
    _fields_ = (
        ("size", c_size_t),
        ("kind", c_int),
        ("layout", c_int),
        ("image", c_int),
        ("scale", c_double * 3),
        ("offset", c_double * 3),
    )


class Field(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("dtype", c_int),
        ("ndim", c_int),
        ("shape", c_int64 * MAX_DIMS),
        ("bytes", c_size_t),
        ("data", c_void_p),
    )


class Info(ctypes.Structure):
    _fields_ = (
        ("samples", c_uint64),
        ("steps", c_uint64),
        ("batch_size", c_size_t),
        ("fields", POINTER(POINTER(Field))),
        ("field_count", c_size_t),
        ("classes", POINTER(c_char_p)),
        ("class_count", c_size_t),
        ("ignored_files", c_uint64),
        ("rank", c_int),
        ("world_size", c_int),
        ("threads", c_int),
        ("prefetch", c_int),
        ("device", c_int),
        ("device_name", c_char_p),
        ("device_kernel", c_bool),
        ("device_note", c_char_p),
        ("rank_samples", c_uint64),
        ("data_hash", c_uint64),
    )


class Stats(Sized):
    _fields_ = (
        ("size", c_size_t),
        ("batches", c_uint64),
        ("samples", c_uint64),
        ("substituted", c_uint64),
        ("bytes_read", c_uint64),
        ("cache_hits", c_uint64),
        ("cache_misses", c_uint64),
        ("elapsed_seconds", c_double),
        ("wait_seconds", c_double),
        ("read_seconds", c_double),
        ("decode_seconds", c_double),
        ("copy_seconds", c_double),
        ("bottleneck", c_int),
        ("advice", c_char * 512),
        ("last_substituted", c_char * 1024),
        ("huffman_loop", c_char_p),
    )


# The result and the arguments. An int result is a status, and raises when it is negative.
_PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "version": (c_char_p,),
    "last_error": (c_char_p,),
    "give_pixels": (c_int, POINTER(ImageRequest), POINTER(Pixels)),
    "open": (c_int, POINTER(Options), POINTER(c_void_p)),
    "set_device": (c_int, c_void_p, c_char_p),
    "close": (None, c_void_p),
    "get_info": (POINTER(Info), c_void_p),
    "describe_sample": (c_int, c_void_p, c_uint64, c_char_p, c_size_t, POINTER(c_int64)),
    "describe_field": (c_int, c_void_p, c_size_t, POINTER(FieldMeaning)),
    "load_sample": (c_int, c_void_p, c_uint64, c_uint64, POINTER(c_void_p), c_size_t),
    "get_labels": (c_int, c_void_p, c_void_p, c_size_t),
    "peek_sample": (c_int, c_void_p, c_uint64, POINTER(c_void_p), c_size_t),
    "feed": (c_int, c_void_p, c_void_p, c_size_t),
    "begin_pass": (c_int, c_void_p, c_uint64),
    "wait": (c_int, c_void_p, c_int),
    "next": (c_int, c_void_p, c_void_p, POINTER(c_void_p)),
    "next_into": (c_int, c_void_p, c_void_p, POINTER(c_void_p), c_size_t, POINTER(c_size_t)),
    "release": (c_int, c_void_p, c_void_p),
    "batch_samples": (c_size_t, c_void_p),
    "batch_field": (POINTER(Field), c_void_p, c_size_t),
    "keep": (c_int, c_void_p, POINTER(c_void_p)),
    "memory_free": (None, c_void_p),
    "epoch": (c_uint64, c_void_p),
    "steps_left": (c_uint64, c_void_p),
    "set_epoch": (c_int, c_void_p, c_uint64),
    "begin_epoch": (c_int, c_void_p),
    "seed": (c_uint64, c_void_p),
    "set_seed": (c_int, c_void_p, c_uint64),
    "get_state": (c_int, c_void_p, c_char_p),
    "set_state": (c_int, c_void_p, c_char_p, c_size_t),
    "get_stats": (c_int, c_void_p, POINTER(Stats)),
}


def readable(text: bytes) -> str:
    """A message of the library's, which may quote names in any encoding."""
    return text.decode(errors="backslashreplace")


def _check(status: Any, _function: Any, _arguments: Any) -> Any:
    if status < 0:
        raise EXCEPTIONS.get(status, Error)(readable(lib.hpcload_last_error()))
    return status


def _load() -> ctypes.CDLL:
    path = os.environ.get("HPCLOAD_LIBRARY") or str(Path(__file__).with_name("libhpcload.so"))
    try:
        library = ctypes.CDLL(path)
        for name, (result, *arguments) in _PROTOTYPES.items():
            function = getattr(library, f"hpcload_{name}")
            function.restype = result
            function.argtypes = arguments
            if result is c_int:
                function.errcheck = _check
    except (OSError, AttributeError) as error:
        raise ImportError(
            f"cannot load {path} ({error}): install hpcload with pip, "
            "or set HPCLOAD_LIBRARY to a libhpcload.so of the same release"
        ) from None
    return library


lib = _load()


def version() -> str:
    return readable(lib.hpcload_version())
