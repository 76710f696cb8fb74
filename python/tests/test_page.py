"""The examples of docs/python.md, run as they stand."""

import functools
import io
import re
import tarfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import hpcload
from support import SOURCE, noise, save_image, write_classes


@pytest.fixture
def opened(tmp_path, monkeypatch):
    """The loaders that an example makes. They give NumPy's arrays, which spares importing torch."""
    loaders = []
    make = functools.partial(hpcload.Loader, output="numpy")

    def note(*arguments, **options):
        loaders.append(make(*arguments, **options))
        return loaders[-1]

    monkeypatch.setattr(hpcload, "Loader", note)
    monkeypatch.chdir(tmp_path)
    return loaders


def run_example(words, **names):
    blocks = re.findall(r"```python\n(.*?)```", (SOURCE / "docs/python.md").read_text(), re.S)
    [block] = [block for block in blocks if words in block]
    exec(block, names)
    return names


def test_training(opened):
    for split in ("train", "val"):
        write_classes(Path("imagenet", split), 5)
    names = run_example("imagenet/train")
    assert names["images"].shape == next(iter(names["val"]))[0].shape == (5, 3, 224, 224)
    assert names["train"].stats()["samples"] == 90 * 5


def test_fields(opened):
    save_image(Path("image.png"), noise(0, 4, 4, 3))
    np.save("x.npy", np.zeros((3, 2)))
    np.save("y.npy", np.arange(3))
    np.savez("data.npz", y=np.arange(3))
    members = {"png": Path("image.png").read_bytes(), "cls": b"7"}
    members["depth.npy"] = Path("y.npy").read_bytes()
    for shard in range(100):
        with tarfile.open(f"train-{shard:03}.tar", "w") as tar:
            for suffix, data in members.items():
                member = tarfile.TarInfo(f"{shard}.{suffix}")
                member.size = len(data)
                tar.addfile(member, io.BytesIO(data))
    np.arange(2049, dtype="uint16").tofile("train.bin")
    Path("clips").mkdir()
    Path("clips/a.flac").write_bytes(b"fLaC")

    Path("slices").mkdir()
    np.savez("slices/0.npz", image=np.ones((4, 4), "f4"), label=noise(0, 4, 4))
    save_image(Path("photos/a.png"), noise(0, 4, 4, 3))
    names = {
        "cifar": SimpleNamespace(data=noise(0, 4, 8, 8, 3), targets=[0, 1, 2, 3]),
        "csv": {"path": ["a.png"], "tags": np.ones((1, 5))},
        "tag_columns": "tags",
    }

    run_example("import Field", low_paths=["x.npy"], high_paths=["y.npy"], **names)
    assert [len(loader) for loader in opened] == [1, 100, 3, 4, 1, 1, 2, 1]
    assert [list(next(iter(loader))) for loader in opened] == [
        ["lr", "hr"],
        ["image", "label", "depth"],
        ["x", "y"],
        ["image", "label"],
        ["image", "tags"],
        ["scan", "mask"],
        ["tokens"],
        ["sound", "sound_size"],
    ]


def test_resuming(opened, classes):
    first, second = hpcload.Loader(classes, 10), hpcload.Loader(classes, 10)
    next(iter(first))
    checkpoint = {"loader": first.state_dict()}
    run_example("load_state_dict", loader=second, checkpoint=checkpoint, epochs=2)
    assert second.stats()["samples"] == 40 + 50
    assert second.stats()["huffman_loop"] == "hpcload"


def test_masks_and_views(opened):
    save_image(Path("image.jpg"), noise(0, 40, 60, 3))
    save_image(Path("mask.png"), noise(1, 40, 60) % 3 * 7)
    names = vars(hpcload) | {"image_paths": ["image.jpg"], "mask_paths": ["mask.png"]}
    run_example("mask_paths", **names)
    [masked] = opened[0]
    assert np.unique(masked["mask"]).tolist() == [0, 7, 14]

    write_classes(Path("photos"), 5)
    views = run_example("query", **names)
    assert views["query"].shape == (5, 3, 224, 224)
    assert not np.array_equal(views["query"], views["key"])
