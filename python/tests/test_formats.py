"""WebP, and the formats that are read through Pillow, against Pillow itself."""

import io
import random
import signal

import numpy as np
import pyarrow
import pytest
from PIL import Image

import hpcload
from hpcload._fed import FedLoader
from support import noise, run, script

FORMATS = [
    *(("WEBP", mode, {"lossless": lossless}) for mode in ("RGB", "RGBA") for lossless in (0, 1)),
    *(("BMP", mode, {}) for mode in ("1", "L", "P", "RGB", "RGBA")),
    *(("TIFF", mode, {}) for mode in ("1", "L", "LA", "P", "RGBA", "CMYK", "I", "F")),
    *(("PPM", mode, {}) for mode in ("1", "L", "RGB")),
    ("TIFF", "RGB", {"compression": "tiff_lzw"}),
    ("GIF", "P", {"transparency": 3}),
    *((kind, "RGB", {"save_all": True}) for kind in ("GIF", "WEBP")),
]


def encode(kind, mode, options, seed=0, height=23, width=31):
    image, later = (Image.fromarray(noise(seed + i, height, width, 4)) for i in range(2))
    image = image if mode == "RGBA" else image.convert("RGB").convert("L" if mode == "F" else mode)
    file = io.BytesIO()
    frames = {"append_images": [later]} if "save_all" in options else {}
    image.convert(mode).save(file, kind, **options, **frames)
    return file.getvalue()


def write(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(data)
    return [folder / name for name in files]


def load(paths, **options):
    field = hpcload.Field(paths, kind=options.pop("kind", "image"))
    loader = hpcload.Loader(fields={"x": field}, batch_size=len(paths), output="numpy", **options)
    return next(iter(loader))["x"]


def test_every_format_has_pillows_pixels_whatever_its_name(tmp_path):
    paths = write(tmp_path, {f"{i}.jpg": encode(*how) for i, how in enumerate(FORMATS)})
    for channels, mode in (3, "RGB"), (1, "L"):
        whole = load(paths, layout="NHWC", channels=channels)
        crops = load(paths, layout="NHWC", channels=channels, transform=hpcload.CenterCrop((9, 13)))
        for how, path, ours, crop in zip(FORMATS, paths, whole, crops):
            with Image.open(path) as image:
                theirs = np.atleast_3d(image.convert("RGB").convert(mode))
            assert np.array_equal(ours, theirs), how
            assert np.array_equal(crop, theirs[7:16, 9:22]), how


def test_any_crop_of_a_lossy_webp_is_that_of_the_whole(tmp_path):
    for seed in range(6):
        data = encode("WEBP", "RGB", {"quality": 20 * seed}, seed, 40 + 9 * seed, 90 - 7 * seed)
        webp, png = write(tmp_path, {"a.webp": data, "a.png": b""})
        Image.open(io.BytesIO(data)).save(png)
        options = {"transform": hpcload.RandomResizedCrop(24, scale=(0.01, 1)), "seed": seed}
        assert np.array_equal(load([webp] * 40, **options), load([png] * 40, **options))


def test_class_folders_take_them_under_their_own_names(tmp_path):
    kinds = {"bmp": "BMP", "gif": "GIF", "ppm": "PPM", "TIF": "TIFF", "webp": "WEBP"}
    write(
        tmp_path, {f"{s}/{i}.{s}": encode(k, "RGB", {}) for i, (s, k) in enumerate(kinds.items())}
    )
    [(images, labels)] = hpcload.Loader(tmp_path, 8, output="numpy")
    assert (images.shape, labels.tolist()) == ((5, 3, 23, 31), [0, 1, 2, 3, 4])

    write(tmp_path, {"gif/9.jxl": b"\xff\x0a"})
    with pytest.raises(hpcload.DataError, match=r"1 image is not .*9\.jxl.*Pillow"):
        hpcload.Loader(tmp_path)


def test_masks_and_16_bits_keep_their_numbers(tmp_path):
    def saved(image, name):
        image.save(tmp_path / name)
        return [tmp_path / name]

    classes, levels = noise(0, 6, 7) % 5, noise(1, 6, 7) * np.uint16(256) + noise(2, 6, 7)
    palette = Image.fromarray(classes)
    palette.putpalette(noise(3, 15).tobytes())
    assert np.array_equal(load(saved(palette, "a.bmp"), kind="mask")[0], classes)
    bits = saved(Image.fromarray(classes > 2), "a.tif")
    assert np.array_equal(load(bits, kind="mask")[0], classes > 2)
    for name in "b.tif", "b.pgm":
        paths = saved(Image.fromarray(levels), name)
        assert np.array_equal(load(paths, kind="mask")[0], levels)
        assert np.array_equal(load(paths, channels=1)[0, 0], levels >> 8)
        assert np.allclose(load(paths, channels=1, dtype="float32")[0, 0], levels / 65535)

    with pytest.raises(hpcload.DataError, match=r"c\.tif.*float32 values.*\.npy"):
        load(saved(Image.fromarray(levels / np.float32(65535)), "c.tif"))
    with pytest.raises(hpcload.DataError, match=r"a\.bmp.*7 x 6.*limit of 41"):
        load([tmp_path / "a.bmp"], max_pixels=41)


@pytest.mark.filterwarnings("ignore")
def test_damaged_files_are_bad_samples(tmp_path):
    rng, files = random.Random(0), {}
    for i, how in enumerate(FORMATS):
        data = encode(*how)
        if "save_all" not in how[2]:
            [cut] = write(tmp_path, {"cut.jpg": data[: len(data) // 2]})
            with pytest.raises(hpcload.DataError, match=r"cut\.jpg"):
                load([cut])
        for j in range(12):
            changed = bytearray(data)
            changed[rng.randrange(min(len(data), 150))] = rng.randrange(256)
            files[f"{i}-{j}.jpg"] = changed
    options = {"transform": hpcload.Resize((4, 4)), "max_pixels": 10_000, "substitute": True}
    assert len(load(write(tmp_path, files), **options)) == len(files)


def test_without_pillow_the_error_says_so(tmp_path):
    write(tmp_path, {"a/0.jpg": encode("GIF", "P", {})})
    code = """
        import sys, hpcload
        sys.modules["PIL"] = None
        try:
            hpcload.Loader(sys.argv[1], output="numpy")
        except hpcload.DataError as error:
            print(error)
    """
    assert "but a GIF image" in (output := run(*script(code, tmp_path)))
    assert "with Pillow installed" in output


def test_a_loader_may_be_collected_or_left_while_its_workers_are_in_pillow(tmp_path):
    write(tmp_path, {f"a/{i}.bmp": encode("BMP", "RGB", {}) for i in range(4)})
    code = """
        import gc, sys, threading, hpcload
        from PIL import Image
        opened, dropped, collected = Image.open, threading.Event(), threading.Event()

        def collect(*arguments):
            if threading.current_thread().name != "hpcload-open":
                dropped.wait()
                gc.collect()
                collected.set()
            return opened(*arguments)

        gc.disable()
        Image.open = collect
        loader = hpcload.Loader(sys.argv[1], output="numpy", threads=1)
        loader.cycle = loader
        del loader
        dropped.set()
        collected.wait()
        Image.open = opened
        left = hpcload.Loader(sys.argv[1], output="numpy", prefetch=1000)
    """
    run(*script(code, tmp_path))


def test_a_table_holds_them_too_and_gives_single_samples():
    files = [encode(kind, "RGB", {}) for kind in ("WEBP", "GIF")]
    table = pyarrow.table({"image": files, "id": [7, 8], "label": [1, 0], "note": ["a", "b"]})
    dataset = hpcload.Loader(table, layout="NHWC", output="numpy").dataset
    assert dataset.targets == [1, 0]
    for i, data in enumerate(files):
        sample = dataset[i]
        assert np.array_equal(sample.pop("image"), Image.open(io.BytesIO(data)).convert("RGB"))
        assert sample == {"id": 7 + i, "label": 1 - i, "note": "ab"[i]}


def test_ctrl_c_inside_pillow_is_no_bad_sample(tmp_path, monkeypatch):
    write(tmp_path, {"a/0.bmp": encode("BMP", "RGB", {})})
    dataset = FedLoader(tmp_path, output="numpy").dataset
    with monkeypatch.context() as patch:
        patch.setattr(Image, "open", lambda *_: signal.raise_signal(signal.SIGINT))
        with pytest.raises(KeyboardInterrupt):
            dataset[0]
    assert dataset[0][1] == 0
