"""Compiles a user's transform into a Recipe, or says what stands in the way.

An object is known by its exact type, since a subclass may do anything. Its attributes must be the
ones that its rule knows, and if its library is a version that nobody has checked, the rule is first
proved on a sample. Nothing here imports torch: the objects come from modules that are loaded.
"""

from __future__ import annotations

import sys
from dataclasses import replace
from typing import Any, Literal

from hpcload import _proof, _rules_own, _rules_timm, _rules_torchvision
from hpcload._errors import UnsupportedTransform
from hpcload._recipe import Obstacle, Op, Recipe, walk
from hpcload._rules import Context, Rule

Given = Literal["pil", "uint8", "float", "any"]

# Where each family's classes are found, and their rules by name.
_FAMILIES: tuple[tuple[str, str, dict[str, Rule]], ...] = (
    ("own", "hpcload.transforms", _rules_torchvision.SHARED | _rules_own.RULES),
    ("v1", "torchvision.transforms", _rules_torchvision.SHARED | _rules_torchvision.RULES),
    ("v2", "torchvision.transforms.v2", _rules_torchvision.SHARED | _rules_torchvision.RULES),
    ("v1", "torchvision.transforms._presets", _rules_torchvision.PRESETS),
    ("v1", "torch.nn", _rules_torchvision.MODULES),
    ("timm", "timm.data.transforms", _rules_timm.RULES),
    ("timm", "timm.data.auto_augment", _rules_timm.RULES),
    ("timm", "timm.data.random_erasing", _rules_timm.RULES),
)
_METHODS = ("__call__", "forward", "transform", "get_params", "make_params", "_augmentation_space")
# What commutes, to within a level, with the step from bytes to floats, and with normalising.
_LINEAR = {
    *("sequence", "random_choice", "random_order", "horizontal_flip", "vertical_flip", "pad"),
    *("resize", "center_crop", "random_crop", "random_resized_crop", "rotate", "affine"),
    *("gaussian_blur", "erase"),
}


def compile_transform(transform: Any, given: Given = "pil") -> Recipe:
    """Raises UnsupportedTransform, or ValueError for arguments that make no sense.

    `given` is what a data set would hand the transform: a Pillow image, or a tensor of bytes or of
    floats. "any" is a Pillow image, but floats and normalising need no conversion before them.
    """
    if isinstance(transform, Recipe):
        return transform
    start = Recipe() if given in ("pil", "any") else Recipe(output="tensor")
    if given == "float":
        start = start.as_floats("float32", "none")
    if transform is None:
        return start
    return _add(transform, Context("own", start, lenient=given == "any", add=_add, proves=True))


def _add(transform: Any, context: Context) -> Recipe:
    """The recipe so far, followed by `transform`."""
    if type(transform) in (list, tuple):
        return context.then_all(transform)
    try:
        family, rule = _find_rule(transform)
        context = replace(context, family=family)
        _check_state(transform, rule)
        result = rule.compile(transform, context)
        recipe = result if isinstance(result, Recipe) else _append(context.recipe, result)
        if context.proves and not rule.is_plain_list and not _proof.is_checked(transform):
            stage = replace(context.recipe, ops=(), first=(), normalize=None)
            alone = _add(transform, replace(context, recipe=stage, proves=False))
            _proof.prove(transform, stage, alone)
        return recipe
    except Obstacle as obstacle:
        raise UnsupportedTransform(transform, str(obstacle)) from None


def _find_rule(transform: Any) -> tuple[str, Rule]:
    kind = type(transform)
    for family, module, rules in _FAMILIES:
        exported = getattr(sys.modules.get(module), kind.__name__, None)
        if kind.__name__ in rules and exported is kind and kind.__module__.startswith(module):
            return family, rules[kind.__name__]
    if isinstance(transform, type):
        raise Obstacle("it is a class, not an instance: add the brackets")
    if kind.__module__.partition(".")[0] in ("torchvision", "timm") and kind.__name__ != "Lambda":
        raise Obstacle("it has no native form: leave it out, or keep torch's DataLoader")
    raise Obstacle(
        "only torchvision's, timm's and hpcload.transforms' own classes are known, not functions "
        "or subclasses: use those, or keep torch's DataLoader"
    )


def _check_state(transform: Any, rule: Rule) -> None:
    state, known = vars(transform), set(rule.attributes.split()) | {"mask_fill"}
    module = getattr(sys.modules.get("torch.nn"), "Module", None)
    if module and isinstance(transform, module):
        known |= vars(module()).keys()
    if unknown := sorted(state.keys() - known):
        raise Obstacle(f"its attribute {unknown[0]!r} is unknown, and may change what it does")
    if state.get("_forward_hooks") or state.get("_forward_pre_hooks"):
        raise Obstacle("it has a hook")
    for name in _METHODS:
        home = getattr(getattr(type(transform), name, None), "__module__", None)
        if home and home.partition(".")[0] not in ("torch", "torchvision", "timm", "hpcload"):
            raise Obstacle(f"its method {name} was replaced by one of {home}")


def _append(recipe: Recipe, ops: list[Op]) -> Recipe:
    if any(each.kind == "erase" for each in walk(recipe.ops)) and any(
        each.kind != "erase" and not each.ops for each in walk(ops)
    ):
        raise Obstacle("it follows erasing, which is done last: put it before")
    for each in walk(ops) if recipe.is_float else ():
        _check_on_floats(each, normalised=recipe.normalize is not None)
    if recipe.output != "pil":
        ops = [each if each.kind == "erase" else _on_tensor(each) for each in ops]
    return replace(recipe, ops=(*recipe.ops, *ops))


def _on_tensor(each: Op) -> Op:
    if each.kind in ("sequence", "random_choice", "random_order"):
        return replace(each, ops=tuple(map(_on_tensor, each.ops)))
    return each.having(as_tensor=True)


def _check_on_floats(each: Op, normalised: bool) -> None:
    """The library works on bytes, and makes floats last."""
    pads = each.kind in ("rotate", "affine", "center_crop") or (
        each.get("padding_mode") == "constant"
        and (any(each.get("padding", ())) or each.get("pad_if_needed"))
    )
    if (
        not (each.kind in _LINEAR or (each.kind == "grayscale" and not normalised))
        or each.get("interpolation") in ("bicubic", "lanczos", "random")
        or (pads and (normalised or any(each.get("fill", ()))))
    ):
        raise Obstacle(
            "on floats it gives other pixels than on bytes: put it before "
            + ("Normalize" if normalised and each.kind in _LINEAR else "ToTensor or ToDtype")
        )
