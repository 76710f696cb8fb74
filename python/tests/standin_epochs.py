"""Run by test_masks.py: for each pickled set of a Loader's arguments on stdin, it loads an epoch on
the stand-in for the driver, and answers with the arrays and the note on the device."""

import ctypes
import pickle
import sys
from ctypes import c_void_p
from typing import Any

import numpy as np

import hpcload
from hpcload._native import DTYPES, lib

opened: list[c_void_p] = []
plain_open = lib.hpcload_open


def open_on_gpu(options: Any, pointer: c_void_p) -> None:
    options.device = b"cuda"
    plain_open(options, pointer)
    opened.append(pointer)


def take_epoch(loader: c_void_p) -> tuple[dict[str, Any], str]:
    info, batch = lib.hpcload_get_info(loader).contents, c_void_p()
    assert info.device == 0
    parts: dict[str, list[Any]] = {}
    while lib.hpcload_next(loader, None, batch):
        for i in range(info.field_count):
            field = lib.hpcload_batch_field(batch, i).contents
            array = np.empty(field.shape[: field.ndim], DTYPES[field.dtype])
            out = c_void_p(array.ctypes.data)
            assert lib.hpcload_batch_to_host(batch, ctypes.c_size_t(i), None, out) == 0
            parts.setdefault(field.name.decode(), []).append(array)
        lib.hpcload_release(batch, None)
    return {name: np.concatenate(part) for name, part in parts.items()}, info.device_note.decode()


setattr(lib, "hpcload_open", open_on_gpu)  # noqa: B010
while sys.stdin.buffer.peek():
    with hpcload.Loader(output="numpy", **pickle.load(sys.stdin.buffer)):
        try:
            pickle.dump(take_epoch(opened.pop()), sys.stdout.buffer)
        except hpcload.Error as error:
            pickle.dump(error, sys.stdout.buffer)
    sys.stdout.buffer.flush()
