"""Sees through a script's own callable that only hands the image to transforms which it holds.

Such are the presets of torchvision's references and the two crops of MoCo and SimCLR. The method is
run once on stand-ins. It can reach nothing else, so it does the same for every image.
"""

from __future__ import annotations

import dis
import inspect
from dataclasses import dataclass
from types import FunctionType
from typing import Any, NoReturn

from hpcload._arrays import package_of

_BUILTINS = {"range": range, "len": len, "list": list, "tuple": tuple}


@dataclass(eq=False)
class _Image:
    """The given image, after some transforms. To look at it is an error."""

    _steps: tuple[Any, ...]
    _unused: set[_Image]  # among all results

    def then(self, transforms: list[Any]) -> _Image:
        result = _Image((*self.steps(), *transforms), self._unused)
        self._unused.add(result)
        return result

    def steps(self) -> list[Any]:
        """A result that is used twice would share its draws, which views do not."""
        if self._steps:
            self._unused.remove(self)
        return list(self._steps)

    def __bool__(self) -> NoReturn:
        raise TypeError


class _Holder:
    """Stands for `self`, whose attributes can only be read."""

    __slots__ = ("_read",)

    def __init__(self, owner: Any) -> None:
        self._read = dict(vars(owner))

    def __getattr__(self, name: str) -> Any:
        return _stand_in(self._read[name])


def _stand_in(value: Any) -> Any:
    if type(value) in (list, tuple):
        return tuple(map(_stand_in, value))
    if value is None or type(value) in (int, bool):
        return value
    if not callable(value):
        raise TypeError
    return lambda image: image.then(_single(value))


def _single(transform: Any) -> list[Any]:
    views, container = unwrap(transform)
    return [transform] if container else views


def unwrap(transform: Any) -> tuple[list[Any], type | None]:
    """The transform of each view, and the type that holds the views if there is one."""
    call = inspect.getattr_static(type(transform), "__call__", None)
    has_rules = package_of(transform) in ("hpcload", "torchvision", "timm")
    if has_rules or not inspect.isfunction(call) or may_stray(call.__code__):
        return [transform], None
    if _BUILTINS.keys() & call.__globals__.keys():
        return [transform], None
    try:
        alone = FunctionType(call.__code__, {"__builtins__": _BUILTINS})
        image = _Image((), set())
        result = alone(_Holder(transform), image)
        container = type(result) if type(result) in (list, tuple) and result else None
        views = [view.steps() for view in (result if container else [result])]
    except Exception:
        return [transform], None
    return ([transform], None) if image._unused else (views, container)  # called for its effect


def may_stray(code: Any) -> bool:
    """Whether it could catch a stand-in's refusal, or keep something for the next call."""
    names = {each.opname for each in dis.get_instructions(code)}
    catches = names & {"SETUP_FINALLY", "POP_EXCEPT", "STORE_GLOBAL", "STORE_ATTR"}
    return bool(catches) or any(map(may_stray, filter(inspect.iscode, code.co_consts)))
