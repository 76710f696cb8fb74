"""Arrays in memory and Arrow columns, as the library's options for a field."""

from __future__ import annotations

import ctypes
import itertools
import numbers
import os
import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from hpcload import _native

_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
# Their arrays lie on disk, and numpy.asarray would bring all of one into memory.
_ON_DISK = ("h5py", "zarr", "netCDF4", "tables", "dask")


def package_of(value: object) -> str:
    return type(value).__module__.partition(".")[0]


def holds_numbers(value: Any) -> bool:
    """Whether a field that is given bare is an array, and no list of files."""
    if package_of(value) == "pyarrow":
        return not str(value.type).endswith("string")
    if package_of(value) in ("torch", *_ON_DISK):
        return True
    if hasattr(value, "__array__"):
        value = np.asarray(value)
        if value.dtype.kind not in "OSUT":
            return True
    elif not isinstance(value, Sequence) or isinstance(value, (str, bytes)):
        return False
    first = value[0] if len(value) else ""
    return not isinstance(first, (str, bytes)) and (
        isinstance(first, (numbers.Number, Sequence)) or hasattr(first, "__array__")
    )


def refuse_text_labels(name: str, files: object, folder: str) -> None:
    """Python's csv module gives every label as a string, which would pass for a file's name."""
    some = list(itertools.islice(files, 100)) if isinstance(files, Collection) else []
    if some and all(
        isinstance(text, str)
        and not re.search(r"/|\.[^0-9]", text)
        and not os.path.lexists(os.path.join(folder, text))
        for text in some
    ):
        raise ValueError(
            f"field {name!r} holds text such as {some[0]!r}, and there are no such files: give "
            "labels as numbers, with int(label) or numpy.unique(labels, return_inverse=True)"
        )


def _as_numpy(name: str, value: Any) -> np.ndarray[Any, Any]:
    if package_of(value) in _ON_DISK:
        raise TypeError(
            f"field {name!r} is an array on disk, which only {package_of(value)} can read: give "
            "numpy.asarray(a) if that fits in memory, or else copy it to a .npy file for "
            "Field(file=...):\n"
            "out = numpy.lib.format.open_memmap('x.npy', 'w+', a.dtype, a.shape)\n"
            "for i in range(0, len(out), 100): out[i : i + 100] = a[i : i + 100]"
        )
    try:
        array = np.asarray(value)
        if array.dtype == object:  # such as a DataFrame's column of vectors
            array = np.array(array.tolist())
    except ValueError:
        raise ValueError(f"the rows of field {name!r} differ in shape: pad them") from None
    if array.dtype.name not in _native.DTYPES:
        raise TypeError(f"field {name!r} must hold numbers only, not {array.dtype}")
    if np.ma.is_masked(value):
        raise ValueError(f"field {name!r} has masked values: give its filled()")
    return array


def _converted(name: str, array: np.ndarray[Any, Any], dtype: str) -> np.ndarray[Any, Any]:
    """A list has no type of its own, and a CSV file's labels are often read as floats."""
    if dtype == "bfloat16":
        raise TypeError(f"field {name!r} must be a torch tensor to be bfloat16")
    with np.errstate(invalid="ignore"):
        result = array.astype(dtype)
    if result.dtype.kind in "iub" and not np.array_equal(result, array):
        misfit = array[result != array][0]
        raise ValueError(f"field {name!r} holds {misfit}, which is no {dtype}")
    return result


def dense(name: str, value: Any) -> Any:
    """A form that the library can borrow: Arrow's, a NumPy array, or a bfloat16 tensor."""
    if package_of(value) == "pyarrow":
        return value
    if hasattr(value, "data_ptr"):
        value = value.detach().cpu().resolve_conj().resolve_neg()
        if str(value.dtype) == "torch.bfloat16":
            return value.contiguous()
        value = value.numpy()
    array = _as_numpy(name, value)
    return np.require(array, array.dtype.newbyteorder("="), "C")


def _arrow_stream(column: Any) -> _native.ArrowStream:
    import pyarrow

    if not isinstance(column, pyarrow.ChunkedArray):
        column = pyarrow.chunked_array([column])
    capsule = column.__arrow_c_stream__()
    stream = _native.ArrowStream.from_address(_capsule_pointer(capsule, b"arrow_array_stream"))
    stream.owner = capsule
    return stream


def array_members(name: str, value: Any, dtype: str | None) -> dict[str, Any]:
    """The members of a field's options, which keep the memory alive.

    `dtype` converts numbers and vectors. What has a height and a width is left to the library.
    """
    if package_of(value) == "pyarrow":
        return {"arrow": ctypes.pointer(_arrow_stream(value))}
    value = dense(name, value)
    if not 1 <= value.ndim <= _native.MAX_DIMS:
        raise ValueError(f"field {name!r} must have 1 to {_native.MAX_DIMS} dimensions")
    if isinstance(value, np.ndarray):
        if dtype and dtype != value.dtype.name and value.ndim <= 2:
            value = _converted(name, value, dtype)
        address, stored = value.ctypes.data, value.dtype.name
    else:
        address, stored = value.data_ptr(), "bfloat16"

    array = _native.Array(
        data=address or None,
        dtype=_native.DTYPES.index(stored),
        ndim=value.ndim,
        shape=tuple(value.shape),
    )
    array.owner = value
    return {"array": ctypes.pointer(array)}
