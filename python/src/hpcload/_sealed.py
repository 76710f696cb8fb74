"""Refuses the assignments that work on a DataLoader or a data set, and would do nothing here."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

_MISSING = object()


class Sealed:
    _final: frozenset[str] | None = frozenset()

    def _seal(self, names: Iterable[str] | None = None) -> None:
        """Makes these public attributes final, whether they exist or not; by default all."""
        self._final = None if names is None else frozenset(names)

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("_") or (self._final is not None and name not in self._final):
            super().__setattr__(name, value)
        elif getattr(self, name, _MISSING) != value:
            raise AttributeError(
                f"setting {name!r} would have no effect, since a loader is settled when it is "
                "created: pass settings to hpcload.Loader(), and create another to change them"
            )
