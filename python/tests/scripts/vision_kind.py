"""A classifier trained as torchvision's references do it, with their arguments."""

import argparse
import os

import torch
import torchvision
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.transforms import InterpolationMode, v2

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Preset:
    def __init__(self, args, training):
        t = v2 if args.use_v2 else transforms
        mode = InterpolationMode(args.interpolation)
        if training:
            policies = {"ra": t.RandAugment, "ta_wide": t.TrivialAugmentWide}
            steps = [t.RandomResizedCrop(args.train_crop_size, interpolation=mode, antialias=True)]
            steps += [t.RandomHorizontalFlip(0.5), policies[args.auto_augment](interpolation=mode)]
        else:
            steps = [t.Resize(args.val_resize_size, mode), t.CenterCrop(args.val_crop_size)]
        floats = t.ToDtype(torch.float, True) if args.use_v2 else t.ConvertImageDtype(torch.float)
        steps += [t.PILToTensor(), floats, t.Normalize(MEAN, STD)]
        steps += [t.RandomErasing(args.random_erase)] if training else []
        self.transforms = t.Compose(steps + ([t.ToPureTensor()] if args.use_v2 else []))

    def __call__(self, img):
        return self.transforms(img)


def main(argv=None):
    parser = argparse.ArgumentParser()
    parser.add_argument("--data-path")
    parser.add_argument("-b", "--batch-size", type=int, default=32)
    parser.add_argument("-j", "--workers", type=int, default=16)
    parser.add_argument("--epochs", type=int, default=90)
    parser.add_argument("--auto-augment", default="ta_wide")
    parser.add_argument("--interpolation", default="bilinear")
    parser.add_argument("--use-v2", action="store_true")
    for name in ("random-erase", "mixup-alpha", "cutmix-alpha", "lr"):
        parser.add_argument(f"--{name}", type=float, default=0.1)
    for name in ("train-crop-size", "val-crop-size", "val-resize-size"):
        parser.add_argument(f"--{name}", type=int, default=224)
    args = parser.parse_args(argv)

    train, val = (
        torchvision.datasets.ImageFolder(
            os.path.join(args.data_path, split), Preset(args, split == "train")
        )
        for split in ("train", "val")
    )
    count = len(train.classes)
    mixes = (v2.MixUp, args.mixup_alpha), (v2.CutMix, args.cutmix_alpha)
    mix = v2.RandomChoice([kind(alpha=alpha, num_classes=count) for kind, alpha in mixes])
    common = {"batch_size": args.batch_size, "num_workers": args.workers, "pin_memory": True}
    train_loader = DataLoader(
        train,
        sampler=torch.utils.data.RandomSampler(train),
        collate_fn=lambda batch: mix(*torch.utils.data.default_collate(batch)),
        **common,
    )
    val_loader = DataLoader(val, sampler=torch.utils.data.SequentialSampler(val), **common)

    pool = torch.nn.AdaptiveAvgPool2d(1)
    model = torch.nn.Sequential(pool, torch.nn.Flatten(), torch.nn.Linear(3, count))
    optimizer = torch.optim.SGD(model.parameters(), args.lr, momentum=0.9)
    for _ in range(args.epochs):
        for images, targets in train_loader:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(images), targets).backward()
            optimizer.step()
    right = sum(int((model(images).argmax(1) == labels).sum()) for images, labels in val_loader)
    return right / len(val_loader.dataset), (train_loader, val_loader)
