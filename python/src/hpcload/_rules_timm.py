"""Rules for timm's transforms. Its policies are compiled from the operations that they hold."""

from __future__ import annotations

import math
import sys
from dataclasses import replace
from typing import Any

from hpcload import _native
from hpcload._recipe import Obstacle, Op, Recipe, op
from hpcload._rules import (
    Context,
    Rule,
    choice,
    dtype_name,
    interpolation_name,
    levels,
    positive_range,
    rule,
    size_members,
    with_chance,
)
from hpcload._rules_torchvision import random_resized_crop, to_tensor

RULES: dict[str, Rule] = {}

rule(RULES, "RandomResizedCropAndInterpolation", "size scale ratio interpolation")(
    random_resized_crop
)


@rule(RULES, "CenterCropOrPad", "size fill padding_mode")
def _center_crop(t: Any, context: Context) -> list[Op]:
    size = size_members(t.size)
    return [op("center_crop", **size, fill=levels(t.fill), padding_mode=t.padding_mode)]


@rule(RULES, "TrimBorder", "border_size")
def _trim(t: Any, context: Context) -> list[Op]:
    return [op("pad", padding=(-t.border_size,) * 4)]


@rule(
    RULES,
    "AugmentOp",
    "name aug_fn level_fn prob magnitude hparams kwargs magnitude_std magnitude_max",
)
def _augment(t: Any, context: Context) -> list[Op]:
    context.need_pillow()
    tables = sys.modules[type(t).__module__]
    if (
        t.name not in _native.TIMM_MOVES
        or (t.aug_fn, t.level_fn) != (tables.NAME_TO_OP[t.name], tables.LEVEL_TO_ARG[t.name])
        or {t.aug_fn.__module__, getattr(t.level_fn, "func", t.level_fn or t.aug_fn).__module__}
        != {tables.__name__}
        or t.kwargs.keys() != {"fillcolor", "resample"}
    ):
        raise Obstacle(f"its operation {t.name!r} is unknown, or was edited")

    fill = t.kwargs["fillcolor"]
    members: dict[str, Any] = {
        "name": t.name,
        "magnitude": float(t.magnitude),
        "has_magnitude": True,
        "magnitude_std": max(float(t.magnitude_std), 0.0),
        "magnitude_max": float(t.magnitude_max or 0),
        "interpolation": interpolation_name(t.kwargs["resample"]),
        "fill": levels(fill),
    }
    if t.name.startswith("Translate"):
        relative = t.name.endswith("Rel")
        reach = t.hparams.get("translate_pct", 0.45) if relative else t.hparams["translate_const"]
        if not reach:
            return []
        members |= {"translate": (reach, reach)} if relative else {"max_size": reach}
    return with_chance(min(t.prob, 1), op("timm_augment", **members))


@rule(RULES, "RandAugment", "ops num_layers choice_weights")
def _rand_augment(t: Any, context: Context) -> list[Op]:
    # A proof of the whole stands for its parts, which are many.
    ops = [replace(context, proves=False).branch(each) for each in t.ops]
    distinct = t.choice_weights is not None
    chosen = choice(ops, t.choice_weights, count=t.num_layers, distinct=distinct)
    return [chosen] if t.num_layers else []


@rule(RULES, "AutoAugment", "policy")
def _auto_augment(t: Any, context: Context) -> list[Op]:
    return [choice([replace(context, proves=False).branch(list(each)) for each in t.policy], None)]


@rule(
    RULES,
    "RandomErasing",
    "probability min_area max_area log_aspect_ratio min_count max_count num_splits mode "
    "rand_color per_pixel device",
)
def _erasing(t: Any, context: Context) -> list[Op]:
    context.need_tensor()
    erase = op(
        "erase",
        scale=positive_range("the area", (t.min_area, t.max_area)),
        ratio=tuple(sorted(map(math.exp, t.log_aspect_ratio))),
        min_count=t.min_count,
        count=t.max_count,
    )
    if not 1 <= t.min_count <= t.max_count <= _native.MAX_ERASED_BOXES:
        raise Obstacle(f"it must erase from 1 to {_native.MAX_ERASED_BOXES} boxes")
    if not (t.per_pixel or t.rand_color):
        return with_chance(t.probability, erase.having(fill=levels(0)))
    if not context.recipe.is_float:
        raise Obstacle("its noise needs floats: put it after Normalize")
    return with_chance(t.probability, erase.having(noise="per_pixel" if t.per_pixel else "per_box"))


@rule(RULES, "MaybeToTensor")
def _maybe_to_tensor(t: Any, context: Context) -> Recipe:
    return to_tensor(context)


@rule(RULES, "MaybePILToTensor")
def _maybe_to_bytes(t: Any, context: Context) -> Recipe:
    return replace(context.recipe, output="tensor")


@rule(RULES, "ToNumpy")
def _to_numpy(t: Any, context: Context) -> Recipe:
    context.need_pillow()
    return replace(context.recipe, output="numpy")


@rule(RULES, "ToTensor", "dtype")
def _to_unscaled(t: Any, context: Context) -> Recipe:
    context.need_pillow()
    if dtype_name(t.dtype) == "uint8":
        return replace(context.recipe, output="tensor")
    return context.recipe.as_floats(dtype_name(t.dtype), "none")
