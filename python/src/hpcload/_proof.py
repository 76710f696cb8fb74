"""Holds a compiled transform against the original, for library versions that nobody has checked.

Both are run many times on one small image. The original's results must lie as close to the native
ones as further native ones do, which for a transform without chance means within a level, and must
be spread like them. Both sides are seeded, so every rank and each run gets the same verdict.
"""

from __future__ import annotations

import importlib
import random
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpcload._arrays import package_of
from hpcload._recipe import Obstacle, Recipe, op, walk

# The releases that python/tests has passed with, as the start of their version.
CHECKED = {"torchvision": ("0.14.", "0.28."), "timm": ("1.0.32.",)}

_DRAWS = 192  # of the original; the library's are five times as many
_SIDE = 32  # of the grid of pixels that are compared
_LEVELS = 1.5  # a smaller root-mean-square difference is none
_SIGMAS = 5

Results = NDArray[np.float32]
_verdicts: dict[tuple[type, Recipe, Recipe], str | None] = {}


def _version(transform: Any) -> tuple[str, str]:
    library = package_of(transform)
    return library, str(getattr(sys.modules[library], "__version__", "")).partition("+")[0]


def is_checked(transform: Any) -> bool:
    library, version = _version(transform)
    return library not in CHECKED or f"{version}.".startswith(CHECKED[library])


def prove(transform: Any, stage: Recipe, recipe: Recipe) -> None:
    """`recipe` is `transform` alone, compiled for an input that is as `stage` leaves it."""
    key = type(transform), stage, recipe
    if key not in _verdicts:
        _verdicts[key] = difference(transform, stage, recipe)
    if _verdicts[key]:
        library, version = _version(transform)
        checked = " or ".join(each.rstrip(".") for each in CHECKED[library])
        raise Obstacle(
            f"in {library} {version} {_verdicts[key]}: upgrade hpcload, or use {library} {checked}"
        )


def difference(
    transform: Callable[[Any], Any], stage: Recipe, recipe: Recipe, draws: int = _DRAWS
) -> str | None:
    """How the two differ, if they do."""
    sides = [each.get(side, 0) for each in walk(recipe.ops) for side in ("height", "width")]
    side = max([40, *sides])
    image = importlib.import_module("PIL.Image").fromarray(_picture(side + 8, side + 21))
    try:
        with _seeded():
            results = [transform(_as_given(image, stage)) for _ in range(draws)]
        theirs = np.stack([_on_grid(_as_array(result, recipe)) for result in results])
    except Exception as failure:
        return f"it fails on a sample, or gives another type ({failure})"
    ours = _run(image, recipe, 5 * draws)
    if theirs.shape[1:] != ours.shape[1:]:
        return "it gives another number of channels"
    level = (float(np.ptp(ours)) or 1) / 255 if recipe.is_float else 1
    alike = _are_alike(theirs.reshape(draws, -1) / level, ours.reshape(5 * draws, -1) / level)
    return None if alike else "it gives other pixels than the native form"


def _picture(height: int, width: int) -> NDArray[np.uint8]:
    """Without symmetry, with fine detail, and short of the full range."""
    y, x = np.mgrid[:height, :width] / max(height, width)
    waves = [np.sin(5 * x + 2 * y), np.cos(7 * y * (1 + x)), 2 * x * y - np.sin(11 * x * x) / 2]
    grain = np.random.default_rng(0).uniform(-20, 20, (height, width, 3))
    picture: NDArray[np.uint8] = (120 + 70 * np.stack(waves, 2) + grain).clip(9, 240).astype("u1")
    return picture


@contextmanager
def _seeded() -> Iterator[None]:
    torch = importlib.import_module("torch")
    states = random.getstate(), np.random.get_state(), torch.get_rng_state()
    try:
        random.seed(0)
        np.random.seed(0)
        torch.default_generator.manual_seed(0)
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
        torch.set_rng_state(states[2])


def _as_given(image: Any, stage: Recipe) -> Any:
    if stage.output == "pil":
        return image
    torch = sys.modules["torch"]
    tensor = torch.from_numpy(np.array(image)).permute(2, 0, 1).contiguous()
    if stage.is_float and stage.scaling != "none":
        tensor = tensor / 255
    return tensor.to(getattr(torch, stage.dtype))


def _as_array(result: Any, recipe: Recipe) -> Results:
    if recipe.output == "pil":
        return np.atleast_3d(np.asarray(result, np.float32)).transpose(2, 0, 1)
    if str(result.dtype).removeprefix("torch.") != recipe.dtype:
        raise TypeError(result.dtype)
    return np.asarray(result.float() if recipe.output == "tensor" else result, np.float32)


def _on_grid(planes: Results) -> Results:
    """Picks what a resize by nearest neighbour picks."""
    rows, columns = ((2 * np.arange(_SIDE) + 1) * n // (2 * _SIDE) for n in planes.shape[-2:])
    return planes[..., rows[:, None], columns]


def _run(image: Any, recipe: Recipe, draws: int) -> Results:
    loader_type = importlib.import_module("hpcload._loader").Loader  # which imports this
    if not any(each.kind == "erase" for each in walk(recipe.ops)):
        grid = op("resize", height=_SIDE, width=_SIDE, interpolation="nearest")
        recipe = replace(recipe, ops=(*recipe.ops, grid))
    recipe = replace(recipe, dtype="float32") if recipe.is_float else recipe
    settings = {"rank": 0, "world_size": 1, "seed": 0, "device": "cpu", "output": "numpy"}
    with tempfile.TemporaryDirectory() as folder:
        image.save(Path(folder, "sample.png"), compress_level=0)
        with loader_type(folder, 32, indices=[0] * draws, transform=recipe, **settings) as loader:
            return np.concatenate([_on_grid(batch) for batch in loader]).astype(np.float32)


def _are_alike(theirs: Results, ours: Results) -> bool:
    centre = ours.mean(0)
    theirs, further, known = (
        theirs - centre,
        ours[: len(theirs)] - centre,
        ours[len(theirs) :] - centre,
    )

    def measures(results: Results) -> list[Results]:
        squares = (results**2).sum(1)
        apart = squares[:, None] + (known**2).sum(1) - 2 * results @ known.T
        nearest = np.sqrt(apart.min(1).clip(0) / len(centre))
        quarters = results.reshape(len(results), 4, -1).mean(2).T
        return [nearest, np.sqrt(squares / len(centre)), *quarters]

    def is_above(a: Results, b: Results) -> bool:
        """Kolmogorov and Smirnov's test of one side, with an allowance for rounding."""
        shares = np.searchsorted(np.sort(b) + _LEVELS, np.sort(a)) / len(b)
        return bool((shares - np.arange(len(a)) / len(a)).max() > _SIGMAS * (0.5 / len(a)) ** 0.5)

    pairs = zip(measures(theirs), measures(further))
    return not any(is_above(a, b) or is_above(b, a) for a, b in pairs)
