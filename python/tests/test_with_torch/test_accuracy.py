"""Learning Fashion-MNIST (Zalando Research) through hpcload and through DataLoader."""

import gzip

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader
from torchvision import datasets, transforms

import hpcload
from support import need, save_image

COUNTS = {"train": 8_000, "t10k": 5_000}
EPOCHS, BATCH_SIZE, MEAN, STD = 4, 64, 0.286, 0.353


@pytest.fixture
def fashion(tmp_path):
    source = need("/usr/share/datasets/fashion-mnist", "dataset-fashion-mnist")
    for split, count in COUNTS.items():
        pixels = gzip.decompress((source / f"{split}-images-idx3-ubyte.gz").read_bytes())
        labels = gzip.decompress((source / f"{split}-labels-idx1-ubyte.gz").read_bytes())[8:]
        images = np.frombuffer(pixels, np.uint8, offset=16).reshape(-1, 28, 28)
        for i in range(count):
            save_image(tmp_path / split / str(labels[i]) / f"{i}.png", images[i])
    return tmp_path


def accuracy(train, test):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Flatten(), nn.Linear(3 * 28 * 28, 64), nn.ReLU(), nn.Linear(64, 10))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS * len(train))
    for _ in range(EPOCHS):
        for images, labels in train:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
            schedule.step()
    correct = sum((model(images).argmax(1) == labels).sum().item() for images, labels in test)
    return correct / len(test.dataset)


def test_the_same_network_reaches_the_same_accuracy(fashion):
    steps = transforms.Compose([transforms.ToTensor(), transforms.Normalize(MEAN, STD)])
    decoded_once = list(datasets.ImageFolder(fashion / "train", steps))
    theirs = accuracy(
        DataLoader(decoded_once, BATCH_SIZE, shuffle=True),
        DataLoader(datasets.ImageFolder(fashion / "t10k", steps), BATCH_SIZE),
    )
    options = {"normalize": (MEAN, STD), "device": "cpu"}
    ours = accuracy(
        hpcload.Loader(fashion / "train", BATCH_SIZE, shuffle=True, **options),
        hpcload.Loader(fashion / "t10k", BATCH_SIZE, **options),
    )
    print(f"hpcload {ours:.2%}, DataLoader {theirs:.2%}")
    assert theirs > 0.8
    assert ours == pytest.approx(theirs, abs=0.01)  # they shuffle differently
