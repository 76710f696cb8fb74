"""Pixels, against Pillow and torchvision."""

import io
import struct
import zlib

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import datasets
from torchvision import transforms as T

import hpcload
from support import need, noise, save_image

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Real photographs: one at full size, and others at many sizes and settings."""
    nature = need("/usr/share/backgrounds/mate/nature", "mate-backgrounds")
    folder = tmp_path_factory.mktemp("photos")
    sizes = [(500, 375), (333, 500), (257, 256), (640, 427), (180, 131), (1100, 301), (224, 224)]
    originals = sorted(nature.glob("*.jpg"))
    for i, path in enumerate(originals):
        (folder / path.stem).mkdir()
        with Image.open(path) as photo:
            for j in range(2):
                copy = photo.resize(sizes[(2 * i + j) % len(sizes)], reducing_gap=1)
                options = {"quality": 90, "subsampling": (i + j) % 3, "progressive": i % 4 == 0}
                copy.save(folder / path.stem / f"{j}.JPEG", optimize=j == 1, **options)
            copy.save(folder / path.stem / "2.png", compress_level=1)
    (folder / originals[0].stem / "full.jpg").write_bytes(originals[0].read_bytes())
    return folder


def load_all(path, **options):
    return next(iter(hpcload.Loader(path, batch_size=64, device="cpu", **options)))


def reference(path, *steps):
    images, labels = zip(*datasets.ImageFolder(path, T.Compose(steps)))
    return torch.stack(images), torch.tensor(labels)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (hpcload.CenterCrop(224, resize=256), [T.Resize(256), T.CenterCrop(224)]),
        (hpcload.CenterCrop((61, 90), resize=75), [T.Resize(75), T.CenterCrop((61, 90))]),
        (hpcload.CenterCrop(299), [T.CenterCrop(299)]),
        (hpcload.Resize((200, 131)), [T.Resize((200, 131))]),
    ],
    ids=["imagenet", "oblong", "padded", "stretched"],
)
def test_validation_pixels_are_torchvisions(photos, ours, theirs):
    images, labels = load_all(photos, transform=ours)
    expected, expected_labels = reference(photos, *theirs, T.PILToTensor())
    assert torch.equal(labels, expected_labels)
    assert torch.equal(images, expected)


def test_grey_output_is_torchvisions(photos):
    images, _ = load_all(photos, transform=hpcload.CenterCrop(56, resize=64), channels=1)
    expected, _ = reference(photos, T.Grayscale(), T.Resize(64), T.CenterCrop(56), T.PILToTensor())
    assert torch.equal(images, expected)


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize("dtype", [None, torch.float16, torch.bfloat16], ids=str)
def test_normalised_values_are_torchvisions(classes, dtype, layout):
    images, _ = load_all(classes, normalize=(MEAN, STD), dtype=dtype, layout=layout)
    expected, _ = reference(classes, T.ToTensor(), T.Normalize(MEAN, STD))
    expected = expected.to(dtype or torch.float32)
    assert images.dtype == expected.dtype
    assert torch.equal(images, expected.permute(0, 2, 3, 1) if layout == "NHWC" else expected)


def test_floats_without_normalize_are_to_tensors(classes):
    assert torch.equal(load_all(classes, dtype="float32")[0], reference(classes, T.ToTensor())[0])


def test_random_crops_are_distributed_as_torchvisions(tmp_path):
    """Each pixel holds its own position, so that a crop's corners tell where it was cut."""
    count, width, height = 4000, 120, 80
    y, x = np.mgrid[:height, :width]
    save_image(tmp_path / "a/a.png", np.dstack([x, y, x]).astype(np.uint8))
    ours = hpcload.Loader(
        fields={"image": [tmp_path / "a/a.png"] * count},
        batch_size=200,
        transform=hpcload.RandomResizedCrop(128, flip=True),
        device="cpu",
    )
    corners = torch.cat([batch["image"][:, :2, ::127, ::127].clone() for batch in ours]).long()
    first, last = corners[:, 0, 0, 0], corners[:, 0, 0, 1]
    top, bottom = corners[:, 1, 0, 0], corners[:, 1, 1, 0]
    boxes = torch.stack([top, first.minimum(last), bottom - top + 1, (last - first).abs() + 1], 1)
    assert (first > last).float().mean() == pytest.approx(0.5, abs=0.03)

    torch.manual_seed(0)
    image = Image.open(tmp_path / "a/a.png")
    draws = [T.RandomResizedCrop.get_params(image, (0.08, 1), (3 / 4, 4 / 3)) for _ in range(count)]
    for got, wanted in zip(boxes.T, torch.tensor(draws).T):
        shares = [torch.bincount(v, minlength=width + 1).cumsum(0) / count for v in (got, wanted)]
        assert (shares[0] - shares[1]).abs().max() < 0.044  # Kolmogorov-Smirnov, p = 0.001


@pytest.mark.parametrize("factor", [1, 3])
def test_a_random_crop_is_that_box_resized_by_pillow(tmp_path, factor):
    """A first field gets the same box, in its own pixels, and gives it away."""
    y, x = np.mgrid[:100, :150]
    save_image(tmp_path / "where.png", np.dstack([x, y, x]).astype(np.uint8))
    save_image(tmp_path / "noise.jpg", noise(0, 100 * factor, 150 * factor, 3))
    where = hpcload.Field([tmp_path / "where.png"] * 40, transform=hpcload.RandomResizedCrop(150))
    fields = {"where": where, "image": [tmp_path / "noise.jpg"] * 40}
    batch = load_all(None, fields=fields, transform=hpcload.RandomResizedCrop((40, 70)))
    for place, image in zip(batch["where"].long(), batch["image"]):
        box = (torch.cat([place[:2, 0, 0], place[:2, -1, -1] + 1]) * factor).tolist()
        expected = Image.open(tmp_path / "noise.jpg").crop(box).resize((70, 40), Image.BILINEAR)
        assert torch.equal(image, T.PILToTensor()(expected))


@pytest.mark.parametrize(
    "more", [{}, {"transform": hpcload.Resize((12, 12))}], ids=["alone", "resized"]
)
def test_a_field_replaces_only_the_settings_that_it_gives(classes, more):
    files = sorted(classes.glob("*/*.png"))
    fields = {
        "half": hpcload.Field(files, dtype=torch.float16, **more),
        "bytes": hpcload.Field(files, dtype=torch.uint8, **more),
        "plain": hpcload.Field(files, normalize=(0, 1), **more),
    }
    batch = load_all(None, fields=fields, normalize=(MEAN, STD), dtype=torch.bfloat16)
    plain, _ = reference(classes, T.ToTensor())
    expected = {
        "half": T.Normalize(MEAN, STD)(plain).half(),
        "bytes": reference(classes, T.PILToTensor())[0],
        "plain": plain.bfloat16(),
    }
    torch.testing.assert_close(batch, expected, rtol=0, atol=0)


@pytest.mark.parametrize(("side", "shorter"), [(21, 30), (64, 101), (50, 20)])
def test_a_masks_centre_crop_is_torchvisions(tmp_path, side, shorter):
    save_image(tmp_path / "image.jpg", noise(0, 75, 53, 3))
    mask = Image.fromarray(noise(1, 75, 53, 3)).quantize(21)
    mask.save(tmp_path / "mask.png")
    masks = hpcload.Field([tmp_path / "mask.png"], kind="mask", dtype=torch.int64)
    fields = {"image": [tmp_path / "image.jpg"], "mask": masks}
    batch = load_all(None, fields=fields, transform=hpcload.CenterCrop(side, shorter, flip=1.0))
    steps = T.Resize(shorter, T.InterpolationMode.NEAREST), T.CenterCrop(side)
    expected = T.Compose([*steps, T.RandomHorizontalFlip(1), T.PILToTensor()])(mask).long()
    torch.testing.assert_close(batch["mask"], expected, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [torch.int64, torch.bool, torch.bfloat16], ids=str)
def test_a_saved_tensor_of_any_strides_moves_as_a_mask(tmp_path, dtype):
    save_image(tmp_path / "image.jpg", noise(0, 75, 53, 3))
    stored = torch.from_numpy(noise(1, 53, 80, 2) % 3).to(dtype)
    mask = stored.permute(2, 1, 0)[:, 5:]
    torch.save(mask, tmp_path / "mask.pt")
    fields = {"image": [tmp_path / "image.jpg"], "mask": [tmp_path / "mask.pt"]}
    transform = hpcload.Resize((31, 20), flip=1.0)
    with pytest.raises(ValueError, match='kind="mask"'):
        load_all(None, fields=fields, transform=transform)
    fields["mask"] = hpcload.Field(fields["mask"], kind="mask")
    resize = T.Resize((31, 20), T.InterpolationMode.NEAREST)
    planes = [T.PILToTensor()(resize(T.ToPILImage()(plane.byte()))) for plane in mask]
    got = load_all(None, fields=fields, transform=transform)["mask"][0]
    torch.testing.assert_close(got, torch.cat(planes).flip(-1).to(dtype), rtol=0, atol=0)


def encoded(image, format, **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def png(width, height, depth, colour, rows, interlaced=False):
    """For the kinds that Pillow reads but cannot write."""

    def chunk(data):
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    header = struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, interlaced)
    data = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, (b"IHDR" + header, b"IDAT" + data, b"IEND")))


def odd_files():
    pixels = noise(1, 37, 52, 4)
    rgba = Image.fromarray(pixels)
    rgb, cmyk = rgba.convert("RGB"), Image.frombytes("CMYK", (52, 37), pixels.tobytes())
    ycck = bytearray(encoded(cmyk, "JPEG"))
    ycck[ycck.index(b"Adobe") + 11] = 2
    rotated = Image.Exif()
    rotated[0x0112] = 6
    adam7 = [(0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2)]
    passes = [row for x, y, dx, dy in [*adam7, (0, 1, 1, 2)] for row in pixels[y::dy, x::dx]]
    return {
        "grey.jpg": encoded(rgb.convert("L"), "JPEG"),
        "cmyk.jpg": encoded(cmyk, "JPEG"),
        "ycck.jpg": bytes(ycck),
        "rgb.jpg": encoded(rgb, "JPEG", keep_rgb=True),
        "progressive.jpg": encoded(rgb, "JPEG", progressive=True),
        "restarts.jpg": encoded(rgb, "JPEG", restart_marker_blocks=2),
        "rotated.jpg": encoded(rgb, "JPEG", exif=rotated),
        "two-pictures.jpg": encoded(rgb, "MPO", save_all=True, append_images=[rgb.rotate(90)]),
        "png.JPEG": encoded(rgb, "PNG"),
        "jpeg.png": encoded(rgb, "JPEG"),
        "alpha.png": encoded(rgba, "PNG"),
        "grey-alpha.png": encoded(rgba.convert("LA"), "PNG"),
        "bilevel.png": encoded(rgb.convert("1"), "PNG"),
        "palette.png": encoded(rgb.quantize(200), "PNG", transparency=3),
        "palette4.png": encoded(rgb.quantize(16), "PNG", bits=4),
        "animated.png": encoded(rgb, "PNG", save_all=True, append_images=[rgb.rotate(90)]),
        "grey2.png": png(52, 37, 2, 0, noise(2, 37, 13)),
        "grey-alpha16.png": png(52, 37, 16, 4, pixels),
        "rgb16.png": png(52, 37, 16, 2, noise(3, 37, 52, 6)),
        "rgba16.png": png(52, 37, 16, 6, noise(4, 37, 52, 8)),
        "interlaced.png": png(52, 37, 8, 6, passes, interlaced=True),
    }


ODD_FILES = odd_files()


@pytest.mark.parametrize("name", ODD_FILES)
def test_odd_files_load_as_pillow_converts_them(tmp_path, name):
    (tmp_path / "a").mkdir()
    (tmp_path / "a" / name).write_bytes(ODD_FILES[name])
    assert torch.equal(load_all(tmp_path)[0], reference(tmp_path, T.PILToTensor())[0])
    cropped, _ = load_all(tmp_path, transform=hpcload.CenterCrop(15, resize=30))
    expected, _ = reference(tmp_path, T.Resize(30), T.CenterCrop(15), T.PILToTensor())
    assert torch.equal(cropped, expected)


BAD_FILES = {
    "cut.jpg": (ODD_FILES["jpeg.png"][:-40], "cut short"),
    "cut.png": (ODD_FILES["alpha.png"][:-40], "cut short"),
    "corrupt.png": (ODD_FILES["alpha.png"].replace(b"IDAT", b"IDAT!")[:-1], "checksum"),
    "bomb.png": (png(100_000, 100_000, 8, 0, []), "claims 100000 x 100000 pixels"),
    "empty.jpg": (b"", "empty"),
    "page.jpg": (b"<html>Not found</html>", "HTML"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_image_is_named_or_substituted(tmp_path, capfd, name):
    content, why = BAD_FILES[name]
    for i in range(5):
        save_image(tmp_path / f"a/{i}.png", noise(i, 20, 20, 3))
    (tmp_path / "a" / name).write_bytes(content)
    options = {"batch_size": 2, "transform": hpcload.CenterCrop(8)}
    with pytest.raises(hpcload.DataError, match=f"a/{name}.*{why}"):
        list(hpcload.Loader(tmp_path, **options))

    loader = hpcload.Loader(tmp_path, substitute=True, return_index=True, **options)
    used = torch.cat([index for _, _, index in loader]).tolist()
    assert len(used) == 6
    assert set(used) == set(range(5))
    assert loader.stats()["substituted"] == 1
    assert name in loader.stats()["last_substituted"]
    assert capfd.readouterr() == ("", "")


def test_images_of_two_sizes_need_a_transform(tmp_path):
    save_image(tmp_path / "a/1.png", noise(0, 8, 8))
    save_image(tmp_path / "a/2.png", noise(0, 8, 9))
    with pytest.raises(hpcload.DataError, match=r"2\.png.*9 x 8.*transform"):
        load_all(tmp_path)


def through_both(rows, *steps, **field):
    transform = T.Compose(steps)
    fields = {"x": hpcload.Field(array=rows, **field)}
    [batch] = hpcload.Loader(fields=fields, batch_size=4, transform=transform, device="cpu")
    return batch["x"], torch.stack([transform(row) for row in rows])


@pytest.mark.parametrize("kind", ["auto", "image"])
@pytest.mark.parametrize("shape", [(9, 11), (9, 11, 3)], ids=["grey", "rgb"])
def test_arrays_are_converted_as_by_torchvision(shape, kind):
    for steps in ([T.ToTensor()], [T.ToPILImage(), T.PILToTensor()]):
        ours, theirs = through_both(noise(0, 4, *shape), *steps, kind=kind)
        torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


def test_arrays_refuse_what_only_a_pillow_image_gives():
    rows = noise(0, 4, 9, 11, 3)
    with pytest.raises(ValueError, match="float64, which cannot take ToPILImage"):
        through_both(rows / 255, T.ToPILImage(), T.ToTensor())
    for step in (T.ColorJitter((2, 2)), T.Resize(20, T.InterpolationMode.BICUBIC)):
        steps = T.ToPILImage(), step, T.ToTensor()
        with pytest.raises(ValueError, match='kind="image"'):
            through_both(rows, *steps)
        torch.testing.assert_close(*through_both(rows, *steps, kind="image"), rtol=0, atol=0)
