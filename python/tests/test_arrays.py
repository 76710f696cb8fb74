"""Arrays in memory, members of .npz files, and zips."""

import gc
import io
import re
import tarfile
import zipfile

import h5py
import numpy as np
import pytest
from PIL import Image

import hpcload
from hpcload import DataError, Field
from support import noise, save_image

CROP = hpcload.RandomResizedCrop(8, flip=True)


def epoch(*arguments, **options):
    """All samples of the first epoch, by field."""
    options = {"batch_size": 7, "output": "numpy", "seed": 1, "threads": 2} | options
    with hpcload.Loader(*arguments, **options) as loader:
        batches = [b if isinstance(b, dict) else dict(enumerate(b)) for b in loader]
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def assert_same(got, expected):
    assert list(got) == list(expected)
    for name in expected:
        np.testing.assert_array_equal(got[name], expected[name], strict=True)


def as_files(folder, pixels):
    paths = [folder / f"{i:03}.png" for i in range(len(pixels))]
    for path, image in zip(paths, pixels):
        save_image(path, image)
    return paths


def test_lists_and_arrays_of_any_layout_follow_the_shuffle(tmp_path):
    pixels = noise(0, 20, 4, 4, 3)
    arrays = {
        "label": list(range(100, 120)),
        "tags": [[i % 2 == 0, i % 3 == 0] for i in range(20)],
        "weight": [i / 4 for i in range(20)],
        "vectors": list(noise(1, 20, 5)),
        "strided": noise(2, 3, 40).T[::2],
        "swapped": np.arange(40, dtype=">i4").reshape(20, 2),
    }
    got = epoch(
        fields={"image": as_files(tmp_path, pixels), **arrays},
        shuffle=True,
        return_index=True,
        layout="NHWC",
    )
    order = got["index"]
    assert order.tolist() != sorted(order) == list(range(20))
    expected = {name: np.asarray(array)[order] for name, array in arrays.items()}
    expected["swapped"] = expected["swapped"].astype("int32")
    assert_same(got, {"image": pixels[order], **expected, "index": order})


def test_a_loader_keeps_its_arrays_alive():
    loader = hpcload.Loader(fields={"x": np.full((64, 1 << 16), 7, "uint8")}, output="numpy")
    gc.collect()
    assert all((batch["x"] == 7).all() for batch in loader)


@pytest.mark.parametrize("shape", [(12, 14), (12, 14, 1), (12, 14, 3), (3, 12, 14), (12, 14, 4)])
def test_rows_of_pixels_give_what_their_files_give(tmp_path, shape):
    rows = np.asfortranarray(noise(3, 10, *shape))
    pictures = rows.transpose(0, 2, 3, 1) if shape[0] == 3 else rows.squeeze()
    masks = noise(4, 10, 12, 14)
    options = {"transform": CROP, "normalize": (0.5, 0.25), "shuffle": True}

    def load(image, mask, **more):
        fields = {"a": image, "b": image} | dict.fromkeys("cd", Field(**mask, kind="mask"))
        return epoch(fields=fields, **options, **more)

    expected = load(
        Field(as_files(tmp_path / "images", pictures), kind="image"),
        {"files": as_files(tmp_path / "masks", masks)},
    )
    assert not np.array_equal(expected["a"], expected["b"])
    assert_same(load(Field(array=rows, kind="image"), {"array": masks}), expected)

    np.savez(tmp_path / "all.npz", x=rows.copy(), y=masks)
    stored = {"file": tmp_path / "all.npz"}
    assert_same(load(Field(**stored, member="x", kind="image"), stored | {"member": "y"}), expected)

    files = [tmp_path / f"{i}.npz" for i in range(10)]
    for file, row, mask in zip(files, rows, masks):
        np.savez_compressed(file, x=row, y=mask)
    got = load(Field(files, member="x", kind="image"), {"files": files, "member": "y"})
    assert_same(got, expected)


def test_an_array_in_memory_takes_views_and_transforms_as_its_file_does(tmp_path):
    pixels, maps = noise(0, 6, 12, 12, 3), noise(1, 6, 5, 12, 12).astype("float32")
    np.save(tmp_path / "maps.npy", maps)
    expected = epoch(fields={"x": Field(file=tmp_path / "maps.npy", axes="CHW")}, transform=CROP)
    assert_same(epoch(fields={"x": Field(maps, axes="CHW")}, transform=CROP), expected)
    views = [CROP, hpcload.RandomResizedCrop(8, scale=(0.5, 1))]
    expected = epoch(fields={"x": as_files(tmp_path, pixels)}, views=views)
    assert_same(epoch(fields={"x": Field(array=pixels, kind="image")}, views=views), expected)


def test_dtype_converts_a_list_unless_a_number_would_change():
    got = epoch(fields={"y": Field(array=[1.0, 2.0], dtype="int64")})
    assert_same(got, {"y": np.array([1, 2])})
    for bad in (2.5, float("nan")):
        with pytest.raises(ValueError, match=f"holds {bad}, which is no int64"):
            epoch(fields={"y": Field(array=[1.0, bad], dtype="int64")})


@pytest.mark.parametrize(
    ("fields", "error", "message"),
    [
        ({"y": [[1], [1, 2]]}, ValueError, "differ in shape"),
        ({"y": ["3", "0.5", "cat"]}, ValueError, "give labels as numbers"),
        ({"y": [1, None]}, TypeError, "numbers only"),
        ({"y": np.ma.array([1, 2], mask=[0, 1])}, ValueError, "masked"),
        ({"y": np.zeros((0, 3))}, DataError, "no rows"),
        ({"x": [1, 2, 3], "y": [1, 2]}, DataError, "'y' has 2 samples, but 'x' has 3"),
        ({"x": Field(array=np.zeros((2, 4, 4)), kind="image")}, ValueError, "must be uint8"),
        ({"x": Field(array=noise(0, 2, 5, 5, 5), kind="image")}, DataError, r"x\[0\].*channels"),
        ({"x": Field(array=[1], file="x.npy")}, ValueError, "only one of"),
        ({"x": Field(array=[1], kind="bytes")}, ValueError, "`array` are for rows"),
    ],
)
def test_an_array_that_cannot_serve_is_refused(fields, error, message):
    with pytest.raises(error, match=message):
        epoch(fields=fields)


def test_a_state_fits_the_same_numbers_anywhere_and_no_others(tmp_path):
    x = np.arange(60).reshape(30, 2)
    np.save(tmp_path / "x.npy", x)

    def open_on(field):
        return hpcload.Loader(fields={"x": field}, shuffle=True, seed=3, output="numpy")

    first = open_on(x)
    batches = iter(first)
    next(batches)
    state = first.state_dict()
    rest = [batch["x"].tolist() for batch in batches]
    for field in Field(file=tmp_path / "x.npy"), np.load(tmp_path / "x.npy", mmap_mode="r"):
        second = open_on(field)
        second.load_state_dict(state)
        assert [batch["x"].tolist() for batch in second] == rest
    with pytest.raises(DataError):
        open_on(x + 1).load_state_dict(state)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_the_members_of_an_npz_are_rows(tmp_path, save):
    arrays = {"x": noise(5, 30, 3, 2).astype("float32"), "x2": np.arange(30)}
    path = tmp_path / "data.npz"
    save(path, **arrays)
    with tarfile.open(tmp_path / "data.tar", "w") as tar:
        tar.add(path, "data.npz")

    assert_same(epoch(path, fields={name: Field(member=name) for name in arrays}), arrays)
    for place in tmp_path, tmp_path / "data.tar":
        fields = {name: Field(file="data.npz", member=name) for name in arrays}
        assert_same(epoch(place, fields=fields), arrays)
    twice = epoch([path, path], fields={"x2": Field(member="x2")})
    assert twice["x2"].tolist() == 2 * list(range(30))

    for options in {"path": path}, {"fields": {"x": Field(file=path)}}:
        with pytest.raises(ValueError, match="`member` to read, of: x, x2"):
            epoch(**options)
    with pytest.raises(DataError, match=r"data.npz: it has no array 'y'.*of: x, x2"):
        epoch(path, fields={"y": Field(member="y")})


def test_a_folder_of_npz_files_gives_a_sample_for_each(tmp_path):
    for i in range(5):
        np.savez(tmp_path / f"{i}.npz", x=np.full(3, i), **({"y": i} if i != 3 else {}))
    assert epoch(tmp_path, fields={"x": Field(member="x")})["x"][:, 0].tolist() == [0, 1, 2, 3, 4]
    both = {"x": Field(member="x"), "y": Field(member="y")}
    assert epoch(tmp_path, fields=both, indices=[4, 1])["y"].tolist() == [4, 1]
    with pytest.raises(DataError, match=r"3\.npz: it has no array 'y'"):
        epoch(tmp_path, fields=both)


def zip_of(folder, path, method):
    with zipfile.ZipFile(path, "w", method) as archive:
        for file in sorted(folder.rglob("*.png"), reverse=True):
            archive.write(file, f"top/train/{file.relative_to(folder)}")
        archive.writestr("__MACOSX/top/train/class0/._000.png", b"\0\5\26\7")
    return path


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_zip_gives_the_batches_and_the_state_of_its_folder(classes, tmp_path, method):
    path = zip_of(classes, tmp_path / "data.zip", method)
    options = {"shuffle": True, "transform": CROP}
    for inner in "train", "top/train":
        assert_same(epoch(path / inner, **options), epoch(classes, **options))
    states = [
        hpcload.Loader(p, seed=0, output="numpy").state_dict() for p in (classes, path / "train")
    ]
    assert states[0] == states[1]


def test_a_link_in_a_zip_is_followed(tmp_path):
    image = io.BytesIO()
    Image.fromarray(noise(0, 4, 4, 3)).save(image, "png")
    link = zipfile.ZipInfo("b.png")
    link.external_attr = 0o120777 << 16
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.png", image.getvalue())
        archive.writestr(link, "a.png")
    got = epoch(tmp_path / "a.zip", layout="NHWC", return_index=True)
    np.testing.assert_array_equal(got[0], [noise(0, 4, 4, 3)] * 2)


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_no_damaged_byte_of_a_zip_gives_other_numbers(tmp_path, method):
    path, array = tmp_path / "a.zip", io.BytesIO()
    np.save(array, np.arange(8, dtype="uint8"))
    with zipfile.ZipFile(path, "w", method) as archive:
        archive.writestr("a.npy", array.getvalue())
    whole, refused = path.read_bytes(), 0
    for at in range(len(whole)):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x41]) + whole[at + 1 :])
        try:
            assert epoch(path, return_index=True, threads=1)[0].tolist() == [list(range(8))]
        except DataError:
            refused += 1
    assert refused > len(whole) // 2


def test_a_zip_that_cannot_be_read_in_place_says_what_to_do(classes, tmp_path):
    path = zip_of(classes, tmp_path / "data.zip", zipfile.ZIP_BZIP2)
    with pytest.raises(DataError, match=r"method 12.*hpcstage pack"):
        epoch(path / "train")
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(DataError, match="cut short"):
        epoch(path)


def test_the_remedies_for_hdf5_work(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x = noise(6, 2500, 3)
    with h5py.File("data.h5", "w") as file:
        file.create_dataset("x", data=x, compression="gzip")

    def check(code, **names):
        exec(code, {"numpy": np, "h5py": h5py, "PATH": "data.h5", "NAME": "x", **names})
        assert_same(epoch(fields={"x": Field(file="x.npy")}, batch_size=999), {"x": x})
        (tmp_path / "x.npy").unlink()

    for options in (
        *({"path": path} for path in ("data.h5", "data.h5/x", ".")),
        {"fields": {"x": Field(file="data.h5")}},
    ):
        with pytest.raises(DataError) as failure:
            epoch(**options)
        check(re.search("a = h5py.*", str(failure.value))[0])

    with h5py.File("data.h5") as file:
        with pytest.raises(TypeError) as failure:
            epoch(fields={"x": file["x"]})
        check(re.search("out = numpy.*", str(failure.value), re.S)[0], a=file["x"])


def test_options_that_would_do_nothing_are_refused(classes):
    files = sorted(classes.glob("class0/*"))
    for fields, options in (
        ({"a": files}, {"format": "class_folders"}),
        ({"a": files}, {"format": "groups"}),
        ({"a": [1, 2]}, {"format": "files"}),
        ({"a": files}, {"pair_by": "position"}),
        ({"a": files, "b": range(10)}, {"pair_by": "name"}),
        ({"a": [1, 2]}, {"max_pixels": 5}),
    ):
        with pytest.raises(ValueError, match=f"`{next(iter(options))}` would have no effect"):
            epoch(fields=fields, **options)
    with pytest.raises(ValueError, match="`pair_by` would have no effect"):
        epoch(classes, pair_by="name")
    with pytest.raises(DataError, match="over the limit of 5"):
        epoch(fields={"a": Field(array=noise(0, 2, 4, 4), kind="image")}, max_pixels=5)

    fields = {"y": range(10), "a": files, "b": files[::-1]}
    got = epoch(fields=fields, format="files", pair_by="name", max_pixels=144)
    np.testing.assert_array_equal(got["a"], got["b"])
