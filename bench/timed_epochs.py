"""Times opening a data set and its first two shuffled epochs, for rows_cache.py.

    python bench/timed_epochs.py WORK PATH

It prints JSON, with a checksum of each batch's first and last sample.
"""

from __future__ import annotations

import json
import sys
import time
import warnings
import zlib
from typing import Any

from epochs import options_for

import hpcload


def main() -> None:
    work, path = sys.argv[1:]
    windows = hpcload.Field(file="tokens.bin", dtype="uint16", window=1025, stride=1024)
    options: dict[str, Any] = {"path": path, "fields": {"x": windows}}
    if work != "tokens":
        options = options_for("fields" if work == "patches" else work, path)
    options.update(output="numpy", device="cpu", seed=0)
    warnings.simplefilter("error", RuntimeWarning)  # the scratch is too small

    ends, checksum, first_batch = [time.perf_counter()], 0, 0.0
    with hpcload.Loader(batch_size=256, shuffle=True, **options) as loader:
        for _ in range(2):
            for batch in loader:
                first_batch = first_batch or time.perf_counter() - ends[0]
                data = batch["x"] if work == "tokens" else batch[0] if work == "photos" else batch
                checksum = zlib.crc32(data[-1], zlib.crc32(data[0], checksum))
            ends.append(time.perf_counter())
    times = {"first_batch": first_batch, "first": ends[1] - ends[0], "later": ends[2] - ends[1]}
    print(json.dumps({"checksum": checksum, **times}))


if __name__ == "__main__":
    main()
