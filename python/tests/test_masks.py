"""Masks, 16-bit grey, and which fields and samples share their draws, against Pillow: on the host
and on the stand-in for the driver."""

import hashlib
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import hpcload
from hpcload import CenterCrop, Field, RandomResizedCrop, Resize
from support import noise, save_image

WIDTH, HEIGHT, COUNT = 66, 48, 24
CROP = RandomResizedCrop((30, 44), flip=True)
COMMON = {"batch_size": 5, "seed": 3, "threads": 2}


def on_host(**options):
    with hpcload.Loader(output="numpy", **COMMON | options) as loader:
        batches = list(loader)
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


@pytest.fixture(params=["host", "standin"])
def load(request):
    if request.param == "host":
        return on_host
    ask = request.getfixturevalue("standin")
    return lambda **options: ask(**COMMON | options)[0]


@pytest.fixture
def photos(write):
    return write("photo.png", noise(0, HEIGHT, WIDTH, 3))


@pytest.fixture
def where(write):
    """Each pixel holds its own position, so that an enlarged crop's corners tell its box."""
    y, x = np.mgrid[:HEIGHT, :WIDTH]
    files = write("where.png", np.dstack([x, y, x]).astype(np.uint8))
    return Field(files, transform=RandomResizedCrop(WIDTH, flip=True), dtype="uint8")


def box_of(place):
    (first, top), (last, bottom) = place[:2, 0, 0].tolist(), place[:2, -1, -1].tolist()
    return (min(first, last), top, max(first, last) + 1, bottom + 1), first > last


def cropped_like(places, image, resample, size=(44, 30), factor=1):
    """What Pillow makes of an image with the box and the flip of each place."""
    results = []
    for box, flipped in map(box_of, places):
        result = image.crop([factor * edge for edge in box]).resize(size, resample)
        results.append(np.array(result.transpose(Image.FLIP_LEFT_RIGHT) if flipped else result))
    return np.stack(results)


def centred(image, shorter, side, resample):
    """torchvision's Resize(shorter) and CenterCrop(side), for an image that is wider than high."""
    image = image.resize((shorter * image.width // image.height, shorter), resample)
    left, top = (round((n - side) / 2) if n >= side else -((side - n) // 2) for n in image.size)
    return np.array(image.crop((left, top, left + side, top + side)))


def assert_same(got, expected):
    np.testing.assert_array_equal(got, expected, strict=True)


def deep_noise(seed, *shape):
    return np.random.default_rng(seed).integers(0, 2**16, shape, dtype=np.uint16)


def with_palette(numbers):
    image = Image.frombytes("P", numbers.shape[::-1], numbers.tobytes())
    image.putpalette(noise(9, 256, 3).tobytes())
    return image


NUMBERS = noise(1, HEIGHT, WIDTH)
MASKS = {
    "palette": (with_palette(NUMBERS), {}),
    "palette of 4 bits": (with_palette(NUMBERS % 16), {"bits": 4}),
    "grey": (Image.fromarray(NUMBERS), {}),
    "grey of 16 bits": (Image.fromarray(deep_noise(2, HEIGHT, WIDTH)), {}),
}

# ---- Masks ----


@pytest.mark.parametrize("kind", MASKS)
def test_a_mask_takes_its_images_random_crop_as_pillows_nearest(load, write, where, photos, kind):
    image, options = MASKS[kind]
    mask = Field(write("mask.png", image, **options), kind="mask")
    fields = {"where": where, "image": photos, "mask": mask}
    got = load(fields=fields, transform=CROP, normalize=(0.5, 0.25))
    assert_same(got["mask"], cropped_like(got["where"], image, Image.NEAREST))
    photo = cropped_like(got["where"], Image.open(photos[0]), Image.BILINEAR).astype(np.float32)
    assert_same(got["image"], (photo.transpose(0, 3, 1, 2) / 255 - 0.5) / 0.25)
    assert len({box_of(place) for place in got["where"]}) == COUNT


@pytest.mark.parametrize("kind", ["palette", "grey of 16 bits"])
def test_fixed_transforms_of_a_mask_are_pillows(load, write, photos, kind):
    image, _ = MASKS[kind]
    fields = {"image": photos[:1], "mask": Field(write("mask.png", image, 1), kind="mask")}
    cases = [(None, np.array(image))]
    for size in range(1, 140, 3):
        cases.append((Resize((size, size + 1)), image.resize((size + 1, size), Image.NEAREST)))
    for shorter, side in [(36, 21), (48, 32), (100, 77), (20, 41), (40, 47)]:
        cases.append((CenterCrop(side, shorter), centred(image, shorter, side, Image.NEAREST)))
    for transform, expected in cases:
        assert_same(load(fields=fields, transform=transform)["mask"][0], np.array(expected))


def test_a_mask_follows_a_transform_that_only_its_image_has(write, where, photos):
    image, _ = MASKS["palette"]
    mask = Field(write("mask.png", image), kind="mask", dtype="int64")
    got = on_host(fields={"mask": mask, "image": Field(photos, transform=CROP), "where": where})
    assert_same(got["mask"], cropped_like(got["where"], image, Image.NEAREST).astype(np.int64))


def test_a_mask_of_another_size_covers_the_same_scene(write, where, photos):
    large = Image.fromarray(noise(4, 2 * HEIGHT, 2 * WIDTH))
    fields = {"image": photos, "mask": Field(write("mask.png", large), kind="mask")}
    got = on_host(fields={"where": where} | fields, transform=CROP)
    assert_same(got["mask"], cropped_like(got["where"], large, Image.NEAREST, factor=2))
    got = on_host(fields=fields, transform=CenterCrop(20))
    assert_same(got["mask"][0], centred(large, HEIGHT, 20, Image.NEAREST))


def test_a_masks_own_transform_may_change_its_size_and_nothing_else(write, where):
    image, _ = MASKS["grey"]
    files = write("mask.png", image)
    mask = Field(files, kind="mask", transform=RandomResizedCrop(11, flip=True))
    got = on_host(fields={"where": where, "mask": mask})
    assert_same(got["mask"], cropped_like(got["where"], image, Image.NEAREST, (11, 11)))
    for other in RandomResizedCrop(9), RandomResizedCrop(9, (0.5, 1), flip=True), Resize((9, 9)):
        with pytest.raises(ValueError, match="mask 'mask' would part it from 'where'"):
            on_host(fields={"where": where, "mask": Field(files, kind="mask", transform=other)})
    with pytest.raises(ValueError, match="never normalised"):
        on_host(fields={"mask": Field(files, kind="mask", normalize=(0, 1))})


def test_masks_in_groups_are_the_pngs(tmp_path):
    for key in "ab":
        save_image(tmp_path / f"{key}.jpg", noise(0, HEIGHT, WIDTH, 3))
        MASKS["palette"][0].save(tmp_path / f"{key}.png")
    with pytest.raises(ValueError, match=r'palette.*kind="mask"'):
        hpcload.Loader(tmp_path, output="numpy")
    got = on_host(path=tmp_path, fields={"x": Field(suffix="jpg"), "y": Field(kind="mask")})
    assert_same(got["y"], np.stack([NUMBERS] * 2))


def test_whatever_has_one_number_a_pixel_is_a_mask(write):
    files = write("bits.png", NUMBERS > 99, 1) + write("rgb.png", np.dstack([NUMBERS] * 3), 1)
    files += write("deep.png", NUMBERS.astype(np.uint16), 1) + write("grey.jpg", NUMBERS, 1)
    expected = np.stack([NUMBERS > 99, NUMBERS, NUMBERS, np.array(Image.open(files[3]))])
    assert_same(on_host(fields={"m": Field(files, kind="mask")})["m"], expected)
    floats = Field(files, kind="mask", dtype="float32")
    assert_same(on_host(fields={"m": floats})["m"], expected.astype(np.float32))


@pytest.mark.parametrize(
    ("name", "content", "why"),
    [
        ("colours.png", noise(0, HEIGHT, WIDTH, 3), "has colours"),
        ("alpha.png", noise(0, HEIGHT, WIDTH, 2), "several channels"),
        ("turned.png", NUMBERS.T.copy(), "48 x 66, but its image is 66 x 48.*EXIF"),
        ("deep.png", np.full((HEIGHT, WIDTH), 300, np.uint16), "holds 300.*uint8.*dtype"),
        ("negative.npy", np.full((HEIGHT, WIDTH), -1), "holds -1"),
        ("floats.npy", np.zeros((HEIGHT, WIDTH)), "holds float64"),
        ("planes.npy", noise(0, 2, HEIGHT, WIDTH), r"holds uint8 \[2, 48, 66\]"),
        ("line.npy", noise(0, WIDTH), "a height, a width"),
        ("empty.npy", noise(0, 0, WIDTH), "each side"),
    ],
    ids=lambda value: value if isinstance(value, str) and value.endswith(("png", "npy")) else "",
)
def test_a_mask_that_does_not_fit_is_a_bad_sample(write, photos, name, content, why):
    masks = Field(write("good.png", NUMBERS, 1) + write(name, content, 1), kind="mask")
    with pytest.raises(hpcload.DataError, match=f"{name}: .*{why}"):
        on_host(fields={"image": photos[:2], "mask": masks}, transform=CROP, pair_by="position")


def test_masks_without_a_transform_have_one_size(write):
    files = write("a.png", NUMBERS, 1) + write("b.png", NUMBERS[1:], 1)
    with pytest.raises(hpcload.DataError, match=r"b\.png.*66 x 47.*transform"):
        on_host(fields={"mask": Field(files, kind="mask")})


@pytest.mark.parametrize("kind", MASKS)
def test_a_png_of_one_channel_beside_an_image_must_say_what_it_is(write, photos, kind):
    image, options = MASKS[kind]
    files = write("other.png", image, **options)
    unsaid = [files, Field(files, transform=CROP), Field(files, dtype="uint8")]
    said = [Field(files, kind="image"), Field(files, channels=3)]
    (unsaid if image.mode == "P" else said).append(Field(files, channels=1))
    for field in unsaid:
        with pytest.raises(ValueError, match=r"'y' is paired with 'x'.*other\.png.*mask.*image"):
            on_host(fields={"x": photos, "y": field})
    for field in said:
        assert on_host(fields={"x": photos, "y": field})["y"].ndim == 4
    assert on_host(fields={"x": files, "y": files})["y"].shape[1] == 3
    assert on_host(fields={"x": files, "y": Field(files, kind="mask")})["x"].shape[1] == 3


def test_the_loaders_channels_speak_for_pictures_but_not_for_masks(write):
    scans = write("scan.png", NUMBERS)
    got = on_host(fields={"x": scans, "y": write("clean.png", NUMBERS // 2)}, channels=1)
    assert_same(got["y"][0, 0], NUMBERS // 2)
    cells = deep_noise(0, HEIGHT // 6, WIDTH // 6).repeat(6, 0).repeat(6, 1)
    for mask in NUMBERS % 5, cells:
        with pytest.raises(ValueError, match="'y' is paired with 'x'"):
            on_host(fields={"x": scans, "y": write("mask.png", mask)}, channels=1)
    palette = write("palette.png", with_palette(NUMBERS % 5))
    with pytest.raises(ValueError, match="'y' is paired with 'x'"):
        on_host(fields={"x": scans, "y": palette}, channels=3)


# ---- Arrays beside images ----

DEPTHS = np.random.default_rng(5).random((3, HEIGHT, WIDTH), np.float32)
ARRAYS = {  # each with the place of its channels
    "int32": (NUMBERS.astype(np.int32) - 100, None),
    "big-endian": (DEPTHS[0].astype(">f4"), None),
    "Fortran": (np.asfortranarray(NUMBERS), None),
    "planes": (DEPTHS, 0),
    "more planes than columns": (noise(6, WIDTH + 1, HEIGHT, WIDTH), 0),
    "interleaved": (DEPTHS.transpose(1, 2, 0).copy(), 2),
}


@pytest.mark.parametrize("kind", ARRAYS)
def test_an_array_that_is_a_mask_moves_with_its_image(load, write, where, photos, kind):
    array, axis = ARRAYS[kind]
    rows = write("rows.npy", np.ascontiguousarray(np.stack([array] * COUNT), array.dtype))[0]
    fields = {"where": where, "image": photos, "rows": Field(file=rows, kind="mask")}
    got = load(fields=fields | {"files": Field(write("a.npy", array), kind="mask")}, transform=CROP)

    native = array.astype(array.dtype.newbyteorder("="))
    planes = [native] if axis is None else np.moveaxis(native, axis, 0)
    moved = [cropped_like(got["where"], Image.fromarray(plane), Image.NEAREST) for plane in planes]
    expected = moved[0] if axis is None else np.stack(moved, axis + 1)
    assert_same(got["files"], expected)
    assert_same(got["rows"], expected)


def test_each_sample_has_its_own_row_of_masks(write):
    rows = noise(7, COUNT, 5, 6)
    field = Field(file=write("rows.npy", rows)[0], kind="mask", dtype="int64", shape=(5, 6))
    got = on_host(fields={"mask": field}, transform=Resize((5, 6), flip=1.0))
    assert_same(got["mask"], rows[..., ::-1].astype(np.int64))


@pytest.mark.parametrize("shape", [(HEIGHT, WIDTH), (2, HEIGHT, WIDTH), (HEIGHT, WIDTH, 2)])
def test_an_array_with_its_images_sides_must_say_whether_it_moves(write, photos, shape):
    array = noise(0, *shape)
    files, rows = write("a.npy", array), write("rows.npy", np.stack([array] * COUNT))[0]
    whole = HEIGHT, WIDTH
    for transform in CROP, CenterCrop(8), Resize((8, 8)), Resize(whole, flip=0.1):
        for field, stays in (files, "tensor"), (Field(file=rows), "rows"):
            with pytest.raises(ValueError, match=f"'y'.*'x'.*kind=.mask.*kind=.{stays}"):
                on_host(fields={"x": photos, "y": field}, transform=transform)
    for field, transform in [
        (Field(files, kind="tensor"), CROP),
        (Field(file=rows, kind="rows"), CROP),
        (files, None),
        (files, Resize(whole)),
    ]:
        assert_same(on_host(fields={"x": photos, "y": field}, transform=transform)["y"][1], array)


def test_an_array_may_be_the_image_of_a_mask(write):
    image, _ = MASKS["palette"]
    bands, labels = write("bands.npy", DEPTHS), write("labels.png", image)
    mask, mirror = Field(labels, kind="mask"), Resize((HEIGHT, WIDTH), flip=1.0)
    for fields, options, why in [
        ({"x": bands, "y": labels}, {}, "palette PNGs may be masks"),
        ({"x": Field(bands, kind="tensor"), "y": mask}, {"normalize": (0.5, 1)}, "only to images"),
        ({"x": Field(bands, kind="mask", transform=mirror), "y": mask}, {}, "not stay aligned"),
    ]:
        with pytest.raises(ValueError, match=why):
            on_host(fields=fields, **options)
    for x in Field(bands, kind="mask"), bands:
        got = on_host(fields={"x": x, "y": mask}, transform=mirror)
        assert_same(got["x"][0], DEPTHS[..., ::-1])
        assert_same(got["y"][0], np.array(image.transpose(Image.FLIP_LEFT_RIGHT)))


def test_an_array_of_the_results_size_is_in_place_only_while_nothing_is_random(write, photos):
    fields = {"x": photos, "y": write("a.npy", noise(0, 30, 44)), "z": write("b.npy", noise(0, 9))}
    assert_same(on_host(fields=fields, transform=Resize((30, 44)))["y"][0], noise(0, 30, 44))
    with pytest.raises(ValueError, match="field 'y'"):
        on_host(fields=fields, transform=CROP)


# ---- 16-bit grey ----

SCAN, _ = MASKS["grey of 16 bits"]


def test_floats_keep_all_16_bits_through_pillows_resizing(load, write, where):
    files = write("scan.png", SCAN)
    scans = Field(files, channels=1, dtype="float32")
    got = load(fields={"where": where, "scan": scans}, transform=CROP)
    levels = cropped_like(got["where"], SCAN, Image.BILINEAR)
    assert_same(got["scan"][:, 0], levels.astype(np.float32) / 65535)

    for transform, levels in [
        (None, np.array(SCAN)),
        (CenterCrop(55), centred(SCAN, HEIGHT, 55, Image.BILINEAR)),
        (CenterCrop(9, resize=13), centred(SCAN, 13, 9, Image.BILINEAR)),
        (Resize((HEIGHT, 99)), np.array(SCAN.resize((99, HEIGHT), Image.BILINEAR))),
    ]:
        got = load(fields={"scan": scans}, transform=transform)
        assert_same(got["scan"][0, 0], levels.astype(np.float32) / 65535)


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_16_bits_are_normalised_among_images_of_8(load, write, dtype, layout):
    files = write("bytes.png", NUMBERS, 6) + write("scan.png", SCAN, 1)
    mean, std = np.float32([0.4, 0.5, 0.6]), np.float32([0.1, 0.2, 0.3])
    got = load(fields={"x": files}, normalize=(mean, std), dtype=dtype, layout=layout)["x"][-2:]
    shares = np.stack([NUMBERS / np.float32(255), np.array(SCAN) / np.float32(65535)])
    expected = ((shares[..., None] - mean) / std).astype(dtype)
    assert_same(got, expected if layout == "NHWC" else expected.transpose(0, 3, 1, 2))


def test_bytes_of_16_bit_grey_are_its_high_ones(load, write):
    got = load(fields={"x": write("scan.png", SCAN)}, channels=1)
    assert_same(got["x"][0, 0], (np.array(SCAN) >> 8).astype(np.uint8))


def test_a_rare_16_bit_file_keeps_its_levels_on_a_gpu_or_is_refused(standin, write, photos):
    scan = write("scan.png", SCAN, 1)
    options = {"dtype": "float32", "substitute": True, "indices": [0, 1]}
    greys = write("bytes.png", NUMBERS, 100)
    got, note = standin(**COMMON, fields={"x": greys[:1] + scan + greys}, **options)
    assert_same(got["x"][1, 0], np.array(SCAN) / np.float32(65535))
    assert "'x' may have 16-bit" in note

    assert standin(**COMMON, fields={"x": photos}, **options)[1] == ""
    with pytest.raises(hpcload.DataError, match=r"scan\.png: it is 16-bit grey.*`device`"):
        standin(**COMMON, fields={"x": photos[:1] + scan + photos * 4}, **options)


# ---- Draws ----


def boxes(places):
    return [box_of(place) for place in places]


def test_a_repeated_index_draws_anew_and_keeps_its_mask(load, write, where):
    image, _ = MASKS["palette"]
    fields = {"where": where, "mask": Field(write("mask.png", image), kind="mask")}
    got = load(fields=fields, indices=[2, 5] * 10)
    assert len(set(boxes(got["where"]))) == 20
    assert boxes(got["where"][:2]) == boxes(load(fields=fields, indices=[2, 5])["where"])
    assert_same(got["mask"], cropped_like(got["where"], image, Image.NEAREST, (WIDTH, WIDTH)))


def test_repeats_draw_the_same_on_any_ranks_and_after_resuming(where):
    options = {"fields": {"where": where}, "indices": [1] * 20, "shuffle": True}
    alone = on_host(**options)["where"]
    for rank in 0, 1:
        assert_same(on_host(**options, rank=rank, world_size=2)["where"], alone[rank::2])
    first, second = (hpcload.Loader(output="numpy", **COMMON, **options) for _ in range(2))
    next(iter(first))
    second.load_state_dict(first.state_dict())
    assert_same(next(iter(second))["where"], alone[5:10])


def test_one_list_given_again_is_another_view_with_its_own_mask(load, write, where):
    image, _ = MASKS["palette"]
    mask = Field(write("mask.png", image), kind="mask")
    got = load(fields={"a": where, "b": where, "c": where, "a_mask": mask, "b_mask": mask})
    assert len({box for view in "abc" for box in boxes(got[view])}) == 3 * COUNT
    assert_same(got["a"], load(fields={"a": where})["a"])
    for view in "ab":
        expected = cropped_like(got[view], image, Image.NEAREST, (WIDTH, WIDTH))
        assert_same(got[f"{view}_mask"], expected)


def test_one_suffix_given_again_is_another_view(tmp_path):
    for key in "ab":
        save_image(tmp_path / f"{key}.png", noise(0, HEIGHT, WIDTH, 3))
    got = on_host(path=tmp_path, fields=dict.fromkeys("xy", Field(suffix="png")), transform=CROP)
    assert (got["x"] != got["y"]).any(axis=(1, 2, 3)).all()


def test_crops_of_other_ranges_are_views_that_owe_nothing_to_each_other(where):
    files, ranges = [where.files[0]] * 300, {"large": (0.5, 0.6), "small": (0.1, 0.2)}
    fields = {
        name: Field(files, transform=RandomResizedCrop(WIDTH, scale, flip=True))
        for name, scale in ranges.items()
    }
    got = on_host(fields=fields)
    agreed = [a[1] == b[1] for a, b in zip(boxes(got["large"]), boxes(got["small"]))]
    assert np.mean(agreed) == pytest.approx(0.5, abs=0.1)


def test_one_list_at_two_sizes_or_in_grey_is_a_pair(load, where):
    fields = {"small": where.files, "grey": Field(where.files, channels=1), "where": where}
    got = load(fields=fields, transform=CROP)
    image = Image.open(where.files[0])
    small = cropped_like(got["where"], image, Image.BILINEAR)
    assert_same(got["small"], small.transpose(0, 3, 1, 2))
    assert_same(got["grey"][:, 0], cropped_like(got["where"], image.convert("L"), Image.BILINEAR))


@pytest.mark.parametrize(
    "other",
    [RandomResizedCrop(9), RandomResizedCrop(9, (0.5, 1), flip=True), Resize((9, 9), True), None],
)
def test_images_that_would_not_stay_aligned_must_name_a_view(where, photos, other):
    with pytest.raises(ValueError, match=r"'where' and 'y' would not stay aligned.*`view`"):
        on_host(fields={"where": where, "y": Field(photos, kind="image", transform=other)})
    got = on_host(fields={"where": where, "y": Field(photos, transform=other, view=1)})
    assert_same(got["y"], on_host(fields={"y": photos}, transform=other)["y"])


def test_a_named_view_draws_apart_or_together_and_takes_its_mask(write, where, photos):
    image, _ = MASKS["palette"]
    mask = Field(write("mask.png", image), kind="mask", view=2)
    second, first = replace(where, view=2), replace(where, view=1)
    got = on_host(fields={"b": second, "a": where, "mask": mask, "again": first})
    assert_same(got["again"], got["a"])
    assert not set(boxes(got["a"])) & set(boxes(got["b"]))
    assert_same(got["mask"], cropped_like(got["b"], image, Image.NEAREST, (WIDTH, WIDTH)))
    for field in mask, Field(write("a.npy", noise(0, 3)), view=1), Field(photos, view=33):
        with pytest.raises(ValueError, match=r"`view` (would have no effect|is from 1)"):
            on_host(fields={"a": where, "y": field})


def test_a_plain_copy_beside_an_augmented_one_needs_no_view(where):
    got = on_host(fields={"where": where, "plain": where.files}, layout="NHWC")
    assert_same(got["plain"][3], np.array(Image.open(where.files[0])))


def test_a_pair_matches_to_the_pixel_with_the_larger_first_too(load, write, where):
    large = Image.fromarray(noise(8, 3 * HEIGHT, 3 * WIDTH, 3))
    got = load(fields={"large": write("large.png", large), "where": where}, transform=CROP)
    expected = cropped_like(got["where"], large, Image.BILINEAR, factor=3)
    assert_same(got["large"], expected.transpose(0, 3, 1, 2))


@pytest.mark.parametrize(
    ("flip", "share"), [(False, 0), (0.1, 0.1), (True, 0.5), (np.float32(0.9), 0.9), (1.0, 1)]
)
def test_a_flip_has_the_chance_that_it_is_given(load, write, flip, share):
    image = Image.fromarray(noise(0, 2, 3, 3))
    options = {"transform": Resize((2, 3), flip), "layout": "NHWC", "batch_size": 500}
    got = load(fields={"x": write("a.png", image, 2000)}, **options)["x"]
    flipped = (got == np.array(image.transpose(Image.FLIP_LEFT_RIGHT))).all(axis=(1, 2, 3))
    assert flipped.mean() == pytest.approx(share, abs=0.03 if 0 < share < 1 else 0)
    assert (got[~flipped] == np.array(image)).all()


@pytest.mark.parametrize("flip", [-0.1, 1.5, 2, float("nan"), 1, "vertical"])
def test_a_flip_that_is_no_plain_chance_is_refused(photos, flip):
    with pytest.raises((ValueError, TypeError), match="flip"):
        on_host(fields={"x": photos}, transform=Resize((2, 2), flip))


def test_a_flip_of_1_after_a_random_crop_is_true(photos):
    got = on_host(fields={"x": photos}, transform=replace(CROP, flip=1))
    assert_same(got["x"], on_host(fields={"x": photos}, transform=CROP)["x"])


def test_the_shape_of_an_image_field_is_checked(photos):
    assert on_host(fields={"x": Field(photos, shape=(3, 30, 44))}, transform=CROP)["x"].size
    with pytest.raises(
        ValueError, match=r"`shape` would have no effect on the field 'x'.*transform"
    ):
        on_host(fields={"x": Field(photos, shape=(3, 30, 44))})


def test_no_error_advises_one_draw_for_a_whole_batch(photos):
    with pytest.raises(TypeError, match=r"cannot run the transform .*lambda") as refusal:
        on_host(fields={"x": photos}, transform=lambda image: image)
    assert "batch" not in refusal.value.reason


def seeded_programs(folder):
    for i in range(12):
        for name, factor in ("lr", 1), ("hr", 2):
            save_image(folder / f"{name}/{i:02}.png", noise(i, (20 + i) * factor, 31 * factor, 3))
    low, high = (sorted((folder / name).iterdir()) for name in ("lr", "hr"))
    small = Field(high, transform=RandomResizedCrop(8, flip=True))
    return {
        "crops": {"fields": {"x": high}, "transform": CROP, "normalize": (0.5, 0.25)},
        "flips": {"fields": {"x": high}, "transform": CenterCrop(9, 12, flip=True)},
        "pairs": {"fields": {"lr": low, "hr": high}, "transform": CROP},
        "sizes": {"fields": {"small": small, "large": high}, "transform": CROP},
        "subset": {"fields": {"x": high}, "transform": CROP, "indices": [9, 2, 3, 7, 11, 0]},
    }


def digest(arrays):
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays.values())).hexdigest()[:16]


def test_seeded_programs_get_the_batches_of_the_first_release(load, tmp_path):
    programs = seeded_programs(tmp_path)
    assert {name: digest(load(shuffle=True, **programs[name])) for name in programs} == {
        "crops": "acca14965060a8e4",
        "flips": "e289665695df7e65",
        "pairs": "2c97fa6405c241ae",
        "sizes": "2a23d06cb4f649cd",
        "subset": "f7ecff273d4a3062",
    }
