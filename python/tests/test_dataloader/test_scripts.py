"""Whole training scripts, with only the import changed."""

from pathlib import Path

import numpy as np
import pytest

from support import noise, save_image

VISION = "--data-path={} -b8 -j2 --epochs=6 --train-crop-size=16 --val-crop-size=16 "
VISION += "--val-resize-size=18"
TIMM = "--data-dir={} --batch-size=8 --workers=2 --epochs=6 --img-size=16 --num-classes=3 "
TIMM += "--aa=rand-m9-mstd0.5-inc1 --aug-repeats=3 --reprob=0.25"


@pytest.fixture(scope="module")
def colours(tmp_path_factory):
    """Reddish, greenish and bluish JPEGs of many sizes."""
    folder = tmp_path_factory.mktemp("colours")
    for i in range(72):
        pixels = noise(i, 24 + i % 7, 30 - i % 5, 3) // 4 + np.uint8(np.eye(3)[i % 3] * 160)
        save_image(folder / ("train" if i < 48 else "val") / f"{i % 3}" / f"{i}.jpg", pixels)
    return folder


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("vision_kind", VISION),
        ("vision_kind", VISION + " --use-v2 --auto-augment=ra --interpolation=bicubic"),
        ("timm_kind", TIMM),
        ("timm_kind", TIMM + " --no-prefetcher"),
    ],
    ids=["torchvision", "torchvision-v2", "timm", "timm-no-prefetcher"],
)
def test_it_learns_natively(colours, name, arguments):
    text = (Path(__file__).parents[1] / "scripts" / f"{name}.py").read_text()
    names = {}
    exec(text.replace("from torch.utils.data import", "from hpcload import"), names)
    accuracy, loaders = names["main"](arguments.format(colours).split())
    assert accuracy == 1
    assert all(loader.native for loader in loaders)
