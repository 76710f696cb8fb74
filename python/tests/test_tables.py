"""Parquet files, pyarrow's tables and Hugging Face's data sets."""

import io
import os
import pickle
import sys
import tarfile
import tempfile

import datasets
import numpy as np
import pyarrow as pa
import pytest
from PIL import Image, PngImagePlugin
from pyarrow import parquet

import hpcload
from hpcload import DataError, Field
from support import noise, run, script, write_classes

ROWS = 40
PIXELS = noise(0, ROWS, 10, 12, 3)


@pytest.fixture(autouse=True)
def copies(tmp_path_factory, monkeypatch):
    """Lists the temporary copies."""
    folder = tmp_path_factory.mktemp("tmp")
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", None)
    return lambda: list(folder.glob("hpcload-*/*"))


def png(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "png")
    return file.getvalue()


def open_on(data, **options):
    options = {"batch_size": 7, "output": "numpy", "seed": 1, "threads": 2} | options
    return hpcload.Loader(data, **options)


def rows_of(loader):
    return [
        {name: v.tolist() if hasattr(v, "tolist") else v for name, v in zip(batch, values)}
        for batch in loader
        for values in zip(*batch.values())
    ]


def write_parts(table, folder, name="train"):
    folder.mkdir(parents=True, exist_ok=True)
    for i, (start, end) in enumerate([(0, 17), (17, 17), (17, len(table))]):
        parquet.write_table(table[start:end], folder / f"{name}-{i}.parquet", row_group_size=5)
    return folder


@pytest.fixture(scope="module")
def dataset():
    columns = {
        "image": [{"bytes": png(pixels), "path": None} for pixels in PIXELS],
        "label": [i % 3 for i in range(ROWS)],
        "grid": noise(1, ROWS, 2, 3).tolist(),
        "caption": [f"né {i}" for i in range(ROWS)],
    }
    features = {
        "image": datasets.Image(),
        "label": datasets.ClassLabel(names=["ant", "bee", "cat"]),
        "grid": datasets.Array2D((2, 3), "int32"),
        "caption": datasets.Value("string"),
    }
    return datasets.Dataset.from_dict(columns, datasets.Features(features))


def as_datasets_gives(dataset, numbers):
    return [
        dataset[i] | {"image": np.asarray(dataset[i]["image"]).tolist(), "index": i}
        for i in numbers
    ]


def test_every_form_of_a_data_set_gives_its_rows_in_one_global_order(dataset, tmp_path):
    folder = write_parts(dataset.data.table, tmp_path / "repository" / "data")
    (folder.parent / "README.md").write_text("A data set")
    dataset.save_to_disk(tmp_path / "saved", num_shards=3)
    options = {"shuffle": True, "return_index": True}
    with open_on(None, fields={"x": range(ROWS)}, **options) as plain:
        expected = as_datasets_gives(dataset, [row["index"] for row in rows_of(plain)])

    states = []
    for data in (
        *(folder.parent, folder / "train-*.parquet", iter(sorted(folder.iterdir()))),
        *(dataset, dataset.data.table, datasets.load_from_disk(tmp_path / "saved")),
    ):
        with open_on(data, layout="NHWC", **options) as loader:
            assert loader.classes == ["ant", "bee", "cat"]
            assert loader.field_names == ["image", "label", "grid", "caption", "index"]
            assert rows_of(loader) == expected
            states.append(loader.state_dict())
    assert all(state == states[0] for state in states)


def test_parquet_resumes_on_other_ranks_and_refuses_another_table(dataset, tmp_path):
    folder = write_parts(dataset.data.table, tmp_path)
    options = {"shuffle": True, "transform": hpcload.RandomResizedCrop(4, flip=True)}
    with open_on(folder, batch_size=8, **options) as first:
        batches = iter(first)
        next(batches)
        state = first.state_dict()
        rest = rows_of(batches)
    for rank in range(2):
        with open_on(folder, rank=rank, world_size=2, batch_size=4, **options) as second:
            second.load_state_dict(state)
            assert rows_of(second) == rest[rank::2]
    with pytest.raises(DataError):
        open_on(dataset.data.table.take(list(range(ROWS))[::-1]), **options).load_state_dict(state)


def test_a_data_set_keeps_its_selection_and_its_format(dataset):
    chosen = dataset.shuffle(seed=0).select(range(3, 20))
    with open_on(chosen, layout="NHWC", return_index=True) as loader:
        assert rows_of(loader) == as_datasets_gives(chosen, range(17))
    with open_on(chosen, layout="NHWC", return_index=True, indices=[9, 2]) as loader:
        assert rows_of(loader) == as_datasets_gives(chosen, [9, 2])
    assert open_on(dataset.with_format("numpy", ["label"])).field_names == ["label"]
    grey = next(iter(open_on(dataset.cast_column("image", datasets.Image(mode="L")))))["image"]
    np.testing.assert_array_equal(grey[0, 0], Image.fromarray(PIXELS[0]).convert("L"))

    with pytest.raises(ValueError, match="would not be applied"):
        open_on(dataset.with_transform(lambda batch: batch))
    with pytest.raises(TypeError, match=r"one split.*train, test"):
        open_on(dataset.train_test_split(0.5))
    with pytest.raises(TypeError, match="streamed"):
        open_on(dataset.to_iterable_dataset())


def test_single_samples_targets_and_weights_go_by_the_data_sets_numbers(dataset, tmp_path):
    chosen = dataset.shuffle(seed=0).select(range(9))
    for data in chosen, write_parts(chosen.flatten_indices().data.table, tmp_path):
        loader = open_on(data, layout="NHWC", shuffle=True, weights=[0] * 4 + [1] + [0] * 4)
        assert {row["caption"] for row in rows_of(loader)} == {chosen[4]["caption"]}
        assert loader.dataset.targets == list(chosen["label"])
        for samples in loader.dataset, pickle.loads(pickle.dumps(loader.dataset)):
            assert samples[5]["caption"] == chosen[5]["caption"]
            np.testing.assert_array_equal(samples[5]["image"], chosen[5]["image"])
        loader.preview(tmp_path / "grid.png")  # which must not pass for the folder's data


def oriented(pixels, kind, orientation, place="exif"):
    exif = Image.Exif()
    exif.endian = "<>"[orientation % 2]
    exif.update({0x10F: "maker", 0x112: orientation})
    xmp = f'<rdf:Description tiff:Orientation="{orientation}"/>'
    text = PngImagePlugin.PngInfo()
    if place == "profile":  # as ImageMagick writes it
        text.add_text("Raw profile type exif", f"\nexif\n0\n{exif.tobytes().hex()}", zip=True)
    elif place != "exif":
        text.add_itxt("XML:com.adobe.xmp", xmp, zip=place == "zipped xmp")
    metadata = {"exif": exif} if place == "exif" else {"xmp": xmp.encode(), "pnginfo": text}
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind, **metadata)
    return file.getvalue()


def of_images(**columns):
    features = datasets.Features(dict.fromkeys(columns, datasets.Image()))
    return datasets.Dataset.from_dict(columns, features)


def test_images_are_set_upright_as_datasets_does_and_only_turned_ones_need_pillow(monkeypatch):
    ways = [(kind, place) for kind in ("jpeg", "png", "webp") for place in ("exif", "xmp")]
    ways += [("png", "profile"), ("png", "zipped xmp"), ("tiff", "exif")]
    files = [
        oriented(PIXELS[0].swapaxes(0, 1) if 5 <= turn <= 8 else PIXELS[0], kind, turn, place)
        for turn in (6, 1, 0, 2, 3, 4, 5, 7, 8, 9)
        for kind, place in ways
        if 1 <= turn <= 8 or kind == "jpeg"
    ]
    photos = of_images(image=files)
    with open_on(photos, layout="NHWC", return_index=True) as loader:
        assert rows_of(loader) == as_datasets_gives(photos, range(len(files)))

    monkeypatch.setitem(sys.modules, "PIL", None)
    unturned = range(len(ways), len(ways) + 6)
    assert len(rows_of(open_on(photos, indices=unturned, transform=hpcload.CenterCrop(4)))) == 6
    with pytest.raises(DataError, match=r"image\[0\]: .*orientation.*Pillow"):
        rows_of(open_on(photos, transform=hpcload.CenterCrop(4)))


def test_a_mask_has_its_own_orientation_and_stays_with_its_image():
    turned = [oriented(pixels, "png", 6) for pixels in PIXELS[:4]]
    masks = [oriented(pixels[..., 0] % 3, "png", 6) for pixels in PIXELS[:2]]
    masks += [png(np.rot90(pixels[..., 0] % 3, -1)) for pixels in PIXELS[2:4]]
    pairs, fields = (
        of_images(image=turned, mask=masks),
        {"image": Field(), "mask": Field(kind="mask")},
    )
    batch = next(iter(open_on(pairs, fields=fields, layout="NHWC")))
    for name in fields:
        np.testing.assert_array_equal(batch[name], [np.asarray(row[name]) for row in pairs])
    views = [hpcload.CenterCrop((8, 6), flip=True)] * 2
    batch = next(iter(open_on(pairs, fields=fields, views=views)))
    for image, mask in zip(batch["image"], batch["mask"]):
        np.testing.assert_array_equal(image[:, 0] % 3, mask)


def test_each_field_chooses_whether_it_is_upright(tmp_path):
    path = tmp_path / "a.png"
    path.write_bytes(oriented(PIXELS[0], "png", 3))
    fields = {"x": Field(), "file": [path], "raw": Field(column="x", upright=False)}
    fields["asked"] = Field([path], upright=True)
    (row,) = rows_of(open_on(of_images(x=[str(path)]), fields=fields, layout="NHWC", channels=3))
    assert row["x"] == row["asked"] == PIXELS[0, ::-1, ::-1].tolist()
    assert row["file"] == row["raw"] == PIXELS[0].tolist()


def test_partition_folders_are_columns_as_in_pyarrow(tmp_path):
    root = tmp_path / "run=7" / "data"
    columns = {"x": range(6), "label": [3, -1, 10] * 2, "the site": ["a/é=%", None, "4"] * 2}
    columns["wide"] = [2**40, 1] * 3
    parquet.write_to_dataset(pa.table(columns), root, partition_cols=list(columns)[1:])
    files = sorted(map(str, root.rglob("*.parquet")))
    for data in root, f"{root}/", root / "label=3", files, files[0], root / "**" / "*.parquet":
        source = files if "*" in str(data) else data
        expected = parquet.read_table(source).to_pylist()
        assert rows_of(open_on(data, cache_dir=tmp_path / "kept")) == expected
    labels = next(iter(open_on(root, fields=["label"])))["label"]
    assert (labels.dtype, labels.tolist()) == ("int32", [-1, -1, 10, 10, 3, 3])

    parquet.write_table(pa.table({"run": [0.5]}), root.parent / "own.parquet")
    assert rows_of(open_on(root.parent / "*.parquet")) == [{"run": 0.5}]


def test_images_may_be_paths(tmp_path):
    paths = [str(tmp_path / f"{i}.png") for i in range(3)]
    for path, pixels in zip(paths, PIXELS):
        Image.fromarray(pixels).save(path)
    by_feature = datasets.Dataset.from_dict({"x": paths}).cast_column("x", datasets.Image())
    for data, fields in (by_feature, None), (pa.table({"x": paths}), {"x": Field(kind="image")}):
        batch = next(iter(open_on(data, fields=fields, layout="NHWC")))
        np.testing.assert_array_equal(batch["x"], PIXELS[:3])


def test_columns_of_any_type_and_chunking_give_their_values():
    numbers = noise(2, ROWS, 2, 3) // 2
    tensors = {
        name: pa.array(numbers[:, 0, 0].astype(name))
        for name in "int8 uint8 int16 uint16 int32 uint32 int64 uint64 float32 float64".split()
    }
    tensors |= {
        "index": pa.array(range(ROWS, 0, -1)),
        "flags": pa.array((numbers[:, 0] > 60).tolist()),
        "nested": pa.array(numbers.tolist(), pa.large_list(pa.list_(pa.int16(), 3))),
    }
    others = {
        "ragged": pa.array([[1] * (1 + i // 30) for i in range(ROWS)]),
        "gaps": pa.array([i if i != 20 else None for i in range(ROWS)]),
        "inner gaps": pa.array([[i if i != 20 else None] for i in range(ROWS)]),
        "sound": pa.array([{"bytes": b"fLaC", "path": str(i)} for i in range(ROWS)]),
        "kind": pa.array(["a", "b"] * (ROWS // 2)).dictionary_encode(),
    }
    whole = pa.table(tensors | others)
    table = pa.concat_tables([whole[3:14], whole[:0], whole[14:15], whole[19:]])
    with open_on(table) as loader:
        assert rows_of(loader) == table.to_pylist()
        batch = next(iter(loader))
    assert [name for name in batch if isinstance(batch[name], list)] == list(others)
    assert all(batch[name].dtype == name for name in list(tensors)[:10])

    shaped = pa.table({"x": pa.FixedShapeTensorArray.from_numpy_ndarray(numbers)})[2:]
    assert [row["x"] for row in rows_of(open_on(shaped))] == numbers[2:].tolist()
    for name, message in ("ragged", "differ in length"), ("gaps", "nulls"), ("kind", "dictionary"):
        with pytest.raises(DataError, match=f"the column '{name}'.*{message}"):
            open_on(table, fields={name: Field(kind="rows")})


def test_fields_choose_rename_and_describe_columns():
    masks = PIXELS[..., 0] % 3
    pictures = pa.array(map(png, PIXELS), pa.large_binary())
    table = pa.table({"jpg": pictures, "seg": list(map(png, masks)), "text": ["ab"] * ROWS})[1:]
    with pytest.raises(ValueError, match="may be masks or pictures"):
        open_on(table)
    fields = {"a": Field(column="jpg"), "seg": Field(kind="mask"), "b": Field(column="jpg")}
    fields |= {"text": Field(kind="bytes"), "weight": np.arange(1, ROWS)}
    flip = hpcload.CenterCrop((10, 12), flip=True)
    batch = next(iter(open_on(table, fields=fields, transform=flip, batch_size=ROWS)))
    np.testing.assert_array_equal(batch["a"][:, 0] % 3, batch["seg"])
    assert not np.array_equal(batch["a"], batch["b"])
    assert (bytes(batch["text"][0]), batch["text_size"][0], batch["weight"][0]) == (b"ab", 2, 1)

    batch = next(iter(open_on(table, fields=["text", "jpg"], views=[flip] * 3)))
    assert [(name, len(part)) for name, part in batch.items()] == [("text", 7), ("jpg", 3)]
    with pytest.raises(DataError, match="no column 'image', only jpg, seg, text"):
        open_on(table, fields=["image"])


def test_a_bad_or_missing_image_is_named_or_replaced_with_its_whole_row():
    images = [png(PIXELS[0]), None, b"<html>", png(PIXELS[3])]
    table = pa.table({"image": images, "name": ["0", "1", "2", "3"]})
    for row, message in (1, "it is null"), (2, "HTML"):
        with pytest.raises(DataError, match=rf"image\[{row}\]: .*{message}"):
            rows_of(open_on(table, indices=[row]))
    rows = rows_of(open_on(table, substitute=True, layout="NHWC"))
    assert [row["image"] for row in rows] == [PIXELS[int(row["name"])].tolist() for row in rows]


def test_a_folder_of_other_data_or_of_several_splits_is_no_table(dataset, tmp_path):
    table = dataset.data.table
    photos = write_classes(tmp_path / "photos", 5)
    (tmp_path / "shards").mkdir()
    with tarfile.open(tmp_path / "shards" / "0.tar", "w") as tar:
        tar.add(photos, "photos")
    for folder in photos, tmp_path / "shards":
        parquet.write_table(pa.table({"url": ["a"] * 5}), folder / "0.parquet")
        assert open_on(folder).field_names == ["image", "label"]
    with pytest.raises(ValueError, match="cache_dir is for Parquet"):
        open_on(photos, cache_dir=tmp_path)

    folder = write_parts(table, write_parts(table, tmp_path / "both"), "test")
    with pytest.raises(ValueError, match=r"test-0.parquet and train-0.parquet"):
        open_on(folder)
    for name in "train-00000-of-00001.parquet", "extra-00000-of-00001.parquet":
        parquet.write_table(table, photos / "class0" / name)
    with pytest.raises(ValueError, match="different splits"):
        open_on(photos, fields=["label"])


def test_parquet_files_that_do_not_fit_are_named(dataset, tmp_path, copies):
    folder = write_parts(dataset.data.table, tmp_path)
    last = folder / "train-2.parquet"
    last.write_bytes(last.read_bytes()[:-100])
    with pytest.raises(DataError, match=r"train-2.parquet"):
        open_on(folder)
    parquet.write_table(pa.table({"label": pa.array([7], pa.int8())}), last)
    with pytest.raises(DataError, match=r"train-2.parquet has no column 'image'"):
        open_on(folder)
    with open_on(folder, fields=["label"]) as loader:
        assert rows_of(loader)[-2:] == [{"label": 1}, {"label": 7}]
    assert not copies()


def test_the_decoded_copy_is_shared_and_goes_with_its_last_user(tmp_path, copies):
    path = tmp_path / "a.parquet"
    parquet.write_table(pa.table({"x": [1, 2]}), path)
    killed = "import hpcload, os, sys; x = hpcload.Loader(sys.argv[1], output='numpy'); os._exit(0)"
    run(*script(killed, path))
    assert len(copies()) == 1

    parquet.write_table(pa.table({"x": [3, 4, 5]}), path)
    first, second = open_on(path), open_on(path)
    assert len(copies()) == 1
    first.close()
    assert len(copies()) == 1
    assert rows_of(second) == [{"x": 3}, {"x": 4}, {"x": 5}]
    del second
    assert not copies()

    inodes = set()
    for _ in range(2):
        open_on(path, cache_dir=tmp_path / "kept").close()
        inodes |= {(file.name, file.stat().st_mtime_ns) for file in (tmp_path / "kept").iterdir()}
    assert len(inodes) == 1


def test_memory_does_not_grow_with_the_parquet_files(tmp_path):
    table = pa.table({"image": [png(PIXELS[0]) + os.urandom(200_000) for _ in range(60)]})
    parquet.write_table(table, tmp_path / "one.parquet", row_group_size=20)
    code = """
        import hpcload, re, sys
        for count in 4, 30:
            with hpcload.Loader([sys.argv[1]] * count, 8, True, output="numpy") as loader:
                assert sum(len(batch["image"]) for batch in loader) == 60 * count
                print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
    """
    small_kb, large_kb = map(int, run(*script(code, tmp_path / "one.parquet")).split())
    assert large_kb - small_kb < 100_000, "312 MB more data"
