"""What a transform is compiled to: the library's operations, and what becomes of their result."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from hpcload import _native


class Obstacle(Exception):
    """Why the transform at hand cannot be compiled. The compiler adds which it is."""


def repeat(what: str, values: Any, count: int) -> tuple[Any, ...]:
    """One value stands for all."""
    given = numbers(values)
    if len(given) not in (1, count):
        raise ValueError(f"{what} has {len(given)} numbers where {count} or one are needed")
    return given * (count // len(given))


def numbers(values: Any) -> tuple[Any, ...]:
    """From a number, a sequence, an array or a tensor."""
    values = values.tolist() if hasattr(values, "tolist") else values
    if not isinstance(values, Iterable):
        return (values,)
    return tuple(value.item() if hasattr(value, "item") else value for value in values)


@dataclass(frozen=True)
class Op:
    """A struct hpcload_op. Enums are given by name."""

    kind: str
    members: tuple[tuple[str, Any], ...] = ()
    ops: tuple[Op, ...] = ()

    def get(self, member: str, default: Any = None) -> Any:
        return dict(self.members).get(member, default)

    def having(self, **members: Any) -> Op:
        return replace(self, members=tuple(sorted((dict(self.members) | members).items())))

    def to_native(self) -> _native.Op:
        members = dict(self.members)
        for name in members.keys() & _native.OP_ENUMS.keys():
            members[name] = _native.enum_value(name, members[name], _native.OP_ENUMS[name])
        if "name" in members:
            members["name"] = members["name"].encode()
        return _native.Op(kind=_native.OP_KINDS.index(self.kind), **members, **listed(self.ops))


def op(kind: str, *ops: Op, **members: Any) -> Op:
    return Op(kind, ops=ops).having(**members)


def listed(ops: Sequence[Op]) -> dict[str, Any]:
    if not ops:
        return {}
    array = (_native.Op * len(ops))(*(each.to_native() for each in ops))
    return {"ops": ctypes.cast(array, ctypes.POINTER(_native.Op)), "op_count": len(ops)}


def walk(ops: Iterable[Op]) -> Iterator[Op]:
    for each in ops:
        yield each
        yield from walk(each.ops)


def _refill(ops: Iterable[Op], change: Callable[[int, float], float]) -> tuple[Op, ...]:
    """The library erases last, so a fill goes through whatever is done after it."""

    def refilled(each: Op) -> Op:
        if each.kind != "erase":
            return replace(each, ops=_refill(each.ops, change))
        if each.get("noise"):
            raise Obstacle("it would change the noise that erasing leaves: erase after it")
        return each.having(fill=tuple(change(*entry) for entry in enumerate(each.get("fill"))))

    return tuple(map(refilled, ops))


@dataclass(frozen=True)
class Recipe:
    """A compiled transform, or while compiling, the part up to the object at hand."""

    ops: tuple[Op, ...] = ()
    output: Literal["pil", "tensor", "numpy"] = "pil"  # what the original returns
    dtype: str = "uint8"
    layout: Literal["NCHW"] = "NCHW"
    scaling: Literal["default", "none", "by_type"] = "default"
    normalize: tuple[tuple[float, ...], tuple[float, ...]] | None = None
    mask_dtype: str | None = None
    refuse_grey16: bool = False
    adds_channel: bool = False  # to an array of [H, W], as ToTensor does
    needs_bytes: bool = False  # since a Pillow image is made of the array
    # Members of the library's image options, for a first crop that it has as a `transform`.
    first: tuple[tuple[str, Any], ...] = ()

    @property
    def is_float(self) -> bool:
        return self.dtype != "uint8"

    @property
    def is_random(self) -> bool:
        """In doubt it is."""
        return bool(self.first) or not all(
            each.kind in ("sequence", "resize", "center_crop", "pad", "grayscale")
            and not each.get("chance")
            and each.get("interpolation") != "random"
            and len(set(each.get("shorter", ()))) < 2
            for each in walk(self.ops)
        )

    def as_floats(self, dtype: str, scaling: Literal["default", "none", "by_type"]) -> Recipe:
        if dtype not in ("float32", "float16", "bfloat16"):
            raise Obstacle(f"images can be uint8, float32, float16 or bfloat16, but not {dtype}")
        if self.is_float:
            return replace(self, dtype=dtype)
        ops = self.ops if scaling == "none" else _refill(self.ops, lambda _, fill: fill / 255)
        return replace(self, ops=ops, output="tensor", dtype=dtype, scaling=scaling)

    def normalized(self, mean: Any, std: Any) -> Recipe:
        if self.normalize is not None:
            raise Obstacle("the images are normalised twice")
        count = max(len(numbers(mean)), len(numbers(std)))
        means, stds = (tuple(map(float, repeat(*x, count))) for x in (("mean", mean), ("std", std)))
        if not count or 0 in stds:
            raise ValueError("std cannot be zero or empty")
        floats = self if self.is_float else self.as_floats("float32", "default")
        ops = _refill(floats.ops, lambda c, fill: (fill - means[c % count]) / stds[c % count])
        return replace(floats, ops=ops, normalize=(means, stds))

    def members(self) -> dict[str, Any]:
        """Those of the library's image options, but for the type."""
        members = dict(self.first) | listed(self.ops)
        members["scaling"] = _native.SCALINGS.index(self.scaling)
        for name in ("refuse_grey16", "adds_channel", "needs_bytes"):
            members[name] = getattr(self, name)
        if self.normalize is not None:
            count = members["mean_count"] = len(self.normalize[0])
            members["means"], members["stds"] = (
                (ctypes.c_float * count)(*values) for values in self.normalize
            )
        return members
