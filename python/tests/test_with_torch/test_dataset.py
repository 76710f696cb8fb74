"""Single samples, fed batches, weights and repeats, against torch's own classes."""

import pickle
from collections import Counter

import numpy as np
import pytest
import torch
from torch.utils.data import BatchSampler, DataLoader, DistributedSampler, RandomSampler
from torchvision import datasets, transforms

import hpcload
from hpcload._fed import FedLoader
from support import noise, save_image, write_classes

CROP = hpcload.RandomResizedCrop(8, flip=True)


def image_folder(path):
    return datasets.ImageFolder(path, transforms.PILToTensor())


def assert_same(batches, expected):
    torch.testing.assert_close(
        [list(b) for b in batches], [list(b) for b in expected], rtol=0, atol=0
    )


def test_samples_and_targets_are_image_folders(classes):
    theirs, subset = image_folder(classes), [40, 3, 17]
    ours = hpcload.Loader(classes, device="cpu").dataset
    assert ours.targets == theirs.targets
    assert_same(ours, theirs)
    assert type(ours[-1][1]) is int
    assert ours[-1][1] == 4

    part = hpcload.Loader(classes, indices=subset, device="cpu").dataset
    assert part.targets == [theirs.targets[i] for i in subset]
    assert_same(part, torch.utils.data.Subset(theirs, subset))


def test_targets_come_from_the_only_field_of_whole_numbers(tmp_path):
    np.save(tmp_path / "x.npy", np.ones((4, 2)))
    np.save(tmp_path / "y.npy", np.array([7, -1, 7, 300], ">i2"))
    x, y = (hpcload.Field(file=tmp_path / name) for name in ("x.npy", "y.npy"))
    dataset = hpcload.Loader(fields={"x": x, "y": y}).dataset
    assert dataset.targets == [7, -1, 7, 300]
    assert dataset[3]["y"] == 300
    assert not hasattr(hpcload.Loader(fields={"x": x}).dataset, "targets")
    with pytest.raises(ValueError, match="'y' and 'z' may be the label"):
        hpcload.Loader(fields={"y": y, "z": y}, weights="balanced")


def test_a_sample_is_augmented_anew_by_torchs_seed(classes):
    dataset = hpcload.Loader(classes, transform=CROP, normalize=(0.5, 0.25)).dataset
    first, second = dataset[0], dataset[0]
    assert not torch.equal(first[0], second[0])
    torch.manual_seed(0)
    assert_same([dataset[0], dataset[0]], [first, second])


@pytest.mark.filterwarnings("ignore:.*fork")
def test_samples_load_in_forked_workers(classes):
    dataset = hpcload.Loader(classes, device="cpu").dataset
    forked = DataLoader(dataset, 16, num_workers=2, multiprocessing_context="fork")
    assert_same(forked, DataLoader(image_folder(classes), 16))


def test_a_pickled_data_set_opens_the_same_data_or_none(tmp_path):
    write_classes(tmp_path, 10)
    dataset = hpcload.Loader(tmp_path, 4, shuffle=True, indices=[7, 1], weights=[1, 2]).dataset
    pickled = pickle.dumps(dataset)
    assert_same(pickle.loads(pickled), dataset)
    save_image(tmp_path / "class0/new.png", noise(0, 12, 12, 3))
    with pytest.raises(hpcload.DataError, match="has changed"):
        pickle.loads(pickled)


def test_fed_batches_are_those_of_torchs_batch_sampler(classes):
    def sampler():
        generator = torch.Generator().manual_seed(5)
        return BatchSampler(RandomSampler(range(50), True, generator=generator), 8, False)

    fed = FedLoader(classes, 8, device="cpu", prefetch=2)
    abandoned = fed.batches([[0, 1]] * 9, seed=0)
    next(abandoned)
    expected = DataLoader(image_folder(classes), batch_sampler=sampler())
    assert_same(fed.batches(sampler(), seed=0), expected)
    with pytest.raises(hpcload.Error, match="newer iteration"):
        next(abandoned)

    fed.feed(torch.tensor([-1, 0]))
    assert (fed.pending, fed.take()[1].tolist(), fed.take()) == (1, [4, 0], None)
    for wrong, error in ([50], IndexError), ([0.5], TypeError), ([0] * 9, ValueError):
        with pytest.raises(error):
            fed.feed(wrong)


def test_weights_balance_the_classes(classes):
    subset = [*range(10), 10, 11, 20]
    options = {"indices": subset, "epoch_samples": 1500, "batch_size": 100, "device": "cpu"}
    balanced = hpcload.Loader(classes, weights="balanced", **options)
    labels = torch.cat([label for _, label in balanced])
    assert all(400 < count < 600 for count in Counter(labels.tolist()).values())

    targets = torch.tensor(balanced.dataset.targets)
    by_hand = hpcload.Loader(classes, weights=1 / torch.bincount(targets)[targets], **options)
    assert torch.equal(torch.cat([label for _, label in by_hand]), labels)
    with pytest.raises(TypeError, match="for each sample"):
        hpcload.Loader(classes, weights={0: 1.0, 1: 2.0})


@pytest.mark.parametrize(
    "options", [{}, {"drop_last": True}, {"exact": True}, {"repeats": 3}, {"weights": "balanced"}]
)
def test_the_samplers_length_counts_this_ranks_samples(classes, options):
    for rank in range(3):
        loader = hpcload.Loader(classes, 4, rank=rank, world_size=3, seed=0, **options)
        assert len(loader.sampler) == sum(len(labels) for _, labels in loader)
        assert options or len(loader.sampler) == len(DistributedSampler(range(50), 3, rank))
