"""Refuses the assignments that work on a DataLoader or a data set, and would do nothing here."""

from __future__ import annotations

from typing import Any

_MISSING = object()


class Sealed:
    """After `_seal`, public attributes are final. A user's subclass may still have its own."""

    _final: frozenset[str] = frozenset()
    _takes_more = True

    def _seal(self, own_class: type, inherited: frozenset[str] = frozenset()) -> None:
        """`inherited` names the attributes that a subclass had set before `own_class` set its."""
        self._final = frozenset(dir(own_class)) | (vars(self).keys() - inherited)
        self._takes_more = type(self) is not own_class

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("_") or (self._takes_more and name not in self._final):
            super().__setattr__(name, value)
        elif getattr(self, name, _MISSING) != value:
            raise AttributeError(
                f"setting {name!r} would have no effect, since a loader is settled when it is "
                "created: pass settings to hpcload.Loader(), and create another to change them"
            )
