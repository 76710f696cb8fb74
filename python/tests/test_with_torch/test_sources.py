"""Each kind of data set, against the library that usually reads it."""

import collections
import fractions
import os
import pickle
import re

import numpy as np
import pytest
import torch
import webdataset
from torch.utils.data import DataLoader
from torchvision import datasets, transforms

import hpcload
from support import BUILD, need, noise, run, save_image


def batches(*arguments, **options):
    return list(hpcload.Loader(*arguments, device="cpu", **options))


def assert_same(got, expected):
    torch.testing.assert_close(got, expected, rtol=0, atol=0)


@pytest.fixture
def awkward(tmp_path):
    """Class folders whose order is easy to get wrong."""
    names = "b/1.png a/10.png a/9.PNG a/z.jpg a/sub/0.png a/sub-2/0.png a/sub/deep/0.JPEG a-b/1.png"
    names += " Z/1.png é/1.png 10/1.png 2/1.jpeg _under/1.png a/.dot.png a/two.dots.png top.png"
    for i, name in enumerate(names.split()):
        save_image(tmp_path / "data" / name, noise(i, 10, 14, 3))
    (tmp_path / "data/a/notes.txt").write_text("not a sample")
    return tmp_path / "data"


def test_a_folder_gives_what_image_folder_gives(awkward, tmp_path):
    save_image(tmp_path / "elsewhere/1.png", noise(99, 10, 14, 3))
    (awkward / "linked").symlink_to(tmp_path / "elsewhere")
    (awkward / "b/link.png").symlink_to("../Z/1.png")
    dataset = datasets.ImageFolder(awkward, transforms.PILToTensor())
    theirs, ours = DataLoader(dataset, batch_size=4), hpcload.Loader(awkward, 4, device="cpu")
    assert ours.classes == dataset.classes
    assert ours.dataset.class_to_idx == dataset.class_to_idx
    assert (len(ours), len(ours.dataset)) == (len(theirs), len(dataset))
    assert [ours.dataset.sample(i) for i in range(len(dataset))] == dataset.samples
    assert_same(list(ours), list(theirs))


def test_a_tar_and_a_pack_give_the_folders_batches(awkward, tmp_path):
    options = {"batch_size": 4, "shuffle": True, "transform": hpcload.RandomResizedCrop(8)}
    expected = batches(awkward, **options)
    run("tar", "-cf", "data.tar", "data", cwd=tmp_path)
    assert_same(batches(tmp_path / "data.tar", **options), expected)
    run(need(BUILD / "hpcstage", "this project"), "pack", awkward, "-o", tmp_path / "data.tar.zst")
    assert_same(batches(tmp_path / "data.tar.zst", **options), expected)


@pytest.fixture
def shards(tmp_path):
    with webdataset.ShardWriter(str(tmp_path / "shard-%03d.tar"), maxcount=7, verbose=0) as sink:
        for i in range(20):
            image = {"png" if i % 3 else "jpg": noise(i, 10, 14, 3)}
            depth = noise(i, 5, 7).astype(np.float32)
            sink.write({"__key__": f"v1.0/{i:04}", "cls": i % 4, "depth.npy": depth, **image})
    return str(tmp_path / "shard-{000..002}.tar")


def test_shards_give_what_webdataset_gives(shards, tmp_path):
    theirs = webdataset.WebDataset(shards, shardshuffle=False).decode("torchrgb8")
    expected = list(DataLoader(theirs.to_tuple("jpg;png", "cls", "depth.npy"), batch_size=6))
    suffixes = {"image": "jpg;png", "label": "cls", "depth": "depth.npy"}
    fields = {name: hpcload.Field(suffix=suffix) for name, suffix in suffixes.items()}
    for path in (shards, tmp_path, sorted(tmp_path.iterdir())):
        assert_same([list(batch.values()) for batch in batches(path, 6, fields=fields)], expected)


def test_shards_of_images_and_classes_need_no_fields(tmp_path):
    with webdataset.TarWriter(str(tmp_path / "a.tar")) as sink:
        for i in range(5):
            sink.write({"__key__": str(i), "cls": 7 - i, "png": noise(i, 10, 14, 3)})
    [(images, labels)] = batches(tmp_path / "a.tar", 5)
    assert labels.tolist() == [7, 6, 5, 4, 3]
    assert np.array_equal(images[4].permute(1, 2, 0), noise(4, 10, 14, 3))


NUMPY_TYPES = "u1 i1 u2 i2 u4 i4 u8 i8 f2 f4 f8 bool c8 c16 >i2 >f8 >c8".split()


@pytest.mark.parametrize("dtype", NUMPY_TYPES)
def test_npy_files_of_every_type_and_order(tmp_path, dtype):
    arrays = (noise(0, 3, 2, 4, 5) // 3 * (1 + 2j if "c" in dtype else 1)).astype(dtype)
    np.save(tmp_path / "0.npy", arrays[0])
    np.save(tmp_path / "1.npy", np.asfortranarray(arrays[1]))
    with open(tmp_path / "2.npy", "wb") as file:
        np.lib.format.write_array(file, arrays[2], version=(2, 0))
    [batch] = batches(tmp_path, 3, output="numpy")
    assert batch.dtype == arrays.dtype.newbyteorder("=")
    assert np.array_equal(batch, arrays)


TORCH_TYPES = "uint8 int8 uint16 int16 uint32 int32 uint64 int64 bool".split()
TORCH_TYPES += "float16 bfloat16 float32 float64 complex64 complex128".split()


@pytest.mark.parametrize("dtype", TORCH_TYPES)
def test_pt_files_of_every_type(tmp_path, dtype):
    tensor = torch.from_numpy(noise(0, 3, 4) // 2).to(getattr(torch, dtype))
    torch.save(tensor, tmp_path / "0.pt")
    [batch] = batches(tmp_path)
    assert batch.dtype == tensor.dtype
    assert batch[0].tolist() == tensor.tolist()


def test_pt_views_and_parameters(tmp_path):
    big = torch.arange(100_000.0).reshape(100, 100, 10)
    views = [big[90, :3, :4], big[5:8, 1:9:2, 7], big[2, :4, :3].T, big[0, 1, :4].expand(3, 4)]
    views += [torch.nn.Parameter(torch.rand(3, 4)), torch.rand(3, 4, requires_grad=True)]
    for i, view in enumerate(views):
        torch.save(view, tmp_path / f"{i}.pt", pickle_protocol=2 + i % 4)
    assert_same(batches(tmp_path, 9), [torch.stack(views).detach()])


def test_lists_of_files_are_paired_by_position(tmp_path):
    low, high = torch.rand(5, 2, 4, 4), torch.rand(5, 2, 8, 8)
    for i in range(5):
        torch.save(low[i].clone(), tmp_path / f"low{i}.pt")
        np.save(tmp_path / f"high{9 - i}.npy", high[i].numpy())
    fields = {
        "lr": [tmp_path / f"low{i}.pt" for i in range(5)],
        "hr": [str(tmp_path / f"high{9 - i}.npy") for i in range(5)],
    }
    [batch] = batches(fields=fields, batch_size=5, shuffle=True, return_index=True)
    index = batch["index"]
    assert_same(batch, {"lr": low[index], "hr": high[index], "index": index})
    with pytest.raises(hpcload.DataError, match=r"hr.* 4 samples"):
        hpcload.Loader(fields={"lr": fields["lr"], "hr": fields["hr"][1:]})


def test_rows_with_labels(tmp_path):
    x, y = torch.rand(10, 3, 2), torch.arange(10) % 3
    np.save(tmp_path / "x.npy", x.numpy())
    np.save(tmp_path / "y.npy", y.numpy())
    fields = {name: hpcload.Field(file=tmp_path / f"{name}.npy") for name in "xy"}
    assert_same(batches(fields=fields, batch_size=10), [{"x": x, "y": y}])
    assert_same(batches(tmp_path / "x.npy", 6), [x[:6], x[6:]])


def test_windows_of_tokens(tmp_path):
    np.arange(70_000, 70_022, dtype=np.uint32).tofile(tmp_path / "tokens.bin")
    field = hpcload.Field(file=tmp_path / "tokens.bin", window=9, stride=4, dtype=np.uint32)
    [batch] = batches(fields={"tokens": field}, batch_size=8)
    assert_same(batch["tokens"], torch.arange(70_000, 70_022).unfold(0, 9, 4))


def test_raw_bytes_come_with_their_sizes(tmp_path):
    (tmp_path / "a.wav").write_bytes(b"one")
    (tmp_path / "b.wav").write_bytes(b"three")
    [batch] = batches(tmp_path, 2, fields={"sound": hpcload.Field(suffix="wav", kind="bytes")})
    assert [bytes(row) for row in batch["sound"].tolist()] == [b"one\0\0", b"three"]
    assert batch["sound_size"].tolist() == [3, 5]


class MakesAFolder:
    """Unpickling this would leave a trace."""

    def __reduce__(self):
        return os.mkdir, ("executed",)


GOOD = torch.zeros(2, 3)
BAD_TENSORS = {
    "shape": (torch.zeros(3, 2), r"3, 2"),
    "type": (GOOD.double(), "float64"),
    "dict": (collections.OrderedDict(weight=GOOD), "not one plain tensor"),
    "list": ([GOOD], "holds a list"),
    "object": (fractions.Fraction(1, 3), "fractions.Fraction"),
    "code": (MakesAFolder(), "posix.mkdir"),
    "sparse": (GOOD.to_sparse(), "not one plain tensor"),
    "lazily-negated": (GOOD._neg_view(), "not one plain tensor"),
}


@pytest.mark.parametrize("name", BAD_TENSORS)
def test_a_bad_tensor_is_named_and_nothing_is_executed(tmp_path, monkeypatch, name):
    value, why = BAD_TENSORS[name]
    monkeypatch.chdir(tmp_path)
    torch.save(GOOD, "0.pt")
    torch.save(value, f"{name}.pt")
    with pytest.raises(hpcload.DataError, match=rf"{name}\.pt.*{why}"):
        batches(".")
    assert_same(batches(".", 2, substitute=True), [torch.stack([GOOD, GOOD])])
    assert not os.path.exists("executed")


def test_other_pickles_are_named(tmp_path):
    torch.save(GOOD, tmp_path / "old.pt", _use_new_zipfile_serialization=False)
    (tmp_path / "bare.pt").write_bytes(pickle.dumps(GOOD))
    np.save(tmp_path / "objects.npy", np.array([{}]))
    for path in tmp_path.iterdir():
        with pytest.raises(hpcload.DataError, match=f"{path.name}.*pickle"):
            batches(fields={"x": [path]})


def test_a_field_can_demand_a_type_and_shape(tmp_path):
    torch.save(GOOD, tmp_path / "0.pt")
    files = [tmp_path / "0.pt"]
    assert batches(fields={"x": hpcload.Field(files, dtype=torch.float32, shape=(2, 3))})
    for wrong in ({"dtype": torch.float16}, {"shape": (6,)}):
        with pytest.raises(hpcload.DataError, match=r"0\.pt"):
            batches(fields={"x": hpcload.Field(files, **wrong)})


def test_missing_and_empty_data_sets_are_named(tmp_path):
    with pytest.raises(OSError, match=r"absent.*No such file"):
        hpcload.Loader(tmp_path / "absent")
    with pytest.raises(hpcload.DataError, match=re.escape(str(tmp_path))):
        hpcload.Loader(tmp_path)
