"""What the rules for each library's transforms have in common."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Union

from hpcload._recipe import Obstacle, Op, Recipe, numbers, op, repeat

_PILLOW_FILTERS = ("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")
_OF_ARRAYS = "adds_channel", "needs_bytes"  # they stay set after a conversion there and back


@dataclass(frozen=True)
class Context:
    """Where in a transform an object stands."""

    family: str  # "own", "v1", "v2" or "timm"
    recipe: Recipe  # of all that comes before it
    lenient: bool
    add: Callable[[Any, Context], Recipe]
    proves: bool

    @property
    def on_tensor(self) -> bool:
        return self.recipe.output != "pil"

    def then_all(self, transforms: Iterable[Any]) -> Recipe:
        recipe = self.recipe
        for transform in transforms:
            recipe = self.add(transform, replace(self, recipe=recipe))
        return recipe

    def branch(self, transform: Any) -> Op:
        """One operation for a part that only some samples get."""
        start = replace(self.recipe, ops=(op("sequence"),))
        end = replace(self, recipe=start).then_all([transform])
        if replace(end, ops=start.ops, **{n: getattr(start, n) for n in _OF_ARRAYS}) != start:
            raise Obstacle("it converts or normalises only some of the images")
        return end.ops[1] if len(end.ops) == 2 else op("sequence", *end.ops[1:])

    def need_tensor(self) -> None:
        if not self.on_tensor and not self.lenient and self.family != "own":
            raise Obstacle("it takes a tensor, and is given a Pillow image")

    def need_pillow(self) -> None:
        if self.on_tensor:
            raise Obstacle("it takes a Pillow image, and is given a tensor")


# A rule gives the operations to add, or the whole new recipe.
Compile = Callable[[Any, Context], Union[list[Op], Recipe]]


@dataclass(frozen=True)
class Rule:
    attributes: str  # all that an instance may have
    compile: Compile
    is_plain_list: bool = False


def rule(table: dict[str, Rule], names: str, attributes: str = "") -> Callable[[Compile], Compile]:
    def register(function: Compile) -> Compile:
        table.update(dict.fromkeys(names.split(), Rule(attributes, function)))
        return function

    return register


def with_chance(p: float, each: Op) -> list[Op]:
    """To the library a chance of zero is the default, and means always."""
    if not 0 <= p <= 1:
        raise ValueError(f"a chance is from 0 to 1, not {p}")
    if p < 1 and each.get("chance"):
        each = op("sequence", each)
    return [each.having(chance=float(p)) if p < 1 else each] if p else []


def choice(ops: Sequence[Op], weights: Any, **members: Any) -> Op:
    weights = [1] * len(ops) if weights is None else numbers(weights)
    if len(weights) != len(ops):
        raise ValueError(f"there are {len(weights)} weights for {len(ops)} transforms")
    weighted = (each.having(weight=float(w)) for each, w in zip(ops, weights) if w)
    return op("random_choice", *weighted, **members)


def size_members(size: Any) -> dict[str, Any]:
    height, width = repeat("size", size, 2)
    if min(height, width) < 1:
        raise ValueError(f"size must be at least 1, not {min(height, width)}")
    return {"height": height, "width": width}


def pair(what: str, values: Any) -> tuple[float, ...]:
    return tuple(map(float, repeat(what, values, 2)))


def positive_range(what: str, values: Any) -> tuple[float, ...]:
    given = tuple(map(float, numbers(values)))
    if len(given) != 2 or given[1] <= 0:
        raise ValueError(f"{what} must be a range of positive numbers")
    return given


def interpolation_name(given: Any) -> str:
    """From torchvision's enum, Pillow's, or a name; timm has a pair for either."""
    if isinstance(given, (tuple, list)):
        names = sorted(map(interpolation_name, given))
        if names != ["bicubic", "bilinear"] and len(set(names)) != 1:
            raise Obstacle("it chooses between other filters than bilinear and bicubic")
        return names[0] if names[0] == names[-1] else "random"
    value = getattr(given, "value", given)
    return _PILLOW_FILTERS[value] if isinstance(value, int) else str(value)


def levels(fill: Any) -> tuple[float, ...]:
    return tuple(map(float, repeat("fill", 0 if fill is None else fill, 3)))


def dtype_name(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")
