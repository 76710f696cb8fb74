"""Takes whole epochs from hpcload into NumPy arrays, for the rows that watch it from outside.

    python bench/epochs.py WORK PATH EPOCHS

It prints the samples in an epoch. Under serial.c, only the time from opening to closing counts.
"""

from __future__ import annotations

import ctypes
import sys
from typing import Any

import hpcload


def options_for(work: str, path: str) -> dict[str, Any]:
    works: dict[str, dict[str, Any]] = {
        "photos": {
            "path": path,
            "transform": hpcload.RandomResizedCrop(224, flip=True),
            "normalize": ((0.5, 0.5, 0.5), (0.25, 0.25, 0.25)),
        },
        "fashion": {"path": f"{path}/train"},
        "fields": {"path": path, "format": "files"},
        "text": {"path": path, "fields": {"x": hpcload.Field(suffix="txt", kind="bytes")}},
        "tokens": {"fields": {"x": hpcload.Field(file=path, dtype="int64", window=8192)}},
    }
    return works[work]


def main() -> None:
    work, path, epochs = sys.argv[1], sys.argv[2], int(sys.argv[3])
    options = options_for(work, path)
    options.update(output="numpy", device="cpu", threads=2)
    process = ctypes.CDLL(None)
    getattr(process, "serial_begin", lambda: None)()
    with hpcload.Loader(batch_size=256, shuffle=True, exact=True, **options) as loader:
        for _ in range(epochs):
            for _ in loader:
                pass
        print(loader.stats()["samples"] // epochs)
    getattr(process, "serial_end", lambda: None)()


if __name__ == "__main__":
    main()
