"""hpcload.DataLoader beside torch's, on the real data set classes."""

import copy
import functools
import inspect
import logging
import multiprocessing
import pickle
import random
import re
import sys
from itertools import islice
from types import SimpleNamespace

import numpy as np
import pandas
import pyarrow
import pytest
import timm.data
import torch
from PIL import Image, ImageFile
from torch.utils import data
from torchvision import datasets
from torchvision import transforms as t

import hpcload
from support import SOURCE, noise, run, save_image, script, write_classes

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:.*fork")
PLAIN = t.Compose([t.Resize(10, t.InterpolationMode.BICUBIC), t.CenterCrop(8), t.ToTensor()])
RANDOM = t.Compose([t.RandomResizedCrop(8), t.RandomHorizontalFlip(), t.ToTensor()])


def assert_same(ours, theirs):
    assert type(ours) is type(theirs)
    if isinstance(theirs, dict):
        assert list(ours) == list(theirs)
        assert_same(list(ours.values()), list(theirs.values()))
    elif isinstance(theirs, (list, tuple)):
        assert len(ours) == len(theirs)
        for pair in zip(ours, theirs):
            assert_same(*pair)
    elif isinstance(theirs, (torch.Tensor, np.ndarray)):
        torch.testing.assert_close(ours, theirs, rtol=0, atol=0)
    else:
        assert ours == theirs


def compare(dataset, *arguments, native=True, epochs=2, each=dict, **options):
    """`each` makes the arguments that a loader uses up, such as a generator."""
    results = []
    for kind in (hpcload.DataLoader, data.DataLoader):
        torch.manual_seed(1)
        loader = kind(dataset, *arguments, **options, **each())
        assert kind is data.DataLoader or loader.native == native
        batches = [list(loader) for _ in range(epochs)]
        results.append([len(loader), batches, torch.get_rng_state()])
    assert results[1][1][0]
    assert_same(*results)


@pytest.fixture
def folder(classes):
    return datasets.ImageFolder(classes, PLAIN)


@pytest.fixture
def never_as_torch(monkeypatch):
    """So that a wrong native batch cannot hide behind the way out for bad samples."""
    from hpcload._native_pass import NativePass

    monkeypatch.setattr(NativePass, "_fetch_as_torch", None)


def test_it_has_torchs_arguments_and_attributes(folder):
    ours, theirs = (
        kind(folder, 4, drop_last=True) for kind in (hpcload.DataLoader, data.DataLoader)
    )
    assert isinstance(ours, data.DataLoader)
    assert type(theirs) is data.DataLoader
    for name, value in vars(theirs).items():
        assert getattr(ours, name) == value or "sampler" in name
    named = [inspect.signature(type(loader)).parameters for loader in (ours, theirs)]
    assert list(named[0])[:13] == list(named[1])[:13]
    assert all(named[0][name].default == named[1][name].default for name in list(named[1])[:13])
    assert len(iter(ours)) == 12
    with pytest.raises(ValueError, match="mutually exclusive"):
        hpcload.DataLoader(folder, shuffle=True, sampler=[0])


def seeded():
    return torch.Generator().manual_seed(3)


ORDERS = {
    "in order": lambda: {"batch_size": 7},
    "shuffled": lambda: {"batch_size": 7, "shuffle": True, "drop_last": True},
    "generator": lambda: {"batch_size": 10, "shuffle": True, "generator": seeded()},
    "workers": lambda: {"batch_size": 7, "shuffle": True, "num_workers": 1},
    "persistent": lambda: {
        **{"batch_size": 7, "shuffle": True, "generator": seeded()},
        **{"num_workers": 1, "persistent_workers": True},
    },
    "weighted": lambda: {"batch_size": 8, "sampler": data.WeightedRandomSampler(range(50), 70)},
    "distributed": lambda: {"batch_size": 8, "sampler": data.DistributedSampler(range(50), 3, 1)},
    "uneven batches": lambda: {"batch_sampler": [[3], [-1, 4, 4], np.arange(60) % 50]},
}


@pytest.mark.parametrize("order", ORDERS)
def test_every_sampler_gives_torchs_order(folder, order, never_as_torch):
    compare(folder, each=ORDERS[order], epochs=3)


def test_a_look_at_one_batch_leaves_the_generator_as_in_torch(folder):
    def labels(kind):
        loader = kind(folder, 25, shuffle=True, generator=seeded())
        return [next(iter(loader))[1], [batch[1] for batch in loader]]

    assert_same(labels(hpcload.DataLoader), labels(data.DataLoader))


def test_a_sampler_that_follows_training_is_not_asked_early(folder):
    seen = []

    class Follower:
        def __iter__(self):
            return ([len(seen) * 10] for _ in range(5))

    loader = hpcload.DataLoader(folder, batch_sampler=Follower())
    assert loader.native
    for _, labels in loader:
        seen.append(int(labels))
    assert seen == [0, 1, 2, 3, 4]


def unread(kind, **attributes):
    """A data set as its constructor leaves it, without the download."""
    dataset = object.__new__(kind)
    vars(dataset).update(transform=PLAIN, target_transform=None, **attributes)
    return dataset


def known_datasets(classes):
    folder = datasets.ImageFolder(classes, PLAIN)
    paths, labels = map(list, zip(*folder.samples))
    colour, grey, loader = noise(0, 50, 3, 12, 12), noise(1, 50, 12, 12), folder.loader
    other = datasets.ImageFolder(classes, t.Compose([t.Resize(8), t.ToTensor()]), lambda y: y + 5)
    tensors = torch.randn(50, 3), torch.arange(50), torch.randn(4, 50).half().T
    lists = {"_image_files": paths, "_labels": labels, "loader": loader}
    pairs = {"_samples": folder.samples, "loader": loader}
    return {
        "ImageNet": unread(datasets.ImageNet, samples=folder.samples, loader=loader),
        "CIFAR": unread(datasets.CIFAR100, data=colour.transpose(0, 2, 3, 1), targets=labels),
        "MNIST": unread(datasets.FashionMNIST, data=torch.tensor(grey), targets=torch.arange(50)),
        "USPS": unread(datasets.USPS, data=grey, targets=labels),
        **{
            name: unread(getattr(datasets, name), data=colour, labels=np.uint8(labels))
            for name in ("SVHN", "STL10")
        },
        **{
            name: unread(getattr(datasets, name), **lists)
            for name in ("DTD", "FGVCAircraft", "Flowers102", "Food101", "SUN397")
        },
        **{
            name: unread(getattr(datasets, name), **pairs)
            for name in ("Imagenette", "StanfordCars", "GTSRB")
            if hasattr(datasets, name)
        },
        "timm": timm.data.ImageDataset(str(classes), transform=timm.data.create_transform(8)),
        "tensors": data.TensorDataset(*tensors),
        "one tensor": data.TensorDataset(tensors[0]),
        "a subclass": type("Renamed", (datasets.ImageFolder,), {})(classes, PLAIN),
        "Subset": data.Subset(data.Subset(folder, torch.arange(49, 5, -1)), [0, -1, 7, 7, 3]),
        "an empty Subset": data.Subset(folder, []) + folder,
        "random_split": data.random_split(folder, [20, 30])[1],
        "ConcatDataset": folder + data.Subset(folder, [9, 2]) + copy.copy(folder) + other,
    }


def test_each_known_data_set_is_native_and_the_same(classes, never_as_torch):
    for name, dataset in known_datasets(classes).items():
        print(name, file=sys.stderr)
        compare(dataset, 8, shuffle=True)
        compare(dataset, 8, collate_fn=list, epochs=1)


def test_samples_and_transforms_are_read_at_each_epoch(folder, never_as_torch):
    rows = torch.arange(12.0).view(6, 2)
    datasets_ = folder, data.TensorDataset(rows), data.TensorDataset(rows.T)
    loaders = [(hpcload.DataLoader(d, 9), data.DataLoader(d, 9)) for d in datasets_]
    for edit in (
        lambda: None,
        lambda: folder.samples.reverse(),
        lambda: folder.samples.__setitem__(0, (folder.samples[0][0], 77)),
        lambda: setattr(folder, "samples", folder.samples[:20]),
        lambda: setattr(folder, "transform", t.Compose([t.CenterCrop(6), t.ToTensor()])),
        lambda: setattr(folder.transform.transforms[0], "size", (4, 4)),
        lambda: setattr(folder, "target_transform", lambda label: [label, str(label)]),
        lambda: setattr(folder, "target_transform", str),
        lambda: folder.transform.transforms.insert(0, hpcload.transforms.PillowBlur(1.5)),
        lambda: rows.mul_(2),
    ):
        edit()
        for ours, theirs in loaders:
            assert ours.native
            assert_same(list(ours), list(theirs))


def test_labels_and_indices_are_looked_up_by_key(never_as_torch):
    backwards = {i: i % 7 for i in range(19, -1, -1)}
    for labels in (backwards, pandas.Series(backwards)):
        cifar = unread(datasets.CIFAR10, data=noise(0, 20, 12, 12, 3), targets=labels)
        usps = unread(datasets.USPS, data=noise(0, 20, 12, 12), targets=labels)
        compare(cifar + data.Subset(usps, labels), 8, epochs=1, collate_fn=list)


def resized(side):
    return t.Compose([t.CenterCrop(side), t.ToTensor(), t.Normalize(torch.zeros(3), [1, 1, 1])])


EDITS = {
    "transform": lambda s: setattr(s.folder, "transform", resized(6)),
    "in a transform": lambda s: setattr(s.folder.transform.transforms[0], "size", (6, 6)),
    "in its tensor": lambda s: s.folder.transform.transforms[2].mean.add_(1),
    "unknown transform": lambda s: s.folder.transform.transforms.append(torch.neg),
    "target_transform": lambda s: setattr(s.folder, "target_transform", lambda y: -y),
    "samples": lambda s: setattr(s.folder, "samples", [(p, 7) for p, _ in s.folder.samples]),
    "in the samples": lambda s: s.folder.samples.reverse(),
    "in a sample": lambda s: s.folder.samples[6].__setitem__(1, 9),
    "indices": lambda s: s.subset.indices.reverse(),
    "member": lambda s: s.whole.datasets.reverse(),
    "pixels": lambda s: s.cifar.data[7].fill(0),
    "targets": lambda s: s.cifar.targets.__setitem__(slice(5, 9), 3),
}


@pytest.mark.parametrize("edit", EDITS)
def test_without_workers_an_edit_reaches_the_next_batch(classes, edit):
    def batches(kind, before):
        s = SimpleNamespace(folder=datasets.ImageFolder(classes, resized(8)))
        s.folder.samples = list(map(list, s.folder.samples))
        s.subset = data.Subset(s.folder, list(range(12)))
        s.cifar = unread(datasets.CIFAR10, data=noise(0, 12, 12, 12, 3), targets=np.arange(12))
        s.whole = s.subset + s.cifar
        loader = kind(s.whole, 4, sampler=[i // 2 + i % 2 * 12 for i in range(24)], collate_fn=list)
        assert getattr(loader, "native", True)
        running = iter(loader)
        first = [next(running) for _ in range(before)]
        EDITS[edit](s)
        return [*first, *running]

    for before in (0, 2):
        assert_same(batches(hpcload.DataLoader, before), batches(data.DataLoader, before))


@pytest.mark.parametrize("shape", [(600, 1), (600, 2), (6, 100)], ids=str)
def test_tensors_that_are_edited_at_every_step_are_torchs(shape):
    def batches(kind):
        rows = torch.zeros(shape)[:, : 1 if shape[1] == 2 else None]  # one is not dense
        for step, (batch,) in zip(range(3), kind(data.TensorDataset(rows), 2)):
            yield batch
            rows[2 * step + 3 :: 2, 0] += 1

    assert_same(list(batches(hpcload.DataLoader)), list(batches(data.DataLoader)))


def test_a_sampler_may_edit_the_data_set_and_the_path_stays_native(classes, never_as_torch):
    def batches(kind):
        class Rounds:
            def __iter__(self):
                dataset.samples = dataset.samples[::-1][:-9]
                return iter(range(6))

        dataset = datasets.ImageFolder(classes, PLAIN)
        loader = kind(dataset, 3, sampler=Rounds())
        return [list(loader) for _ in range(2)]

    assert_same(batches(hpcload.DataLoader), batches(data.DataLoader))


def test_a_subclass_may_repeat_its_sampler_and_have_a_device(folder, never_as_torch):
    def batches(kind):
        class Before(kind):
            def __init__(self, *arguments):
                self.device = "meta"
                super().__init__(*arguments)

        loader, after = Before(folder, 25), kind(folder, 25)
        after.device = "cpu"
        vars(loader)["batch_sampler"] = timm.data.loader._RepeatSampler(loader.batch_sampler)
        return [loader.device, list(islice(loader, 5)), list(after)]

    assert_same(batches(hpcload.DataLoader), batches(data.DataLoader))
    assert hpcload.DataLoader(folder, device="cpu").device == torch.device("cpu")


def test_batches_are_no_views(folder):
    for tensor in next(iter(hpcload.DataLoader(folder, 8))):
        tensor.detach_()


def test_two_loops_at_once_do_not_disturb_each_other(folder, never_as_torch):
    ours, theirs = hpcload.DataLoader(folder, 8), data.DataLoader(folder, 8)
    assert_same(list(zip(ours, ours)), list(zip(theirs, theirs)))
    assert_same(list(pickle.loads(pickle.dumps(ours))), list(theirs))


def mixed_up(samples):
    images, labels = data.default_collate(samples)
    return [images.lerp_(images.roll(1, 0), torch.rand(())), labels], random.random()


def test_a_random_collate_fn_is_native_and_leaves_the_process_its_numbers(folder):
    compare(folder, 8, shuffle=True, collate_fn=lambda samples: mixed_up(samples)[0], epochs=1)

    def draws(kind):
        torch.manual_seed(0), random.seed(0)
        batches = list(kind(folder, 8, shuffle=True, num_workers=1, collate_fn=mixed_up))
        return [number for _, number in batches], (torch.rand(1), random.random())

    (numbers, after), (_, expected) = draws(hpcload.DataLoader), draws(data.DataLoader)
    assert after == expected
    assert len(set(numbers)) == 7


def test_crops_follow_torchs_seed_and_differ_by_epoch_rank_and_repeat(classes, monkeypatch):
    def epochs(seed, rank=0, **options):
        torch.manual_seed(seed)
        sampler = type("Repeating", (list,), {"rank": rank})([0] * 8)
        loader = hpcload.DataLoader(
            datasets.ImageFolder(classes, RANDOM), 8, sampler=sampler, **options
        )
        assert loader.native
        return torch.cat([images for _ in range(2) for images, _ in loader])

    for options in ({}, {"num_workers": 1, "persistent_workers": True}):
        first = epochs(0, **options)
        assert torch.equal(first, epochs(0, **options))
        assert len(torch.cat([first, epochs(1, **options)]).unique(dim=0)) > 28
        assert len(torch.cat([first, epochs(0, 1, **options)]).unique(dim=0)) > 28
    # As in tensor parallelism, where the sampler's rank is not the process's.
    monkeypatch.setattr(hpcload._ranks, "process_group", lambda: (1, 2))
    assert torch.equal(first, epochs(0, **options))


def pixels(loader):
    return torch.cat([images for images, _ in loader])


@pytest.mark.parametrize("kind", [hpcload.DataLoader, data.DataLoader])
def test_without_workers_crops_follow_torchs_seed_and_not_the_generator(classes, kind):
    def two_passes(seed):
        torch.manual_seed(seed)
        dataset = datasets.ImageFolder(classes, RANDOM)
        return [pixels(kind(dataset, 8, sampler=range(8), generator=seeded())) for _ in range(2)]

    first = two_passes(0)
    assert_same(first, two_passes(0))
    assert len(torch.cat([*first, *two_passes(1)]).unique(dim=0)) > 28


class Indexed(datasets.ImageFolder):
    def __getitem__(self, index):
        return *super().__getitem__(index), index


class Batched(datasets.ImageFolder):
    def __getitems__(self, indices):
        return [self[0] for _ in indices]


class Counting(data.IterableDataset):
    def __iter__(self):
        return iter(range(9))

    def __len__(self):
        return 9


def shift_labels(_worker):
    data.get_worker_info().dataset.target_transform = functools.partial(int.__add__, 1)


def upside_down(path):
    return Image.open(path).rotate(180)


OBSTACLES = {
    "Indexed has a __getitem__": lambda path: (data.Subset(Indexed(path, PLAIN), [1, 2]), {}),
    "Batched has a __getitems__": lambda path: (Batched(path, PLAIN), {}),
    "Lambda": lambda path: (datasets.ImageFolder(path, t.Compose([PLAIN, t.Lambda(abs)])), {}),
    "`loader`": lambda path: (datasets.ImageFolder(path, PLAIN, loader=upside_down), {}),
    "ToTensor": lambda path: (datasets.ImageFolder(path), {"collate_fn": list}),
    "iterable": lambda _: (Counting(), {}),
    "list has": lambda _: ([1, 2, 3], {}),
    "batch_size is None": lambda path: (datasets.ImageFolder(path, PLAIN), {"batch_size": None}),
    "worker_init_fn": lambda path: (
        datasets.ImageFolder(path, PLAIN),
        {"num_workers": 1, "worker_init_fn": shift_labels},
    ),
}


@pytest.mark.parametrize("cause", OBSTACLES)
def test_all_else_runs_as_in_torch_and_says_why_once(classes, cause, caplog):
    dataset, options = OBSTACLES[cause](classes)
    with caplog.at_level(logging.WARNING, "hpcload"):
        compare(dataset, native=False, **{"batch_size": 8, **options})
    (line,) = caplog.messages
    assert cause in line
    assert "\n" not in line


SETTINGS = SimpleNamespace(seed=3)


def seed_worker(_worker):
    seed = torch.initial_seed() % 2**32
    np.random.seed(seed)
    random.seed(seed)


def seed_by_settings(worker, settings):
    import numpy

    numpy.random.seed(numpy.random.get_state()[1][0] + settings.seed + worker)


def keep_state(worker):
    global STATE
    STATE = worker


def with_worker(samples):
    return samples, data.get_worker_info().id


def test_code_that_needs_a_worker_gets_one_and_seeding_does_not(folder):
    def is_native(function=None, dataset=folder, **options):
        return hpcload.DataLoader(
            dataset, 8, num_workers=2, worker_init_fn=function, **options
        ).native

    def reseed_numpy(worker):
        np.random.seed(SETTINGS.seed + worker)

    timms = copy.copy(folder)
    timms.transform = timm.data.create_transform(8, is_training=True)
    for seeding in (
        seed_worker,
        lambda worker: seed_worker(worker),
        functools.partial(seed_by_settings, settings=SETTINGS),
        functools.partial(timm.data.loader._worker_init, worker_seeding="all"),
    ):
        assert is_native(seeding, timms, collate_fn=mixed_up)
    assert is_native(reseed_numpy)
    assert not is_native(reseed_numpy, timms)
    assert not is_native(reseed_numpy, collate_fn=mixed_up)

    def edit(_worker, dataset):
        dataset.target_transform = str

    for other in (
        functools.partial(edit, dataset=folder),
        functools.partial(timm.data.loader._worker_init, worker_seeding=id),
        lambda worker: shift_labels(worker),
        lambda _: folder.samples.clear(),
        lambda _: setattr(folder, "samples", []),
        keep_state,
    ):
        assert not is_native(other)
    assert (len(folder), folder.target_transform, "STATE" in globals()) == (50, None, False)
    assert not is_native(collate_fn=lambda samples: with_worker(samples))


def test_crops_follow_the_seed_that_worker_init_fn_gives(classes):
    def repeats(function):
        dataset = datasets.ImageFolder(classes, RANDOM)
        loader = hpcload.DataLoader(dataset, 25, num_workers=1, worker_init_fn=function)
        assert loader.native
        return torch.equal(pixels(loader), pixels(loader))

    assert repeats(lambda worker: torch.manual_seed(worker))
    assert not repeats(lambda worker: torch.manual_seed(torch.initial_seed() + worker))


def test_loaders_that_one_seed_keeps_in_step_are_both_native_or_neither(classes):
    def make(*more, seed=11):
        dataset = datasets.ImageFolder(classes, t.Compose([RANDOM, *more]))
        generator = torch.Generator().manual_seed(seed)
        return hpcload.DataLoader(dataset, 25, True, num_workers=1, generator=generator)

    images, masks = make(), make()
    assert images.native
    assert torch.equal(pixels(images), pixels(masks))
    masks = make(t.Lambda(abs))
    assert (images.native, masks.native, make(seed=12).native) == (False, False, True)


def test_images_that_keep_sizes_of_their_own_are_left_to_torch(tmp_path):
    for i in range(6):
        save_image(tmp_path / "a" / f"{i}.png", noise(i, 5 + i, 9, 3))
    compare(datasets.ImageFolder(tmp_path, t.ToTensor()), native=False)


def test_a_bad_file_has_the_fate_that_it_has_in_torch(tmp_path, monkeypatch):
    write_classes(tmp_path, 20)
    cut = tmp_path / "class4" / "cut.jpg"
    save_image(cut, noise(0, 64, 64, 3))
    cut.write_bytes(cut.read_bytes()[:-400])
    dataset = datasets.ImageFolder(tmp_path, PLAIN)
    with pytest.raises(OSError, match="truncated"):
        list(hpcload.DataLoader(dataset, 4))
    with pytest.raises(IndexError):
        list(hpcload.DataLoader(dataset, 4, sampler=[0, 21]))
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    compare(dataset, 4)


@pytest.mark.parametrize(
    "last", [t.ToTensor(), t.Compose([t.Grayscale(3), t.Pad(2), t.PILToTensor()])]
)
def test_16_bit_grey_is_pillows_and_costs_its_batch_no_more(tmp_path, last, monkeypatch):
    write_classes(tmp_path, 20)
    save_image(tmp_path / "class4" / "z.png", noise(0, 12, 12).astype("u2") * 3)
    dataset = datasets.ImageFolder(tmp_path, t.Compose([t.CenterCrop(8), last]))
    compare(dataset, 8, shuffle=True)

    loader, opened = hpcload.DataLoader(dataset, 8), []
    monkeypatch.setattr(Image, "open", lambda f, real=Image.open: opened.append(f.name) or real(f))
    list(loader)
    assert opened[1:] == [dataset.samples[-1][0]]  # each epoch looks at the first sample
    dataset.samples = dataset.samples[-1:] * 4
    compare(dataset, 8, native=False)


def test_a_loader_that_was_used_works_after_a_fork(folder):
    loader = hpcload.DataLoader(folder, 8)
    expected = list(loader)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_same([loader.native, list(loader)], [True, expected])
    )
    child.start()
    child.join()
    assert child.exitcode == 0


def wrapper(call):
    instance = type("Wrapper", (), {"__call__": call})()
    small = t.Compose([t.CenterCrop(4), t.PILToTensor()])
    vars(instance).update(a=PLAIN, b=small, both=[PLAIN, small], n=3, pad=t.Pad(1))
    return instance


def forgiving(self, image):
    try:
        return self.b(image.rotate(90))
    except AttributeError:
        return self.b(image)


@pytest.mark.parametrize(
    ("call", "native"),
    [
        (lambda self, x: self.a(x), True),
        (lambda self, x: [self.a(x), self.pad(self.b(x))], True),
        (lambda self, x: (self.a(x), self.b(x)), True),
        (lambda self, x: [self.a(x) for _ in range(self.n)], True),
        (lambda self, x: [each(x) for each in self.both], True),
        (lambda self, x: [self.a(x)] * 2, False),
        (lambda self, x: self.a(x) * 2, False),
        (lambda self, x: self.a(x) if x.width > 1 else self.b(x), False),
        (lambda self, x: self.a(x) if torch.rand(1) < 2 else self.b(x), False),
        (lambda self, x: [self.b(x), self.a(x)][1], False),
        (forgiving, False),
    ],
)
def test_a_wrapper_is_native_if_it_only_hands_the_image_on(classes, call, native, never_as_torch):
    dataset = datasets.ImageFolder(classes, wrapper(call))
    compare(dataset, 8, native=native, epochs=1)
    compare(dataset, 8, native=native, epochs=1, collate_fn=list)


def test_each_view_of_a_wrapper_has_draws_of_its_own(classes):
    two = wrapper(lambda self, x: [self.a(x), self.a(x)])
    two.a = RANDOM
    loader = hpcload.DataLoader(datasets.ImageFolder(classes, two), 50)
    [((query, key), _)] = loader
    assert loader.native
    assert (query != key).flatten(1).any(1).sum() > 40


def our_datasets(classes):
    paths = sorted(classes.rglob("*.png"))
    images = [{"bytes": path.read_bytes(), "path": path.name} for path in paths]
    table = pyarrow.table({"image": images, "name": [path.name for path in paths], "y": range(50)})
    return [
        hpcload.Dataset(table, transform=PLAIN),
        hpcload.Dataset(classes, output="numpy", return_index=True),
        hpcload.Dataset(classes, transform=PLAIN),
        hpcload.Dataset(classes, views=[PLAIN, t.ToTensor()], indices=range(3, 30)),
        hpcload.Dataset(fields={"x": paths, "y": range(50), "z": np.eye(50)}, transform=PLAIN),
    ]


def test_our_data_set_is_native_under_our_loader_and_ordinary_under_torchs(classes, never_as_torch):
    assert_same(
        hpcload.Dataset(classes, transform=PLAIN)[7], datasets.ImageFolder(classes, PLAIN)[7]
    )
    for dataset in our_datasets(classes):
        compare(dataset, 8, shuffle=True, num_workers=1, epochs=1)
        compare(
            data.Subset(dataset, [5, 1, 5]) + dataset, 8, collate_fn=list, num_workers=1, epochs=1
        )
    with pytest.raises(TypeError, match="batch_size"):
        hpcload.Dataset(classes, batch_size=4)


def test_our_data_set_keeps_its_samples_when_its_lists_are_edited(classes):
    paths = sorted(classes.rglob("*.png"))
    dataset = hpcload.Dataset(fields={"x": paths}, transform=PLAIN)
    paths.reverse()
    compare(dataset, 8, native=False)


def test_our_data_set_follows_edits_of_its_transform_and_refuses_those_of_targets(classes):
    transform = resized(8)
    ours, theirs = hpcload.Dataset(classes, transform), datasets.ImageFolder(classes, transform)
    loader = hpcload.DataLoader(ours, 25)
    for side in (8, 6):
        transform.transforms[0].size = side, side
        assert loader.native
        assert_same([ours[3], list(loader)], [theirs[3], list(data.DataLoader(theirs, 25))])
    with pytest.raises(TypeError, match="would not change the samples"):
        ours.targets[0] = 9
    assert_same(copy.copy(ours.targets), theirs.targets)


class Named(hpcload.Dataset):
    def __init__(self, path):
        super().__init__(path, PLAIN)
        self.shift, self.transform, self.targets = 100, PLAIN, np.arange(50) // 10


class Shifted(Named):
    def __getitem__(self, index):
        return super().__getitem__(index)[1] + self.shift


def test_a_subclass_of_our_data_set_keeps_its_class_and_attributes(classes):
    for duplicate in (copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))):
        assert duplicate(Shifted(classes))[-1] == 104
    named = copy.copy(Named(classes))
    assert hpcload.DataLoader(named).native
    for name in ("transform", "targets"):
        with pytest.raises(AttributeError, match="no effect"):
            setattr(named, name, [0] * 50)


def test_a_mean_may_have_the_dimensions_of_an_image(classes):
    def normalised(*shape):
        normalize = t.Normalize(torch.rand(shape), torch.ones(shape))
        return datasets.ImageFolder(classes, t.Compose([PLAIN, normalize]))

    compare(normalised(3, 1, 1), 25, epochs=1)
    with pytest.raises(hpcload.UnsupportedTransform, match="each channel"):
        hpcload.Dataset(classes, normalised(3, 8, 8).transform)


def test_the_manuals_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paths = sorted(write_classes(tmp_path / "photos", 5).rglob("*.png"))
    names = {"ImageFolder": datasets.ImageFolder, "transform": PLAIN, "hpcload": hpcload}
    names |= {"image_paths": paths, "labels": [4, 3, 2, 1, 0]}
    section = (
        (SOURCE / "docs/python.md").read_text().split("\n## DataLoader\n")[1].split("\n## ")[0]
    )
    for block in re.findall(r"```python\n(.*?)```", section, re.S):
        exec(block, names)
    assert section.split("\n")[2] in (SOURCE / "README.md").read_text()
    assert len(next(iter(names["loader"]))[0]) == 5
    assert names["dataset"][1]["label"] == 3


def test_delivery_works_ahead_and_keeps_errors_in_their_place():
    from hpcload._delivery import Delivery

    batches = Delivery(map((6).__floordiv__, [1, 2, 0, 3]), lambda n: lambda: -n, True)
    assert [next(batches), next(batches)] == [-6, -3]
    with pytest.raises(ZeroDivisionError):
        next(batches)
    assert list(batches) == [-2]
    assert list(batches) == []


def test_a_missing_gpu_is_an_error(folder, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    for dataset in (folder, [1, 2]):
        with pytest.raises(hpcload.DeviceError, match="no GPU"):
            iter(hpcload.DataLoader(dataset, device="cuda"))


@pytest.mark.parametrize(("workers", "prefetch"), [(0, None), (1, 1), (2, 2)])
def test_pinning_asks_the_sampler_when_torch_does(folder, monkeypatch, workers, prefetch):
    from hpcload import _dataloader
    from hpcload._native_pass import NativePass

    class Watched:
        def __iter__(self):
            for index in range(12):
                steps.append("draw")
                yield index

    pinned = []
    monkeypatch.setattr(NativePass, "_pin_memory", property(bool, lambda *_: None), raising=False)
    monkeypatch.setattr(NativePass, "__len__", lambda _: 12)
    monkeypatch.setattr(_dataloader, "pinning", lambda: lambda b: pinned.append(b) or (lambda: b))
    options = {"num_workers": workers} | ({"prefetch_factor": prefetch} if prefetch else {})
    histories = []
    for kind in (hpcload.DataLoader, data.DataLoader):
        histories.append(steps := [])
        for _ in kind(folder, sampler=Watched(), **options):
            steps.append("train")
    assert len(pinned) == 12
    assert histories[0] == histories[1]


def test_all_that_can_move_is_found_in_a_batch():
    from hpcload._delivery import map_movable
    from test_real_gpu import assorted

    batch = assorted([(torch.ones(2), 1)])
    found = map_movable(lambda value: type(value).__name__, batch)
    assert type(found) is type(batch)
    assert found["pair"]._asdict() == {"image": "Tensor", "label": ["Tensor"]}
    assert vars(found["record"]) == {"image": "Tensor", "name": "name"}
    assert found["packed"] == "PackedSequence"
    assert all(torch.is_tensor(kept) for kept in (batch["record"].image, batch["pair"].label[0]))


def test_the_package_needs_no_torch_until_its_class_is_asked_for():
    code = """
        import sys
        sys.modules["torch"] = None
        from hpcload import *
        try:
            from hpcload import DataLoader
        except ImportError as error:
            print(error)
    """
    assert "needs PyTorch" in run(*script(code))


def test_the_comparison_gives_both_rates(classes, capsys, monkeypatch):
    from hpcload import __main__

    monkeypatch.setattr(__main__, "_BATCH_SIZE", 2)
    monkeypatch.setattr(sys, "argv", ["hpcload", str(classes), "--seconds=0.01"])
    __main__.main()
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].startswith("50 images")
    assert [line[-1] for line in lines[2:4]] == ["x", "x"]
    monkeypatch.setattr(sys, "argv", ["hpcload", str(classes / "class0")])
    with pytest.raises(SystemExit, match="class folder"):
        __main__.main()
