"""A pack that is kept in the node's scratch."""

import gc
import os
import warnings
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

import hpcload
from support import BUILD, need, run


@pytest.fixture(scope="module")
def pack(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rows")
    (folder / "rows").mkdir()
    for i in range(96):
        np.save(folder / f"rows/{i:02}.npy", np.full(4096, i))
    run(need(BUILD / "hpcstage", "this project"), "pack", "rows", "-o", "x.tar.zst", cwd=folder)
    return folder / "x.tar.zst"


def load(pack):
    options = {"output": "numpy", "device": "cpu", "return_index": True, "cache_bytes": 1 << 20}
    return hpcload.Loader(pack, 8, shuffle=True, **options)


def assert_right_epoch(loader):
    rows, indices = map(np.concatenate, zip(*loader))
    assert len(rows) == 96
    assert (rows == indices[:, None]).all()


def open_in(folder):
    links = (os.path.realpath(fd) for fd in Path("/proc/self/fd").iterdir())
    return {link for link in links if link.startswith(f"{folder}/")}


def test_a_data_set_and_a_loader_share_one_nameless_file(pack, tmp_path, monkeypatch):
    monkeypatch.setenv("HPCSTAGE_SCRATCH", str(tmp_path))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        dataset = hpcload.Dataset(pack, output="numpy", cache_bytes=1 << 20)
        assert [row[0] for row in dataset] == list(range(96))
        parts = open_in(tmp_path)
        loader = load(pack)
    assert_right_epoch(loader)
    assert loader.stats()["cache_hits"] > 0
    assert open_in(tmp_path) == parts != set()
    assert not list(tmp_path.iterdir())


def test_a_lack_of_room_is_a_warning_at_the_callers_line(pack, monkeypatch):
    monkeypatch.setenv("HPCSTAGE_SCRATCH", "/dev/null")
    with pytest.warns(RuntimeWarning, match="each cost decoding a frame") as caught:
        loader, _ = load(pack), hpcload.Dataset(pack, output="numpy", cache_bytes=1 << 20)
    assert [warning.filename for warning in caught] == [__file__] * 2
    assert_right_epoch(loader)


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("batches", [11, 13], ids=["left-early", "ended"])
def test_a_dropped_data_loader_gives_its_scratch_back_at_once(
    pack, tmp_path, monkeypatch, workers, batches
):
    pytest.importorskip("torch")
    monkeypatch.setenv("HPCSTAGE_SCRATCH", str(tmp_path))
    gc.collect()
    gc.disable()
    try:
        loader = hpcload.DataLoader(
            hpcload.Dataset(pack, cache_bytes=1 << 20), 8, shuffle=True, num_workers=workers
        )
        assert len(list(islice(loader, batches))) == min(batches, 12)
        assert loader.native
        assert open_in(tmp_path)
        del loader
        assert not open_in(tmp_path)
    finally:
        gc.enable()
