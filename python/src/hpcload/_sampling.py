"""How an epoch is drawn, as the library's options."""

from __future__ import annotations

from collections.abc import Iterable
from ctypes import c_double
from typing import Any

import numpy as np

from hpcload._native import positive


def sampling_members(
    weights: Iterable[float] | str | None, repeats: int | None, epoch_samples: int | None
) -> dict[str, Any]:
    members: dict[str, Any] = {
        "repeats": positive("repeats", repeats),
        "epoch_samples": positive("epoch_samples", epoch_samples),
    }
    if weights is None:
        return members
    if isinstance(weights, str):
        if weights != "balanced":
            raise ValueError(f'weights is "balanced" or a number for each sample, not {weights!r}')
        return members | {"balanced": True}
    if isinstance(weights, (dict, set, frozenset)):
        raise TypeError("weights is a list, with a number for each sample in their order")

    listed = weights.tolist() if hasattr(weights, "tolist") else list(weights)
    numbers = np.array(listed, np.float64)
    if numbers.ndim != 1 or not numbers.size:
        raise ValueError(f"weights needs a number for each sample, not the shape {numbers.shape}")
    array = (c_double * len(numbers)).from_buffer(numbers.data)
    return members | {"weights": array, "weight_count": len(array)}
