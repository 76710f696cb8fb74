"""Notices edits to objects that were read once, cheaply enough to be asked at every batch."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Collection, Iterable
from itertools import chain
from typing import Any

import numpy as np

from hpcload._arrays import package_of

_FEW_NUMBERS = 64


def objects_in(transforms: Iterable[Any]) -> list[Any]:
    """They and all that they hold, through containers and other transforms."""
    found: dict[int, Any] = {}
    rest = list(transforms)
    while rest:
        value = rest.pop()
        if id(value) not in found:
            found[id(value)] = value
            rest += _members(value)
    return list(found.values())


def _members(value: Any) -> Collection[Any]:
    """A view that follows later edits."""
    if isinstance(value, (list, tuple)):
        return value
    if isinstance(value, dict):
        return value.values()
    is_transform = callable(value) or package_of(value) == "hpcload"
    if not is_transform or inspect.isclass(value) or inspect.isroutine(value):
        return ()
    return getattr(value, "__dict__", {}).values()


def _stamp(array: Any) -> Any:
    if isinstance(array, np.ndarray):
        return array.tobytes() if array.size <= _FEW_NUMBERS else None
    return array.data_ptr(), array.is_inference() or array._version


class Watch:
    def __init__(self, transforms: Iterable[Any], views: Iterable[Collection[Any]] = ()) -> None:
        """Of `views`, only the identity of each member counts."""
        objects = objects_in(transforms)
        self._views = [*views, *(m for m in map(_members, objects) if type(m) is not tuple)]
        self._arrays = [
            x for x in objects if isinstance(x, np.ndarray) or hasattr(type(x), "data_ptr")
        ]
        self._members = list(chain.from_iterable(self._views))
        self._stamps = list(map(_stamp, self._arrays))

    def has_changed(self) -> bool:
        members = list(chain.from_iterable(self._views))
        return (
            len(members) != len(self._members)
            or not all(map(operator.is_, members, self._members))
            or list(map(_stamp, self._arrays)) != self._stamps
        )
