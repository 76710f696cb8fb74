"""No sample is dropped, invented, mislabelled or mispaired because of how its files are named."""

import io
import os
import shutil
import tarfile

import numpy as np
import pytest
import webdataset
from PIL import Image
from torchvision import datasets

import hpcload
from hpcload import Field
from support import BUILD, need, run, save_image


def load(*arguments, **options):
    return hpcload.Loader(*arguments, device="cpu", output="numpy", threads=1, **options)


def numbers(*arguments, **options):
    """Each sample as one number for each of its parts: a shade or a label."""
    rows = []
    for batch in load(*arguments, **options):
        parts = batch.values() if isinstance(batch, dict) else batch
        rows.append(tuple(int(part.max()) for part in parts))
    return rows


def shade(number):
    return np.full((4, 4, 3), number, np.uint8)


def write(root, names):
    """Images whose shade is their place in `names`."""
    for i, name in enumerate(names.split()):
        save_image(root / name, shade(i), format="PNG")
    return root


def write_shard(path, names):
    """Members written NAME=NUMBER, in this order."""
    with tarfile.open(path, "w") as shard:
        for name, number in (member.split("=") for member in names.split()):
            data = io.BytesIO()
            if name.endswith("cls"):
                data.write(number.encode())
            else:
                Image.fromarray(shade(int(number))).save(data, "PNG")
            member = tarfile.TarInfo(name)
            member.size = data.tell()
            shard.addfile(member, io.BytesIO(data.getvalue()))
    return path


def labelled(keys):
    return " ".join(f"{key}.png={i} {key}.cls={i}" for i, key in enumerate(keys.split()))


def labels(path, **options):
    dataset = load(path, **options).dataset
    return [dataset.sample(i)[1] for i in range(len(dataset))]


IMAGE_AND_LABEL = {"x": Field(suffix="jpg;png"), "y": Field(suffix="cls")}

# ---- Lists ----


def write_pairs(root, left, right, ids):
    for i in ids:
        for pattern in (left, right):
            path = root / pattern.format(i=i, half=i // 2, odd=i % 2)
            path.parent.mkdir(parents=True, exist_ok=True)
            np.save(path, np.array([i]))
    return [[root / p.format(i=i, half=i // 2, odd=i % 2) for i in ids] for p in (left, right)]


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ("images/{i:03}.npy", "masks/{i:03}.npy"),
        ("img_{i}.npy", "gt_{i:04}_seg.npy"),
        ("case{i}/ct.npy", "case{i}/label.npy"),
        ("s{half}/low/{odd}.npy", "s{half}/high/{odd}x4.npy"),
        ("a/city{half}/{i}.npy", "flat/{i}.npy"),
    ],
)
def test_lists_in_different_orders_are_refused_or_paired_as_asked(tmp_path, left, right):
    x, y = write_pairs(tmp_path, left, right, range(12))
    assert numbers(fields={"x": x, "y": y}) == [(i, i) for i in range(12)]
    order = np.random.default_rng(0).permutation(12).tolist()
    fields = {"x": x[::-1], "y": [y[i] for i in order]}
    with pytest.raises(ValueError, match=r"same names in different orders.*`pair_by`"):
        load(fields=fields)
    assert numbers(fields=fields, pair_by="name") == [(i, i) for i in reversed(range(12))]
    assert numbers(fields=fields, pair_by="position") == list(zip(reversed(range(12)), order))


def test_two_sorted_lists_may_be_in_different_orders(tmp_path):
    x, y = write_pairs(tmp_path, "x/{i}.npy", "y/{i}_mask.npy", range(12))
    with pytest.raises(ValueError, match=r"x/1.npy would be paired with \S+/10_mask.npy"):
        load(fields={"x": sorted(x), "y": sorted(y)})


def test_lists_that_each_lack_a_file_are_refused(tmp_path):
    x, y = write_pairs(tmp_path, "x/{i}.npy", "y/{i}.npy", range(9))
    fields = {"x": x[:2] + x[3:], "y": y[:6] + y[7:]}
    with pytest.raises(ValueError, match="mostly the same names"):
        load(fields=fields)
    with pytest.raises(hpcload.DataError, match=r"no file to pair by name with \S+x/6.npy"):
        load(fields=fields, pair_by="name")


def test_lists_that_are_meant_to_differ_pair_by_position(tmp_path):
    x, y = write_pairs(tmp_path, "x/{i}.npy", "y/{i}.npy", range(6))
    following = [(i, i + 1) for i in range(5)]
    assert numbers(fields={"now": x[:-1], "next": y[1:]}) == following
    assert numbers(fields={"now": x, "next": x[1:] + x[:1]}) == [*following, (5, 0)]


def test_parts_of_arrays_and_class_folders_pair_by_name(tmp_path):
    x, y = write_pairs(tmp_path, "data/c{odd}/{i}.npy", "y_{i}.npy", range(4))
    rows = {"x": Field(x, kind="rows"), "y": Field(y[::-1], kind="rows")}
    with pytest.raises(ValueError, match="different orders"):
        load(fields=rows)
    assert numbers(fields=rows, pair_by="name") == [(i, i) for i in range(4)]
    got = numbers(tmp_path / "data", fields={"y": y, "x": Field(suffix="npy")}, pair_by="name")
    assert got == [(0, 0, 0), (2, 2, 0), (1, 1, 1), (3, 3, 1)]


# ---- Groups ----


@pytest.mark.parametrize("fields", [None, IMAGE_AND_LABEL])
def test_a_repeated_key_is_a_sample_each_time_as_for_webdataset(tmp_path, fields):
    shard = write_shard(tmp_path / "s.tar", labelled("top/0 top/1 top/0 top/2 top/1 top/0"))
    theirs = webdataset.WebDataset(str(shard), shardshuffle=False).decode("rgb8")
    expected = [(int(image.max()), label) for image, label in theirs.to_tuple("png", "cls")]
    assert len(expected) == 6
    assert sorted(numbers(shard, fields=fields)) == expected
    assert load(shard, fields=fields).dataset.ignored_files == 0


def test_a_repeated_key_may_change_its_suffix(tmp_path):
    shard = write_shard(tmp_path / "s.tar", labelled("0 1") + " 0.jpg=2 0.cls=2")
    assert numbers(shard, fields=IMAGE_AND_LABEL) == [(0, 0), (2, 2), (1, 1)]


def test_repeats_that_could_be_replacements_are_refused(tmp_path):
    with pytest.raises(hpcload.DataError, match=r"0.cls is repeated, but not all of its sample"):
        load(write_shard(tmp_path / "s.tar", labelled("0 1") + " 0.cls=7"))
    shard = write_shard(tmp_path / "s.tar", "0.png=0 1.png=1 0.png=2")
    with pytest.raises(ValueError, match=r"0.png is there more than once.*`format`"):
        load(shard)
    assert numbers(shard, format="groups") == [(0,), (2,), (1,)]
    assert numbers(shard, format="files") == [(2,), (1,)]


@pytest.mark.parametrize("fields", [None, IMAGE_AND_LABEL])
@pytest.mark.parametrize(
    "keys",
    [
        "a b c d St.Louis",
        "1 1.5 2 3 4",
        "cat.0 cat.1 cat.2 dog.0 dog.1 dog.2",
        "a_jpg.rf.aa a_jpg.rf.bb b_jpg.rf.cc b_jpg.rf.dd",
    ],
)
def test_dots_in_keys_lose_no_sample(tmp_path, keys, fields):
    got = numbers(write_shard(tmp_path / "s.tar", labelled(keys)), fields=fields)
    assert sorted(got) == [(i, i) for i in range(len(keys.split()))]


def test_parts_that_no_field_wants_are_no_samples(tmp_path):
    extras = " 0.seg.png=9 1.seg.png=9 2.seg.png=9 0.seg.cls=9 1.seg.cls=9 2.seg.cls=9 1.eye.png=9"
    shard = write_shard(tmp_path / "s.tar", labelled("0 1 2") + extras)
    assert numbers(shard, fields=IMAGE_AND_LABEL) == [(0, 0), (1, 1), (2, 2)]
    assert numbers(shard, fields={"x": Field(suffix="png")}) == [(0,), (1,), (2,)]


def test_two_files_for_one_field_are_refused(tmp_path):
    shard = write_shard(tmp_path / "s.tar", labelled("0 1") + " 1.jpg=5")
    with pytest.raises(ValueError, match="another file for the same field"):
        load(shard, fields=IMAGE_AND_LABEL)


# ---- Folders ----


def test_flat_files_with_dots_or_a_rare_suffix_are_each_a_sample(tmp_path):
    write(tmp_path, "a.rf.aa.png a.rf.bb.png b.rf.cc.png b.rf.dd.png c.jfif")
    assert numbers(tmp_path) == [(i,) for i in range(5)]


@pytest.mark.parametrize(
    ("names", "why"),
    [
        ("0.png 1.png thumbs/0.png thumbs/1.png", "would use 2 of 4 samples"),
        ("train/a/0.png train/b/0.png val/a/0.png", "look like splits"),
        ("data/a/0.png data/b/0.png", "all samples would have one label"),
        ("a/0.png a/0.seg.png b/1.png b/1.seg.png", "most keys have several files"),
    ],
)
def test_folders_that_may_be_no_classes_need_a_format(tmp_path, names, why):
    write(tmp_path, names)
    with pytest.raises(ValueError, match=f"{why}.*`format`"):
        load(tmp_path)
    assert labels(tmp_path, format="class_folders") == datasets.ImageFolder(tmp_path).targets


@pytest.mark.parametrize("names", ["train-0.tar val-0.tar", "0.tar 0.tar.zst"])
def test_a_folder_of_shards_must_be_one_data_set(tmp_path, names):
    shards = [write_shard(tmp_path / name, labelled("0")) for name in names.split()]
    with pytest.raises(ValueError, match=r"holds both.*name the shards"):
        load(tmp_path)
    assert len(load(shards)) == 2


def test_a_few_previews_do_not_stand_in_for_shards(tmp_path):
    write_shard(tmp_path / "0.tar", labelled(" ".join(map(str, range(100)))))
    write(tmp_path, "one.png two.png")
    with pytest.raises(ValueError, match=r"both shards and samples.*`format`"):
        load(tmp_path)
    assert numbers(tmp_path, format="files") == [(0,), (1,)]


def test_what_tools_leave_is_neither_a_class_nor_a_sample(tmp_path):
    data = write(tmp_path / "data", "a/0.png a/1.png b/0.png")
    expected = numbers(data)
    write(data, ".ipynb_checkpoints/x.png a/.ipynb_checkpoints/0-checkpoint.png .git/x/y.gif")
    write(data, "b/@eaDir/0.png/THUMB.jpg b/.#0.png b/.trashed-1-2.png .Trash-1000/files/3.png")
    (data / "__pycache__").mkdir()
    (data / ".git/python").symlink_to("/nowhere")
    run("tar", "-cf", "data.tar", "data", cwd=tmp_path)
    (data / "lost+found").mkdir(mode=0)
    for path in data, tmp_path / "data.tar":
        assert (load(path).classes, numbers(path)) == (["a", "b"], expected)
    (data / "lost+found").rmdir()

    shutil.copytree(data / "a", tmp_path / "flat")
    assert numbers(tmp_path / "flat") == [(0,), (1,)]
    assert labels(data, classes=["a", "b", ".ipynb_checkpoints"]) == [2, 0, 0, 1]


# ---- Classes ----


@pytest.mark.parametrize(
    ("train", "val"),
    [
        ("train", "val"),
        ("Training", "Testing"),
        ("train2017", "val2017"),
        ("train", "valid_small"),
        ("train/images", "test/images"),
    ],
)
def test_a_split_that_lacks_a_class_needs_classes(tmp_path, train, val):
    train = write(tmp_path / train, "ant/0.png bee/0.png cat/0.png")
    val = write(tmp_path / val, "ant/0.png cat/0.png cat/1.png")
    with pytest.raises(ValueError, match=r"lacks the class bee .* cat .* 1 here and 2.*`classes`"):
        load(f"{val}/")

    theirs = datasets.ImageFolder(train)
    assert load(train).classes == theirs.classes
    for classes in theirs.classes, dict(reversed(theirs.class_to_idx.items())):
        assert numbers(val, classes=classes) == [(0, 0), (1, 2), (2, 2)]
        assert load(val, classes=classes).dataset.class_to_idx == theirs.class_to_idx


def test_splits_in_archives_are_compared_too(tmp_path):
    write(tmp_path / "set", "train/a/0.png train/c/0.png val/a/0.png val/b/0.png val/c/0.png")
    run("tar", "-cf", "set.tar", "set", cwd=tmp_path)
    hpcstage = need(BUILD / "hpcstage", "this project")
    for split in "train", "val":
        run(hpcstage, "pack", tmp_path / "set" / split, "-o", tmp_path / f"{split}.tar.zst")
    for path in "set.tar/val", "set.tar/set/val", "val.tar.zst":
        with pytest.raises(ValueError, match=r"train\S* lacks the class b of"):
            load(tmp_path / path)


@pytest.mark.parametrize("names", ["a/0.png b/0.png", "x/0.png y/0.png"])
def test_a_split_whose_labels_cannot_shift_opens(tmp_path, names):
    write(tmp_path / "train", "a/0.png b/0.png c/0.png .ipynb_checkpoints/0.png")
    assert labels(write(tmp_path / "val", names)) == [0, 1]


def test_mistaken_classes_are_refused(tmp_path):
    write(tmp_path, "a/0.png b/0.png")
    for options, why in [
        ({"classes": ["a", "B"]}, "b/0.png has no label"),
        ({"classes": ["a", "b", "a"]}, "names a twice"),
        ({"classes": []}, "is empty"),
        ({"classes": {"a": 0, "b": 2}}, "must be 0, 1, 2"),
        ({"classes": ["a", "b"], "format": "files"}, "is for class folders"),
        ({"classes": ["a"], "fields": {"x": ["a/0.png"]}}, "is for class folders"),
    ]:
        with pytest.raises(ValueError, match=why):
            load(tmp_path, **options)
    with pytest.raises(TypeError, match="in the order of their labels"):
        load(tmp_path, classes=set(os.listdir(tmp_path)))
