"""Data that changes under a loader, or between a state and its use."""

import io
import os
import shutil
import tarfile

import numpy as np
import pytest

import hpcload
from hpcload import Field
from support import BUILD, need, noise, run


def load(*arguments, **options):
    options = {"batch_size": 4, "prefetch": 1, "return_index": True} | options
    return hpcload.Loader(*arguments, output="numpy", device="cpu", **options)


def write_shard(path, number, order):
    with tarfile.open(path, "w") as shard:
        for i in order:
            np.save(data := io.BytesIO(), np.full(8, 4 * number + i))
            member = tarfile.TarInfo(f"{number:03}{i}.npy")
            member.size = data.tell()
            shard.addfile(member, io.BytesIO(data.getvalue()))


def write_shards(folder, count):
    for number in range(count):
        write_shard(folder / f"{number:03}.tar", number, range(4))
    return folder


def assert_right_epoch(loader):
    for rows, indices in loader:
        assert rows[:, 0].tolist() == indices.tolist()


# The first shards stay open, and the others are opened for each read.
@pytest.mark.parametrize("substitute", [False, True])
@pytest.mark.parametrize(("number", "rename"), [(9, False), (90, False), (90, True)])
def test_a_replaced_shard_is_an_error(tmp_path, number, rename, substitute):
    loader = load(write_shards(tmp_path, 100), substitute=substitute, batch_size=20)
    assert_right_epoch(loader)
    path = tmp_path / f"{number:03}.tar"
    write_shard(tmp_path / "new" if rename else path, number, reversed(range(4)))
    if rename:
        os.rename(tmp_path / "new", path)
    with pytest.raises(hpcload.DataError, match=f"{path.name} was replaced or changed"):
        assert_right_epoch(loader)


def test_a_change_that_leaves_the_samples_alone_is_no_error(tmp_path):
    loader = load(write_shards(tmp_path, 40))
    write_shard(tmp_path / "new", 9, reversed(range(4)))
    os.rename(tmp_path / "new", tmp_path / "009.tar")
    os.rename(shutil.copy2(tmp_path / "038.tar", tmp_path / "new"), tmp_path / "038.tar")
    for name in "010.tar", "039.tar":
        os.utime(tmp_path / name, (1, 1))
        with open(tmp_path / name, "ab") as shard:
            shard.write(bytes(512))
    assert_right_epoch(loader)


def test_a_rewritten_array_or_pack_is_an_error(tmp_path):
    def write(first):
        np.save(tmp_path / "x.npy", np.arange(first, first + 64)[:, None])
        (tmp_path / "rows").mkdir(exist_ok=True)
        for i in range(64):
            np.save(tmp_path / f"rows/{i:02}.npy", [first + i])
        pack = tmp_path / f"{first}.tar.zst"
        run(
            need(BUILD / "hpcstage", "this project"),
            "pack",
            tmp_path / "rows",
            "--level=0",
            "-o",
            pack,
        )
        shutil.copyfile(pack, tmp_path / "x.tar.zst")

    write(0)
    loaders = [load(tmp_path / name, substitute=True) for name in ("x.npy", "x.tar.zst")]
    write(1)
    for loader in loaders:
        with pytest.raises(hpcload.DataError, match="was replaced or changed"):
            assert_right_epoch(loader)


# ---- States ----


def assert_state_refused(saver, other):
    with pytest.raises(hpcload.DataError, match="other data"):
        other.load_state_dict(saver.state_dict())


def test_a_state_is_refused_for_other_labels(tmp_path):
    labels = np.arange(5000) % 10
    np.save(tmp_path / "x.npy", noise(0, 5000, 3))
    np.save(tmp_path / "y.npy", labels)
    labels[3333] += 1
    np.save(tmp_path / "z.npy", labels)
    rows = [{"x": Field(file="x.npy"), "y": Field(file=name)} for name in ("y.npy", "z.npy")]
    assert_state_refused(*(load(tmp_path, fields=fields) for fields in rows))


def test_a_state_is_refused_for_other_label_files_or_classes(tmp_path, classes):
    for i in range(40):
        np.save(tmp_path / f"{i:02}.npy", [i])
        (tmp_path / f"{i:02}.cls").write_text("1")
    saver = load(tmp_path)
    (tmp_path / "13.cls").write_text("2")
    assert_state_refused(saver, load(tmp_path))

    saver = load(classes)
    load(classes, classes=saver.classes).load_state_dict(saver.state_dict())
    assert_state_refused(saver, load(classes, classes=saver.classes[::-1]))


def test_a_state_is_refused_for_other_tokens_and_follows_its_own_into_an_archive(tmp_path):
    def windows(path, name):
        return load(path, fields={"t": Field(file=name, dtype="uint8", window=64)})

    tokens = noise(0, 17 << 20)
    tokens.tofile(tmp_path / "a.bin")
    tokens[-len(tokens) // 20 :] //= 2
    tokens.tofile(tmp_path / "b.bin")
    saver = windows(tmp_path, "a.bin")
    assert_state_refused(saver, windows(tmp_path, "b.bin"))
    run("tar", "-cf", "a.tar", "a.bin", cwd=tmp_path)
    windows(tmp_path / "a.tar", "a.bin").load_state_dict(saver.state_dict())


def write_released_data(folder):
    """The data that the states below were saved for, as the arguments of a loader."""
    np.arange(1000, 5000, dtype="<u2").tofile(folder / "t.bin")
    np.arange(3000, dtype="<u2").tofile(folder / "u.bin")
    for name, data in ("groups/{:02}.txt", "text {}"), ("groups/{:02}.cls", "{}"):
        (folder / "groups").mkdir(exist_ok=True)
        for i in range(12):
            (folder / name.format(i)).write_text(data.format(i))
    groups = {"text": Field(suffix="txt"), "label": Field(suffix="cls")}
    return {
        "tokens": {"path": folder, "fields": {"t": Field(["t.bin", "u.bin"], window=500)}},
        "groups": {"path": folder / "groups", "fields": groups, "indices": range(1, 12)},
    }


# What release 0.1.0 saved after one batch with the seed 5, and the samples that it then gave.
RELEASED = {
    "tokens": (
        "4850434c0100010001a2b3f92daa5b77170e0000000000000005000000"
        "0000000000000000000000000400000000000000d02e727103f6cfc8",
        [7, 10, 13, 3, 9, 11, 1, 5, 0, 6],
    ),
    "groups": (
        "4850434c0100010001dfa0ad4d02002f310b0000000000000005000000"
        "00000000000000000000000004000000000000000bb2396a60344b83",
        [8, 11, 7, 4, 10, 6, 2],
    ),
}


@pytest.mark.parametrize("name", RELEASED)
def test_a_state_of_the_first_release_resumes(tmp_path, name):
    state, rest = RELEASED[name]
    options = write_released_data(tmp_path)[name] | {"shuffle": True}
    first, second = load(**options), load(**options)
    first.load_state_dict({"hpcload": state})
    second.load_state_dict(first.state_dict())
    for loader in first, second:
        assert [i for batch in loader for i in batch["index"].tolist()] == rest

    for path in tmp_path / "u.bin", tmp_path / "groups/00.txt":
        path.write_bytes(path.read_bytes()[::-1])
    with pytest.raises(hpcload.DataError, match="other data"):
        load(**options).load_state_dict({"hpcload": state})
