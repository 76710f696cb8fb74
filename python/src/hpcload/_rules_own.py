"""Rules for those of hpcload.transforms that are not torchvision's in all but their home."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from hpcload import _native
from hpcload._native import positive
from hpcload._recipe import Op, Recipe, numbers, op
from hpcload._rules import (
    Context,
    Rule,
    interpolation_name,
    levels,
    pair,
    positive_range,
    rule,
    size_members,
    with_chance,
)
from hpcload._rules_torchvision import random_resized_crop, resize, resizing

RULES: dict[str, Rule] = {}


def _flip_chance(t: Any) -> float:
    flip = t.flip.item() if hasattr(t.flip, "item") else t.flip
    if flip is True:
        return 0.5
    if not isinstance(flip, (int, float, type(None))):
        raise TypeError(f"flip is True, False or a chance from 0.0 to 1.0, not {flip!r}")
    if isinstance(flip, int) and flip == 1:
        # To mirror every image is of use at test time, but not after a random crop.
        if type(t).__name__ == "RandomResizedCrop":
            return 0.5
        raise ValueError("flip=1 could mean half of the images (flip=True) or all (flip=1.0)")
    return float(flip or 0)


def _crop(
    t: Any, context: Context, ops: list[Op], name: str | None, **members: Any
) -> list[Op] | Recipe:
    """At the start it is the library's `transform`, whose draws a seed has always stood for."""
    if not name or context.recipe != Recipe() or resizing(t, context) != "bilinear":
        return ops + with_chance(_flip_chance(t), op("horizontal_flip"))
    members |= size_members(t.size)
    members |= {"transform": _native.TRANSFORMS.index(name), "flip_chance": _flip_chance(t)}
    return replace(context.recipe, first=tuple(members.items()))


@rule(RULES, "RandomResizedCrop", "size scale ratio flip interpolation")
def _random_resized_crop(t: Any, context: Context) -> list[Op] | Recipe:
    ranges = {name: positive_range(name, getattr(t, name)) for name in ("scale", "ratio")}
    ops = random_resized_crop(t, context)
    assert isinstance(ops, list)
    return _crop(t, context, ops, "random_resized_crop", **ranges)


@rule(RULES, "CenterCrop", "size resize flip interpolation")
def _center_crop(t: Any, context: Context) -> list[Op] | Recipe:
    shorter = positive("resize", t.resize)
    ops = [resize(shorter, None, resizing(t, context))] if shorter else []
    ops.append(op("center_crop", **size_members(t.size)))
    return _crop(t, context, ops, "center_crop", resize=shorter)


@rule(RULES, "Resize", "size flip interpolation max_size")
def _resize(t: Any, context: Context) -> list[Op] | Recipe:
    stretches = len(numbers(t.size)) == 2 and t.max_size is None
    ops = [resize(t.size, t.max_size, resizing(t, context))]
    return _crop(t, context, ops, "resize" if stretches else None)


@rule(RULES, "PillowBlur", "radius p")
def _pillow_blur(t: Any, context: Context) -> list[Op]:
    radius = pair("radius", t.radius)
    return with_chance(t.p, op("pillow_blur", amount=radius)) if any(radius) else []


@rule(RULES, "TimmRandAugment", "magnitude magnitude_std increasing num_layers interpolation fill")
def _timm_rand_augment(t: Any, context: Context) -> list[Op]:
    augment = op(
        "timm_rand_augment",
        count=t.num_layers,
        magnitude=t.magnitude,
        has_magnitude=True,
        magnitude_std=t.magnitude_std,
        increasing=bool(t.increasing),
        interpolation=interpolation_name(t.interpolation),
        fill=levels(t.fill),
        mask_fill=t.mask_fill,
    )
    return [augment] if t.num_layers else []
