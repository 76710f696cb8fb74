"""Rules for torchvision's transforms, v1 and v2. SHARED ones serve hpcload's own of that name."""

from __future__ import annotations

import math
import sys
from dataclasses import replace
from typing import Any

import numpy as np

from hpcload._recipe import Obstacle, Op, Recipe, numbers, op
from hpcload._rules import (
    Context,
    Rule,
    choice,
    dtype_name,
    interpolation_name,
    levels,
    pair,
    positive_range,
    rule,
    size_members,
    with_chance,
)

SHARED: dict[str, Rule] = {}
RULES = {"Compose": Rule("transforms", lambda t, at: at.then_all(t.transforms), True)}
MODULES = {"Sequential": Rule("", lambda t, at: at.then_all(t), True)}
PRESETS: dict[str, Rule] = {}

_FILLS = " fill _fill"
_POLICY = " interpolation" + _FILLS
_POLICY_MOVES = (
    *("ShearX", "ShearY", "TranslateX", "TranslateY", "Rotate", "Brightness", "Color", "Contrast"),
    *("Sharpness", "Posterize", "Solarize", "AutoContrast", "Equalize"),
)
_PLAIN = {
    "RandomHorizontalFlip": "horizontal_flip",
    "RandomVerticalFlip": "vertical_flip",
    "RandomGrayscale": "grayscale",
    "RandomEqualize": "equalize",
    "RandomAutocontrast": "autocontrast",
    "RandomInvert": "invert",
}


def _by_type(table: dict[Any, Any], context: Context) -> tuple[Any, Any]:
    """The entries for an image and a mask, where v2 takes a dict by the type of its input."""
    kinds = {
        (k.__module__.partition(".")[0], k.__name__): v for k, v in table.items() if k != "others"
    }
    images = (
        [("torchvision", "Image"), ("torch", "Tensor")] if context.on_tensor else [("PIL", "Image")]
    )
    others = table.get("others")
    entries = [kinds[kind] for kind in images if kind in kinds] or [others]
    if entries[0] != entries[-1]:
        raise Obstacle("it treats a plain tensor and an Image differently")
    return entries[0], kinds.get(("torchvision", "Mask"), others)


def _given_fills(t: Any, context: Context) -> tuple[Any, Any]:
    if context.family == "v2":
        return _by_type(t._fill, context)
    return t.fill, getattr(t, "mask_fill", t.fill)


def _fills(t: Any, context: Context) -> dict[str, Any]:
    image, mask = _given_fills(t, context)
    alike = set(numbers(mask or 0))
    return {"fill": levels(image), "mask_fill": float(alike.pop()) if len(alike) == 1 else 0.0}


def resizing(t: Any, context: Context) -> str:
    name = interpolation_name(t.interpolation)
    if not context.on_tensor or context.family == "own" or name == "nearest-exact":
        return name.removesuffix("-exact")
    if name == "nearest":
        return "nearest_floor"
    antialias = getattr(t, "antialias", True) is True
    if name == "bilinear":
        return name if antialias else "bilinear_aliased"
    if name == "bicubic" and antialias and context.family == "v2":
        return name
    raise Obstacle(f"this {name} filter differs on a tensor: resize before the image becomes one")


def _floors_masks(t: Any, context: Context) -> bool:
    return context.family == "v2" and interpolation_name(t.interpolation) != "nearest-exact"


def _warping(t: Any, context: Context, default_fill: int | None = 0) -> dict[str, Any]:
    name = interpolation_name(t.interpolation).removesuffix("-exact")
    members = _fills(t, context)
    members |= {"interpolation": name, "v2": context.family == "v2"}
    if context.on_tensor and name != "nearest" and context.family != "own":
        # Its edges fade once without a fill, and twice with one. A policy's zeros stand for none.
        means_zero = context.family == "v1" and default_fill == 0  # which turns None into 0
        has_fill = means_zero or _given_fills(t, context)[0] is not None
        if name != "bilinear" or (not any(members["fill"]) and has_fill != (default_fill == 0)):
            raise Obstacle("with this filter and fill it differs on a tensor: put it before")
    if getattr(t, "center", None) is not None:
        members |= {"center": pair("center", t.center), "has_center": True}
    return members


def _sides(padding: Any) -> tuple[int, ...]:
    given = numbers(padding or 0)
    if len(given) not in (1, 2, 4):
        raise ValueError(f"padding has 1, 2 or 4 numbers, not {len(given)}")
    return given * (4 // len(given))


def _around(centre: float, given: Any, least: float = -math.inf) -> tuple[float, ...]:
    """A range, or one number for how far it reaches either way."""
    values = tuple(map(float, numbers(given or 0)))
    if len(values) == 1:
        return max(centre - values[0], least), centre + values[0]
    return values


def _ratio(t: Any) -> tuple[float, ...]:
    """v2 draws from a copy, which an assignment to `ratio` does not reach."""
    ratio = positive_range("ratio", t.ratio)
    used = [math.exp(x) for x in numbers(t._log_ratio)] if hasattr(t, "_log_ratio") else ratio
    return ratio if all(math.isclose(*x, rel_tol=1e-5) for x in zip(ratio, used)) else tuple(used)


# ---- Groups ----


@rule(SHARED, "RandomApply", "transforms p")
def _apply(t: Any, context: Context) -> list[Op]:
    return with_chance(t.p, context.branch(list(t.transforms)))


@rule(SHARED, "RandomChoice", "transforms p")
def _choice(t: Any, context: Context) -> list[Op]:
    return [choice([context.branch(each) for each in t.transforms], t.p)]


@rule(SHARED, "RandomOrder", "transforms")
def _order(t: Any, context: Context) -> list[Op]:
    return [op("random_order", *map(context.branch, t.transforms))]


@rule(RULES, "Identity ToPureTensor")
@rule(MODULES, "Identity")
def _nothing(t: Any, context: Context) -> list[Op]:
    return []


# ---- Geometry ----


def resize(size: Any, max_size: int | None, interpolation: str) -> Op:
    if size is not None and len(numbers(size)) != 1:
        members = size_members(size)
    else:
        members = {"shorter": (0 if size is None else size_members(size)["width"],) * 2}
    return op("resize", **members, max_size=max_size or 0, interpolation=interpolation)


@rule(RULES, "Resize", "size max_size interpolation antialias")
def _resize(t: Any, context: Context) -> list[Op]:
    return [resize(t.size, t.max_size, resizing(t, context)).having(v2=_floors_masks(t, context))]


@rule(SHARED, "RandomResize", "min_size max_size interpolation antialias")
def _random_resize(t: Any, context: Context) -> list[Op]:
    if not 0 < t.min_size < t.max_size:
        raise ValueError("RandomResize needs 0 < min_size < max_size")
    members = {"interpolation": resizing(t, context), "v2": _floors_masks(t, context)}
    return [op("resize", shorter=(t.min_size, t.max_size - 1), **members)]


@rule(RULES, "CenterCrop", "size")
def _center_crop(t: Any, context: Context) -> list[Op]:
    return [op("center_crop", **size_members(t.size))]


@rule(RULES, "RandomResizedCrop", "size scale ratio _log_ratio interpolation antialias")
def random_resized_crop(t: Any, context: Context) -> list[Op]:
    ranges = {"scale": positive_range("scale", t.scale), "ratio": _ratio(t)}
    members = size_members(t.size) | {"v2": context.family == "v2"}
    return [op("random_resized_crop", **members, **ranges, interpolation=resizing(t, context))]


@rule(SHARED, "Pad", "padding padding_mode" + _FILLS)
def _pad(t: Any, context: Context) -> list[Op]:
    return [op("pad", padding=_sides(t.padding), padding_mode=t.padding_mode, **_fills(t, context))]


@rule(SHARED, "RandomCrop", "size padding pad_if_needed padding_mode" + _FILLS)
def _random_crop(t: Any, context: Context) -> list[Op]:
    sides = _sides(t.padding)
    members = _fills(t, context) | {"padding_mode": t.padding_mode}
    crop = op("random_crop", **size_members(t.size), pad_if_needed=bool(t.pad_if_needed), **members)
    if context.family == "v2":  # which keeps left, right, top and bottom
        return [crop.having(padding=(sides[0], sides[2], sides[1], sides[3]))]
    if t.pad_if_needed and t.padding_mode != "constant":  # v1 then mirrors what it has added
        return [op("pad", padding=sides, **members), crop]
    return [crop.having(padding=sides)]


@rule(SHARED, "RandomRotation", "degrees interpolation expand center" + _FILLS)
def _rotation(t: Any, context: Context) -> list[Op]:
    members = _warping(t, context)
    return [op("rotate", amount=_around(0, t.degrees), expand=bool(t.expand), **members)]


@rule(SHARED, "RandomAffine", "degrees translate scale shear interpolation center" + _FILLS)
def _affine(t: Any, context: Context) -> list[Op]:
    members = _warping(t, context) | {
        "amount": _around(0, t.degrees),
        "translate": pair("translate", t.translate or 0),
        "scale": positive_range("scale", t.scale or (1, 1)),
        "shear": _around(0, t.shear),
    }
    return [op("affine", **members)]


# ---- Colour ----


@rule(SHARED, " ".join(_PLAIN), "p")
def _plain(t: Any, context: Context) -> list[Op]:
    return with_chance(t.p, op(_PLAIN[type(t).__name__]))


@rule(SHARED, "RandomSolarize", "threshold p")
def _solarize(t: Any, context: Context) -> list[Op]:
    return with_chance(t.p, op("solarize", amount=pair("threshold", max(t.threshold, 0))))


@rule(SHARED, "RandomPosterize", "bits p")
def _posterize(t: Any, context: Context) -> list[Op]:
    return with_chance(t.p, op("posterize", amount=pair("bits", t.bits)))


@rule(SHARED, "RandomAdjustSharpness", "sharpness_factor p")
def _sharpness(t: Any, context: Context) -> list[Op]:
    return with_chance(t.p, op("sharpness", amount=pair("sharpness_factor", t.sharpness_factor)))


@rule(SHARED, "ColorJitter", "brightness contrast saturation hue")
def _jitter(t: Any, context: Context) -> list[Op]:
    factors = ("brightness", "contrast", "saturation")
    ops = [op(name, amount=_around(1, getattr(t, name), 0)) for name in factors if getattr(t, name)]
    ops += [op("hue", amount=_around(0, t.hue))] if t.hue else []
    return [op("random_order", *ops)]


@rule(SHARED, "Grayscale", "num_output_channels")
def _grayscale(t: Any, context: Context) -> list[Op]:
    return [op("grayscale", channels=t.num_output_channels)]


@rule(SHARED, "GaussianBlur", "kernel_size sigma")
def _blur(t: Any, context: Context) -> list[Op]:
    width, height = size_members(t.kernel_size).values()
    sigma = positive_range("sigma", pair("sigma", t.sigma))
    return [op("gaussian_blur", width=width, height=height, amount=sigma)]


@rule(SHARED, "RandomErasing", "p scale ratio _log_ratio value inplace")
def _erasing(t: Any, context: Context) -> list[Op]:
    if context.family == "v1":
        context.need_tensor()
    erase = op("erase", scale=positive_range("scale", t.scale), ratio=_ratio(t))
    if not (t.value is None or isinstance(t.value, str)):
        return with_chance(t.p, erase.having(fill=levels(t.value)))
    if not context.recipe.is_float:
        raise Obstacle("its noise needs floats: put it after Normalize")
    return with_chance(t.p, erase.having(noise="per_pixel"))


# ---- Policies ----


def _policy(kind: str, t: Any, context: Context, **members: Any) -> list[Op]:
    space = getattr(t, "_AUGMENTATION_SPACE", None)
    if space is not None and (
        tuple(name for name in space if name not in ("Identity", "Invert")) != _POLICY_MOVES
        or len(space) != len(_POLICY_MOVES) + 1
        or any(not entry[0].__module__.startswith("torchvision.") for entry in space.values())
    ):
        raise Obstacle("its table of operations was edited")
    members |= _warping(t, context, default_fill=None)
    return [op(kind, **members)]


@rule(SHARED, "RandAugment", "num_ops magnitude num_magnitude_bins" + _POLICY)
def _rand_augment(t: Any, context: Context) -> list[Op]:
    members = {"count": t.num_ops, "bins": t.num_magnitude_bins, "magnitude": t.magnitude}
    return _policy("rand_augment", t, context, **members, has_magnitude=True) if t.num_ops else []


@rule(SHARED, "TrivialAugmentWide", "num_magnitude_bins" + _POLICY)
def _trivial_augment(t: Any, context: Context) -> list[Op]:
    return _policy("trivial_augment", t, context, bins=t.num_magnitude_bins)


@rule(SHARED, "AutoAugment", "policy policies _policies" + _POLICY)
def _auto_augment(t: Any, context: Context) -> list[Op]:
    pairs = getattr(t, "policies", getattr(t, "_policies", None))
    if context.family != "own" and pairs != t._get_policies(t.policy):
        raise Obstacle("its policies were edited")
    return _policy("auto_augment", t, context, name=getattr(t.policy, "value", t.policy))


# ---- Types ----


def to_tensor(context: Context) -> Recipe:
    default = dtype_name(sys.modules["torch"].get_default_dtype())
    recipe = replace(context.recipe, adds_channel=True)
    return context.recipe if context.on_tensor else recipe.as_floats(default, "default")


@rule(RULES, "ToTensor")
def _to_tensor(t: Any, context: Context) -> Recipe:
    if context.family == "v1":
        context.need_pillow()
    return to_tensor(context)


@rule(RULES, "PILToTensor ToImage")
def _to_bytes(t: Any, context: Context) -> Recipe:
    if context.family == "v1":
        context.need_pillow()
    return replace(context.recipe, output="tensor", adds_channel=True)


@rule(RULES, "ToPILImage", "mode")
def _to_pillow(t: Any, context: Context) -> Recipe:
    if context.family == "v1":
        context.need_tensor()
    if context.recipe.is_float or t.mode is not None:
        raise Obstacle("only bytes can become a Pillow image again, and in their own mode")
    return replace(context.recipe, output="pil", needs_bytes=True)


def _converted(context: Context, dtype: Any, scales: bool) -> Recipe:
    recipe = context.recipe
    if dtype is None or dtype_name(dtype) == recipe.dtype:
        return recipe
    if dtype_name(dtype) == "uint8":
        raise Obstacle("floats cannot become bytes again")
    return recipe.as_floats(dtype_name(dtype), "by_type" if scales else "none")


@rule(RULES, "ConvertImageDtype", "dtype")
def _convert(t: Any, context: Context) -> Recipe:
    context.need_tensor()
    return _converted(context, t.dtype, scales=True)


@rule(RULES, "ToDtype", "dtype scale")
def _to_dtype(t: Any, context: Context) -> Recipe:
    if not context.on_tensor and not context.lenient:
        return context.recipe
    tensors = replace(context, recipe=replace(context.recipe, output="tensor"))
    image, mask = _by_type(t.dtype, tensors) if isinstance(t.dtype, dict) else (t.dtype, None)
    recipe = _converted(context, image, t.scale)
    return recipe if mask is None else replace(recipe, mask_dtype=dtype_name(mask))


def _per_channel(values: Any) -> Any:
    array = np.array(numbers(values))
    if array.ndim > 1 and array.shape[-2:] != (1, 1):
        raise Obstacle("its mean and std must have one number for each channel, not each pixel")
    return array.ravel()


@rule(SHARED, "Normalize", "mean std inplace")
def _normalize(t: Any, context: Context) -> Recipe:
    if not (context.recipe.is_float or context.lenient or context.family == "own"):
        raise Obstacle("it takes floats: put ToTensor or ToDtype before it")
    return context.recipe.normalized(_per_channel(t.mean), _per_channel(t.std))


@rule(PRESETS, "ImageClassification", "crop_size resize_size mean std interpolation antialias")
def _pretrained(t: Any, context: Context) -> Recipe:
    """What `weights.transforms()` gives."""
    context.need_pillow()
    ops = (
        resize(t.resize_size, None, resizing(t, context)),
        op("center_crop", **size_members(t.crop_size)),
    )
    return replace(context.recipe, ops=context.recipe.ops + ops).normalized(t.mean, t.std)
