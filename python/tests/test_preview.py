"""Contact sheets."""

import numpy as np
import pytest
from PIL import Image

import hpcload
from support import noise, save_image

SIDE, GAP = 96, 6


def tile(sheet, column=0, part=0, parts=1):
    left = GAP + column * (parts * (SIDE + 1) - 1 + GAP) + part * (SIDE + 1)
    return np.asarray(sheet)[GAP : GAP + SIDE, left : left + SIDE]


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_a_preview_shows_the_next_batch_without_its_normalising(classes, tmp_path, layout):
    def make(**options):
        crop = hpcload.RandomResizedCrop(SIDE, flip=True)
        return hpcload.Loader(classes, 2, True, transform=crop, seed=3, output="numpy", **options)

    loader = make(normalize=((0.1, 0.5, 0.9), (0.2, 0.3, 0.4)), layout=layout)
    batches, plain = iter(loader), iter(make(layout="NHWC"))
    next(batches), next(plain)
    state = loader.state_dict()
    loader.preview(tmp_path / "grid.png", samples=2)
    assert loader.state_dict() == state

    with Image.open(tmp_path / "grid.png") as sheet:
        images, labels = next(plain)
        assert np.array_equal([tile(sheet, 0), tile(sheet, 1)], images)
    assert np.array_equal(next(batches)[1], labels)
    assert [b[1].tolist() for b in batches] == [b[1].tolist() for b in plain]


def test_a_mask_colours_its_image_except_for_class_0(tmp_path):
    image, mask = noise(0, SIDE, SIDE, 3), np.zeros((SIDE, SIDE), np.uint8)
    mask[10:30], mask[50:, :20] = 1, 255
    save_image(tmp_path / "image.png", image)
    save_image(tmp_path / "mask.png", mask)
    fields = {"image": ["image.png"], "mask": hpcload.Field(["mask.png"], kind="mask")}
    sheet = hpcload.Loader(tmp_path, fields=fields, output="numpy").preview()
    assert np.array_equal(tile(sheet, parts=2), image)
    assert np.array_equal((tile(sheet, part=1, parts=2) != image).any(2), mask != 0)


def test_arrays_are_stretched_and_numbers_alone_are_refused(tmp_path):
    levels = noise(0, 1, SIDE, SIDE)
    np.save(tmp_path / "x.npy", levels[None] * 3.0 - 70)
    sheet = hpcload.Loader(tmp_path / "x.npy", output="numpy").preview()
    assert np.array_equal(tile(sheet)[..., 0], levels[0])

    np.save(tmp_path / "y.npy", np.arange(4))
    with pytest.raises(ValueError, match="no image"):
        hpcload.Loader(tmp_path / "y.npy", output="numpy").preview()
