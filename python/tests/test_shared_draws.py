"""Lists of operations across the fields of a sample: masks, arrays, two scales and views."""

import numpy as np
import pytest
from PIL import Image

import hpcload
from hpcload import Field
from hpcload import transforms as T
from support import noise

MOVES = [
    T.RandomRotation(30, fill=255, mask_fill=255),
    T.RandomResize(30, 90, "nearest"),
    T.RandomCrop(40, 3, pad_if_needed=True, padding_mode="reflect"),
    T.RandomChoice([T.RandomHorizontalFlip(), T.RandomVerticalFlip()]),
    T.RandomAffine(10, (0.2, 0.2), shear=5, fill=255, mask_fill=255),
]
FLIPS = [T.RandomHorizontalFlip(), T.RandomVerticalFlip()]


def load(**options):
    options = {"batch_size": 24, "seed": 3, "output": "numpy"} | options
    with hpcload.Loader(**options) as loader:
        return next(iter(loader))


def assert_varied(batch):
    assert len({sample.tobytes() for sample in batch}) > len(batch) // 2


def test_a_mask_follows_all_geometry_and_no_colour(write):
    grey = noise(0, 48, 66)
    fields = {
        "mask": Field(write("m.png", grey), kind="mask"),
        "image": write("i.png", np.dstack([grey] * 3)),
    }
    got = load(
        fields=fields,
        transform=[*MOVES[:2], T.RandomInvert(1), T.RandomInvert(1), *MOVES[2:], T.RandomInvert(1)],
    )
    assert np.array_equal(got["mask"], 255 - got["image"][:, 0])
    assert_varied(got["mask"])


def test_a_smaller_mask_comes_out_as_its_image(write):
    small = noise(0, 24, 33)
    large = np.dstack([small.repeat(2, 0).repeat(2, 1)] * 3)
    fields = {"image": write("i.png", large), "mask": Field(write("m.png", small), kind="mask")}
    got = load(fields=fields, transform=MOVES)
    assert np.array_equal(got["mask"], got["image"][:, 0])


def test_a_fill_that_only_the_masks_new_type_holds(write):
    files, pad = write("m.png", noise(0, 4, 5)), T.Pad(1, mask_fill=-100)
    got = load(fields={"m": Field(files, kind="mask", dtype="int64")}, transform=pad)["m"]
    assert np.array_equal(got[0], np.pad(noise(0, 4, 5).astype(int), 1, constant_values=-100))
    with pytest.raises(ValueError, match="uint8, which cannot hold a fill of -100"):
        load(fields={"m": Field(files, kind="mask")}, transform=pad)


def test_an_input_and_its_target_share_geometry_whatever_else_they_have(write):
    files = write("i.png", noise(0, 48, 66, 3))
    other = write("j.png", noise(0, 48, 66, 3))
    noisy = [T.RandomApply([T.RandomInvert(1), T.RandomInvert(1)]), *MOVES]
    got = load(fields={"x": Field(files, transform=noisy), "y": other}, transform=MOVES)
    assert np.array_equal(got["x"], got["y"])
    with pytest.raises(ValueError, match="would not stay aligned"):
        load(fields={"x": Field(files, transform=MOVES[1:]), "y": other}, transform=MOVES)
    with pytest.raises(ValueError, match="would part it"):
        load(
            fields={"x": files, "y": Field(other, kind="mask", transform=MOVES[1:])},
            transform=MOVES,
        )


@pytest.mark.parametrize("suffix", ["png", "npy"])
@pytest.mark.parametrize("crop", [T.RandomCrop, lambda size: [T.Pad(0), T.CenterCrop(size)]])
def test_a_pair_at_two_scales_stays_aligned(write, suffix, crop):
    low = noise(0, 21, 26, 3)
    high = np.pad(low.repeat(4, 0).repeat(4, 1), ((0, 3), (0, 1), (0, 0)))
    shift = T.RandomAffine(0, (0.2, 0.2))
    fields = {
        "hr": Field(write(f"hr.{suffix}", high), transform=[crop(32), *FLIPS, shift]),
        "lr": Field(write(f"lr.{suffix}", low), transform=[crop(8), *FLIPS, shift]),
    }
    got = load(fields=fields)
    assert np.array_equal(got["hr"], got["lr"].repeat(4, 2).repeat(4, 3))
    assert_varied(got["lr"])
    with pytest.raises(hpcload.DataError, match=r"cannot show the same.*in proportion"):
        load(
            fields={name: field.files for name, field in fields.items()}, transform=T.RandomCrop(8)
        )


def positions(write, height, width):
    y, x = np.mgrid[:height, :width]
    return write("where.npy", (y * width + x).astype(np.int32))


@pytest.mark.parametrize("dtype", ["<f4", ">f4", "<f2", "<f8", "<i2", "u1"])
@pytest.mark.parametrize("last", [False, True])
def test_arrays_are_cropped_flipped_and_normalised_by_channel(write, dtype, last):
    bands = noise(0, 13, 20, 30).astype(dtype)
    mean, std = np.arange(13, dtype="f4"), np.arange(1, 14, dtype="f4")
    fields = {
        "x": write("x.npy", np.ascontiguousarray(bands.transpose(1, 2, 0)) if last else bands),
        "at": Field(positions(write, 20, 30), kind="mask"),
    }
    transform = [T.RandomCrop((9, 16), 2, padding_mode="symmetric"), *FLIPS]
    for layout, result in ("NCHW", "float32"), ("NHWC", "float16"):
        got = load(
            fields=fields, transform=transform, normalize=(mean, std), layout=layout, dtype=result
        )
        values = bands.astype("f4").reshape(13, -1).T[got["at"]] / (255 if dtype == "u1" else 1)
        expected = ((values - mean) / std).astype(result)
        assert np.array_equal(
            got["x"], expected.transpose(0, 3, 1, 2) if layout == "NCHW" else expected
        )
    assert_varied(got["at"])


def test_arrays_keep_their_type_and_may_be_rows(write):
    rows = noise(0, 24, 2, 6, 7).astype(np.int16)
    fields = {
        "x": Field(file=write("x.npy", rows)[0]),
        "y": Field(file=write("y.npy", np.arange(24))[0]),
    }
    got = load(fields=fields, transform=[T.RandomVerticalFlip(1), T.Pad((1, 0), mask_fill=-1)])
    assert got["x"].dtype == np.int16
    assert got["y"].tolist() == list(range(24))
    padding = (0, 0), (0, 0), (0, 0), (1, 1)
    assert np.array_equal(got["x"], np.pad(rows[:, :, ::-1], padding, constant_values=-1))


@pytest.mark.parametrize("name", ["bilinear", "bicubic"])
def test_arrays_are_resized_as_pillow_resizes_floats(write, name):
    bands = np.random.default_rng(0).normal(size=(30, 41, 5)).astype("f4")
    transform = [
        T.RandomHorizontalFlip(1),
        T.Resize((50, 17), interpolation=name),
        T.CenterCrop((52, 9)),
    ]
    got = load(fields={"x": write("x.npy", bands)}, transform=transform)["x"][0]
    for band, plane in zip(bands[:, ::-1].transpose(2, 0, 1), got):
        resized = Image.fromarray(band.copy()).resize((17, 50), Image.Resampling[name.upper()])
        np.testing.assert_allclose(plane, resized.crop((4, -1, 13, 51)), atol=1e-5)


def test_what_is_unclear_about_arrays_is_refused(write):
    cube, bands = write("cube.npy", noise(0, 9, 8, 7)), write("bands.npy", np.ones((2, 8, 8), "f4"))
    for fields, options, why in [
        ({"x": cube}, {"transform": FLIPS}, 'axes="CHW" or axes="HWC"'),
        ({"x": bands}, {"transform": T.ColorJitter(1)}, "cannot take brightness"),
        ({"x": bands}, {"transform": T.RandomRotation(9, "bilinear")}, "nearest"),
        ({"x": bands}, {"normalize": ((1, 2, 3), 1)}, "3 numbers where 2 or one"),
        ({"x": write("whole.npy", noise(0, 8, 8))}, {"transform": T.Resize(4)}, "mixes their"),
        (
            {"x": bands, "y": write("boxes.npy", np.ones((9, 4)))},
            {"transform": FLIPS},
            "differ in shape",
        ),
        ({"x": bands, "y": write("y.npy", noise(0, 8, 8))}, {"normalize": (1, 2)}, "may be a mask"),
    ]:
        with pytest.raises(ValueError, match=why):
            load(fields=fields, **options)
    got = load(fields={"x": Field(cube, axes="HWC")}, transform=T.RandomHorizontalFlip(1))
    assert np.array_equal(got["x"][0], noise(0, 9, 8, 7)[:, ::-1].transpose(2, 0, 1))


def test_a_transform_that_leaves_sizes_apart_is_refused(write):
    files = write("a.png", noise(0, 20, 30, 3), 12) + write("b.png", noise(0, 30, 20, 3), 12)
    with pytest.raises(ValueError, match="at another time"):
        load(fields={"x": files}, transform=T.RandomResize(9, 20))
    with pytest.raises(hpcload.DataError, match=r"b\.png: the transform gives 3 x 15 x 10"):
        load(fields={"x": files}, transform=T.Resize(10))
    with pytest.raises(hpcload.DataError, match=r"b\.png: a crop of 25 x 9 does not fit"):
        load(fields={"x": files}, transform=T.RandomCrop((9, 25)))


def test_16_bit_grey_is_never_cut_to_8_bits_on_its_way_to_floats(write):
    scan = noise(0, 20, 30).astype(np.uint16) * 16
    options = {"fields": {"x": write("scan.png", scan)}, "dtype": "float32", "channels": 1}
    got = load(transform=[T.RandomVerticalFlip(1), T.Pad(1)], **options)["x"]
    assert np.array_equal(got[0, 0], np.pad(scan[::-1], 1) / np.float32(65535))
    with pytest.raises(hpcload.Error, match="16-bit grey"):
        load(transform=T.RandomEqualize(1), **options)


def test_views_are_read_once_and_are_what_separate_fields_give(write):
    image = Image.fromarray(noise(0, 9, 12, 3)).resize((120, 90))
    files, masks = write("i.jpg", image), write("m.png", noise(0, 90, 120))
    views = [[T.RandomResizedCrop(size), T.ColorJitter(0.4, hue=0.1)] for size in (32, 32, 16)]
    views.append([T.RandomCrop(8), T.Grayscale(), T.Normalize(0.5, 0.5)])
    fields = {"x": files, "m": Field(masks, kind="mask")}
    with hpcload.Loader(
        None, 24, fields=fields, views=views, seed=3, output="numpy", prefetch=1
    ) as loader:
        got, stats = next(iter(loader)), loader.stats()
    assert loader.field_names == ["x", "m"]
    assert stats["bytes_read"] <= 3 * 24 * (files[0].stat().st_size + masks[0].stat().st_size)
    assert not np.array_equal(*got["x"][:2])
    for number, view in enumerate(views):
        alone = {"x": Field(files, view=number + 1), "m": Field(masks, kind="mask")}
        for name, expected in load(fields=alone, transform=view).items():
            assert np.array_equal(got[name][number], expected)


def test_views_of_class_folders_are_a_list_before_the_labels(classes):
    views, labels = load(path=classes, views=[T.RandomCrop(8)] * 10)
    assert [view.shape for view in views] == [(24, 3, 8, 8)] * 10
    assert labels.shape == (24,)
    with pytest.raises(ValueError, match="takes the place of transform"):
        load(path=classes, views=[None], transform=FLIPS)


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_the_gpu_normalises_and_erases_as_the_host_does(write, standin, layout, dtype):
    erase = [T.RandomErasing(0.7, value="random"), T.RandomErasing(0.7, value=(1, 2, 3))]
    options = {
        "fields": {"x": write("i.png", noise(0, 30, 30, 3))},
        "transform": [T.RandomCrop((15, 21)), T.RandAugment(), T.Normalize(0.4, 0.2), *erase],
        "layout": layout,
        "dtype": dtype,
    }
    got, note = standin(batch_size=5, seed=3, **options)
    assert note == ""
    for threads in 1, 3:
        assert np.array_equal(got["x"], load(threads=threads, **options)["x"])
