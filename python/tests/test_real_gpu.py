"""What needs torch on a real GPU. gpu-check runs this file alone, where there may be no pytest."""

import dataclasses
import tempfile
import unittest
from collections import UserDict, namedtuple
from itertools import product
from pathlib import Path

import numpy as np
import torch
from torch.nn.utils.rnn import pack_sequence
from torch.utils import data

import hpcload

PIXELS = np.random.default_rng(0).integers(0, 256, (50, 12, 12, 3), dtype=np.uint8)
BUSY_CYCLES = 20_000_000
Pair = namedtuple("Pair", "image label")


@dataclasses.dataclass(frozen=True)
class Record:
    image: torch.Tensor
    name: str


class Own(data.TensorDataset):
    def __getitem__(self, index):
        return super().__getitem__(index)


def data_sets():
    """Each with whether it is native."""
    tensors = torch.from_numpy(PIXELS), torch.arange(50)
    plain = data.TensorDataset(*tensors)
    return (plain, True), (plain + plain, True), (Own(*tensors), False)


def assorted(samples):
    images, labels = data.default_collate(samples)
    return UserDict(
        pair=Pair(images, [labels]),
        record=Record(images, "name"),
        packed=pack_sequence(list(images.float())),
        expanded=labels[:, None].expand(-1, 3),
        sparse=labels.to_sparse(),
    )


def assert_same(got, expected):
    torch.testing.assert_close(got, expected, rtol=0, atol=0, check_device=False)


def parts(batch):
    return list(batch.values()) if isinstance(batch, dict) else batch


def read_late(loader):
    """Copies that a busy stream makes long after each batch was dropped, on a new stream each."""
    copies, batches = [], iter(loader)
    for _ in range(len(loader)):
        with torch.cuda.stream(torch.cuda.Stream()):
            batch = next(batches)
            torch.cuda._sleep(BUSY_CYCLES)
            copies.append([part.clone() for part in parts(batch)])
            del batch
    torch.cuda.synchronize()
    return copies


@unittest.skipUnless(torch.cuda.is_available(), "GPU: PyTorch has no CUDA device here")
class OnAGpu(unittest.TestCase):
    def assert_on(self, batches, ordinal=0):
        devices = {part.device for batch in batches for part in batch}
        assert devices == {torch.device("cuda", ordinal)}

    def test_a_loaders_batches_are_the_hosts_and_last_while_they_are_read(self):
        for dtype in (torch.float32, torch.bfloat16):
            options = {
                "fields": {"image": hpcload.Field(array=PIXELS, kind="image")},
                "transform": hpcload.RandomResizedCrop(8, flip=True),
                "normalize": (0.5, 0.25),
                "return_index": True,
                "batch_size": 8,
                "dtype": dtype,
                "seed": 1,
            }
            copies = read_late(hpcload.Loader(device="cuda", **options))
            self.assert_on(copies)
            assert_same(copies, list(map(parts, hpcload.Loader(device="cpu", **options))))

    def test_pin_memory_pins_torchs_batches(self):
        for (dataset, native), workers in product(data_sets(), (0, 2)):
            with self.subTest(dataset=dataset, workers=workers):
                loader = hpcload.DataLoader(dataset, 8, num_workers=workers, pin_memory=True)
                assert loader.native == native
                batches = list(loader)
                assert all(part.is_pinned() for batch in batches for part in batch)
                assert_same(batches, list(data.DataLoader(dataset, 8)))

    def test_device_delivers_torchs_batches_and_they_last_while_they_are_read(self):
        for (dataset, native), workers, pin in product(data_sets(), (0, 2), (False, True)):
            with self.subTest(dataset=dataset, workers=workers, pin=pin):
                options = {"num_workers": workers, "pin_memory": pin, "device": "cuda"}
                loader = hpcload.DataLoader(dataset, 8, **options)
                assert loader.native == native
                next(iter(loader))  # an epoch that is left early
                copies = read_late(loader)
                self.assert_on(copies)
                assert_same(copies, list(data.DataLoader(dataset, 8)))

    def test_cuda_means_the_device_that_is_current_when_an_epoch_begins(self):
        last = torch.cuda.device_count() - 1
        for dataset, _ in data_sets():
            loader = hpcload.DataLoader(dataset, 8, num_workers=1, device="cuda")
            self.assert_on(loader)
            with torch.cuda.device(last):
                self.assert_on(loader, last)

    def test_every_tensor_of_a_users_own_batch_arrives(self):
        for (dataset, _), workers in product(data_sets(), (0, 1)):
            options = {"collate_fn": assorted, "num_workers": workers, "device": "cuda"}
            batch = next(iter(hpcload.DataLoader(dataset, 8, **options)))
            pair, labels = batch["pair"], torch.arange(8)
            images = [pair.image, batch["record"].image]
            rest = [pair.label[0], batch["expanded"][:, 2], batch["sparse"].to_dense()]
            self.assert_on([images, rest, [batch["packed"].data]])
            assert_same(images + rest, [torch.from_numpy(PIXELS[:8])] * 2 + [labels] * 3)
            assert batch["packed"].batch_sizes.device.type == "cpu"

    def test_an_image_folder_arrives_pinned_or_on_the_gpu(self):
        try:
            from PIL import Image
            from torchvision import datasets, transforms
        except ImportError:
            self.skipTest("this Python has no torchvision")
        steps = [transforms.CenterCrop(8), transforms.ToTensor(), transforms.Normalize(0.5, 0.25)]
        with tempfile.TemporaryDirectory() as folder:
            for number, pixels in enumerate(PIXELS):
                Path(folder, str(number % 5)).mkdir(exist_ok=True)
                Image.fromarray(pixels).save(f"{folder}/{number % 5}/{number}.png")
            dataset = datasets.ImageFolder(folder, transforms.Compose(steps))
            pinned = hpcload.DataLoader(dataset, 8, num_workers=2, pin_memory=True)
            there = hpcload.DataLoader(dataset, 8, num_workers=2, device="cuda")
            assert pinned.native
            assert there.native
            assert all(part.is_pinned() for batch in pinned for part in batch)
            self.assert_on(there)
            for batches in (list(pinned), read_late(there)):
                assert_same(batches, list(data.DataLoader(dataset, 8)))


if __name__ == "__main__":
    unittest.main(warnings="ignore")
