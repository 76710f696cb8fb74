"""Epochs, states, options and the lifetime of batches."""

import ctypes
import gc
import json
import os
import pickle
import re

import numpy as np
import pytest
import torch
from torchvision import transforms

import hpcload
from hpcload import _native
from support import SOURCE, run, write_classes

CROP = hpcload.RandomResizedCrop(8, flip=True)


def make(path, batch_size=8, **options):
    defaults = {"shuffle": True, "return_index": True, "transform": CROP, "device": "cpu"}
    return hpcload.Loader(path, batch_size, **defaults | options)


def order(batches):
    return [i for batch in batches for i in batch[-1].tolist()]


def assert_same(got, expected):
    torch.testing.assert_close(list(got), list(expected), rtol=0, atol=0, check_device=False)


def test_each_iteration_is_the_next_epoch_after_a_break_too(classes):
    loader = make(classes)
    epochs = [order(loader) for _ in range(3)]
    assert all(sorted(epoch) == list(range(50)) for epoch in epochs)
    assert len({tuple(epoch) for epoch in epochs}) == 3

    loader = make(classes)
    for _ in loader:
        break
    assert order(loader) == epochs[1]
    loader.set_epoch(0)
    assert order(loader) == epochs[0]
    loader.sampler.set_epoch(2)
    assert (loader.epoch, order(loader)) == (2, epochs[2])
    assert order(make(classes, seed=1)) != epochs[0]


def test_batches_do_not_depend_on_threads_or_output(classes):
    expected = list(make(classes, threads=1))
    assert_same(make(classes, threads=7, prefetch=2), expected)
    arrays = list(make(classes, output="numpy"))
    assert all(isinstance(array, np.ndarray) for array in arrays[0])
    assert_same([[torch.from_numpy(array) for array in batch] for batch in arrays], expected)


@pytest.mark.parametrize("output", ["torch", "numpy"])
def test_kept_labels_do_not_keep_their_images(output):
    def blocks():
        return sum(type(each) is hpcload._handle.Memory for each in gc.get_objects())

    fields = {"x": np.ones((40, 100), np.float32), "y": np.arange(40)}
    loader = hpcload.Loader(fields=fields, batch_size=4, output=output, device="cpu")
    gc.collect()
    before = blocks()
    labels = [batch["y"] for batch in loader]
    assert blocks() == before
    images = [batch["x"] for batch in loader]
    assert blocks() == before + len(images)
    assert np.concatenate(labels).tolist() == list(range(40))


def test_kept_batches_are_distinct_and_outlive_the_loader(classes):
    expected = [[field.clone() for field in batch] for batch in make(classes, 2)]
    loader = make(classes, 2)
    kept = list(loader)
    assert len({batch[0].data_ptr() for batch in kept}) == len(loader) == 25
    views = [batch[0][1].numpy() for batch in kept[::2]]
    del kept[::2]
    for batch in loader:
        batch[0].zero_()
    del loader
    gc.collect()
    assert_same(kept, expected[1::2])
    assert_same(map(torch.from_numpy, views), [batch[0][1] for batch in expected[::2]])


def test_the_memory_of_dropped_batches_is_used_again_without_a_collection(classes):
    def resident_bytes():
        with open("/proc/self/statm") as statm:
            return int(statm.read().split()[1]) * os.sysconf("SC_PAGESIZE")

    loader = make(classes, 10, transform=hpcload.Resize((256, 256)), dtype="float32")
    gc.disable()
    try:
        before = resident_bytes()
        total = sum(images.nbytes for _ in range(20) for images, _, _ in loader)
        assert resident_bytes() - before < total / 5
    finally:
        gc.enable()


def test_dropping_a_loader_ends_its_threads(classes):
    def threads():
        return set(os.listdir("/proc/self/task"))

    gc.collect()
    before = threads()
    loader = make(classes, threads=9)
    next(iter(loader))
    assert len(threads() - before) >= 9
    del loader
    assert len(threads() - before) < 9


def test_a_closed_loader_says_so(classes):
    with make(classes) as loader:
        batches = iter(loader)
        next(batches)
    loader.close()
    for use in (lambda: next(batches), loader.stats, loader.state_dict):
        with pytest.raises(ValueError, match="closed"):
            use()


def test_two_iterations_at_once_are_refused(classes):
    loader = make(classes)
    with pytest.raises(hpcload.Error, match="two loaders"):
        list(zip(loader, loader))


@pytest.mark.parametrize("taken", [0, 3, 7])
@pytest.mark.parametrize("calls_set_epoch", [False, True])
def test_a_state_resumes_after_the_batches_delivered(classes, taken, calls_set_epoch):
    whole = make(classes, seed=5)
    expected = [batch for _ in range(3) for batch in whole][7 + taken :]

    first = make(classes, seed=5)
    first.set_epoch(1)
    batches = iter(first)
    for _ in range(taken):
        next(batches)
    resumed = make(classes)
    resumed.load_state_dict(json.loads(json.dumps(first.state_dict())))
    got = []
    for epoch in range(resumed.epoch, 3):
        if calls_set_epoch:
            resumed.set_epoch(epoch)
        got += resumed
    assert_same(got, expected)


def test_a_state_resumes_on_another_number_of_ranks(classes):
    two = [make(classes, 5, rank=rank, world_size=2) for rank in range(2)]
    seen = [i for loader in two for _, batch in zip(range(2), loader) for i in order([batch])]
    assert two[0].state_dict() == two[1].state_dict()
    for rank in range(3):
        loader = make(classes, 4, rank=rank, world_size=3)
        loader.load_state_dict(two[0].state_dict())
        assert loader.steps_left == 3
        seen += order(loader)
    assert sorted(seen) == list(range(50))


def test_a_state_from_elsewhere_is_refused(classes, tmp_path):
    loader = make(classes)
    other = make(write_classes(tmp_path, 49)).state_dict()
    for state in (other, {}, {"hpcload": "zz"}, {"hpcload": loader.state_dict()["hpcload"][:-2]}):
        with pytest.raises(hpcload.DataError):
            loader.load_state_dict(state)
    with pytest.raises(TypeError, match="state_dict"):
        pickle.dumps(loader)


@pytest.mark.parametrize(
    ("options", "total", "distinct"),
    [({}, 51, 50), ({"drop_last": True}, 48, 48), ({"exact": True}, 50, 50)],
    ids=["wrapped", "drop_last", "exact"],
)
def test_ranks_share_the_samples_in_equal_steps(classes, options, total, distinct):
    loaders = [make(classes, 4, rank=rank, world_size=3, **options) for rank in range(3)]
    epochs = [list(loader) for loader in loaders]
    assert len({*map(len, epochs), *map(len, loaders)}) == 1
    seen = [i for epoch in epochs for i in order(epoch)]
    assert (len(seen), len(set(seen))) == (total, distinct)


@pytest.mark.parametrize("kind", [list, np.array, torch.tensor, iter])
def test_indices_choose_a_subset(classes, kind):
    loader = make(classes, shuffle=False, indices=kind([41, 3, 17]))
    [(_, labels, index)] = loader
    assert (len(loader.dataset), index.tolist(), labels.tolist()) == (3, [41, 3, 17], [4, 0, 1])


def test_stats_count_what_was_delivered(classes):
    loader = make(classes)
    list(loader)
    stats = loader.stats()
    assert (stats["batches"], stats["samples"], stats["substituted"]) == (7, 50, 0)
    assert 0 <= stats["wait_seconds"] <= stats["elapsed_seconds"]
    assert stats["decode_seconds"] > 0
    assert stats["bytes_read"] >= sum(path.stat().st_size for path in classes.rglob("*.png"))


MISTAKES = [
    ({"batch_size": 0}, ValueError, "batch_size"),
    ({"batch_size": 2.5}, TypeError, "integer"),
    ({"threads": 2**32 + 1}, ValueError, "threads"),
    ({"seed": -1}, ValueError, "seed"),
    ({"shuffle": "False"}, TypeError, "shuffle"),
    ({"device": "auto:1"}, ValueError, "auto:1"),
    ({"prefetch_bytes": 100}, ValueError, "less than one batch"),
    ({"rank": 1}, ValueError, "world_size"),
    ({"rank": 2, "world_size": 2}, ValueError, "rank 2"),
    ({"indices": []}, ValueError, "empty"),
    ({"indices": [-1]}, ValueError, "-1"),
    ({"indices": [50]}, ValueError, "50"),
    ({"indices": np.ones(50, bool)}, TypeError, "mask"),
    ({"drop_last": True, "exact": True}, ValueError, "exact"),
    ({"transform": transforms.FiveCrop(8)}, TypeError, r"torchvision.*FiveCrop"),
    ({"transform": hpcload.CenterCrop(0)}, ValueError, "size"),
    ({"transform": hpcload.RandomResizedCrop(8, scale=(1, 0.5))}, ValueError, "scale"),
    ({"normalize": (0.5, 0)}, ValueError, "std"),
    ({"normalize": ((0, 0), 1)}, ValueError, "mean"),
    ({"normalize": (0, 1), "dtype": torch.uint8}, ValueError, "uint8"),
    ({"dtype": torch.float64}, ValueError, "float"),
    ({"dtype": "bfloat16", "output": "numpy"}, ValueError, "bfloat16"),
    ({"device": "tpu"}, ValueError, "tpu"),
    ({"device": "cuda", "output": "numpy"}, ValueError, "host"),
    ({"output": "jax"}, ValueError, "jax"),
    ({"fields": {"x": "a.pt"}}, TypeError, "list of files"),
    ({"fields": {"x": ["a\0.pt"]}}, ValueError, "NUL"),
]


@pytest.mark.parametrize(("options", "error", "why"), MISTAKES, ids=range(len(MISTAKES)))
def test_a_mistaken_option_is_named(classes, options, error, why):
    with pytest.raises(error, match=why):
        make(classes, **options)


def test_image_options_are_not_silently_ignored_for_vectors(tmp_path):
    np.save(tmp_path / "0.npy", np.zeros(16, np.float32))
    for options in ({"transform": CROP}, {"normalize": (0, 1)}, {"dtype": torch.float16}):
        with pytest.raises(ValueError, match="image"):
            hpcload.Loader(tmp_path, **options)


@pytest.mark.parametrize(
    ("field", "unused", "borne_out"),
    [
        ({"suffix": "png"}, {"shape": (3, 8, 8)}, {"shape": (3, 12, 12)}),
        ({"suffix": "png", "kind": "image"}, {"window": 4}, {}),
        ({"suffix": "cls"}, {"dtype": "float32"}, {"dtype": "int64"}),
        ({"suffix": "cls", "kind": "bytes"}, {"shape": (2, 2)}, {"shape": (4,)}),
        ({"file": "x.npy"}, {"stride": 2}, {}),
        ({"file": "x.npy", "window": 4}, {"dtype": "int32"}, {"dtype": "uint16"}),
        ({"file": "x.npy", "window": 4}, {"shape": (2, 2)}, {"dtype": "int64"}),
    ],
)
def test_a_fields_option_is_honoured_or_refused(tmp_path, field, unused, borne_out):
    write_classes(tmp_path, 1).joinpath("class0/000.cls").write_text("7")
    np.save(tmp_path / "class0/x.npy", np.arange(8, dtype=np.uint16))

    def first(**options):
        fields = {"x": hpcload.Field(**field | options)}
        return next(iter(hpcload.Loader(tmp_path / "class0", fields=fields)))["x"]

    with pytest.raises(ValueError, match=f"`{next(iter(unused))}` would have no effect"):
        first(**unused)
    assert first(**borne_out).flatten()[0] == first().flatten()[0]


@pytest.mark.parametrize(
    "target",
    [
        *("dataset.transform", "dataset.samples", "dataset.classes", "dataset.anything"),
        *("sampler.shuffle", "transform", "shuffle", "seed", "batch_size", "drop_last"),
        *("device", "epoch", "sampler", "dataset", "collate_fn", "num_workers"),
    ],
)
def test_an_assignment_that_would_do_nothing_is_refused(classes, target):
    with pytest.raises(AttributeError, match=f"{target.split('.')[-1]}' would have no effect"):
        exec(f"loader.{target} = CROP", {"loader": make(classes), "CROP": CROP})


def test_notes_and_the_attributes_of_a_subclass_are_kept(classes):
    class Named(hpcload.Loader):
        def __init__(self, path, batch_size):
            super().__init__(path, batch_size, device="cpu")
            self.path, self.batch_size = path, batch_size

    loader = make(classes)
    loader.num_batches = 7
    assert (loader.num_batches, Named(classes, 4).path) == (7, classes)
    with pytest.raises(AttributeError, match="no effect"):
        Named(classes, 4).batch_size = 8


def test_the_bindings_match_the_header(tmp_path):
    structures = {
        "image_options": _native.ImageOptions,
        "field_options": _native.FieldOptions,
        "options": _native.Options,
        "field": _native.Field,
        "field_meaning": _native.FieldMeaning,
        "image_request": _native.ImageRequest,
        "pixels": _native.Pixels,
        "info": _native.Info,
        "stats": _native.Stats,
    }
    facts = [
        f"HPCLOAD_MAX_DIMS == {_native.MAX_DIMS}",
        f"HPCLOAD_STATE_MAX_BYTES == {_native.STATE_MAX_BYTES}",
    ]
    for name, structure in structures.items():
        facts.append(f"sizeof(struct hpcload_{name}) == {ctypes.sizeof(structure)}")
        for member, _ in structure._fields_:
            place = getattr(structure, member)
            facts.append(f"offsetof(struct hpcload_{name}, {member}) == {place.offset}")
            facts.append(f"sizeof(((struct hpcload_{name} *)0)->{member}) == {place.size}")
    header = (SOURCE / "include/hpcload.h").read_text()
    for enum in ("DTYPES", "TRANSFORMS", "LAYOUTS", "KINDS", "FORMATS", "STAGES"):
        body = re.search(rf"enum hpcload_{enum[:-1].lower()} {{(.*?)}};", header, re.S)[1]
        declared = re.findall(rf"^ +HPCLOAD_(?:{enum[:-1]}_)?(\w+),", body, re.M)
        assert declared == [member.upper() for member in getattr(_native, enum)]
    checks = "".join(f'_Static_assert({fact}, "{fact}");\n' for fact in facts)
    (tmp_path / "check.c").write_text(header + checks)
    run("cc", "-std=c11", "-fsyntax-only", tmp_path / "check.c")


def test_the_path_that_a_gpu_takes_fills_torchs_own_tensors(classes, monkeypatch):
    """With host tensors, so that all but the choice of stream runs everywhere."""
    loader = make(classes)
    output = loader._output
    monkeypatch.setattr(output, "take", lambda *given: output.take_copy(*given, stream=None))
    assert_same(loader, make(classes))


def test_cuda_is_used_or_refused_with_a_reason(classes):
    has_gpu = torch.cuda.is_available()
    assert next(iter(make(classes, device="auto")))[0].is_cuda == has_gpu
    if not has_gpu:
        with pytest.raises(hpcload.DeviceError, match=r"without CUDA|no GPU"):
            make(classes, device=torch.device("cuda"))
