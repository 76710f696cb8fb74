"""A classifier trained as timm's script does it, with its arguments and its parts."""

import argparse
from functools import partial

import timm.data
import torch
from timm.data.distributed_sampler import OrderedDistributedSampler, RepeatAugSampler
from timm.data.loader import _worker_init, fast_collate
from torch.utils.data import DataLoader


def make_loader(args, split, collate_fn):
    training = split == "train"
    dataset = timm.data.create_dataset("", args.data_dir, split, is_training=training)
    dataset.transform = timm.data.create_transform(
        args.img_size,
        is_training=training,
        auto_augment=args.aa,
        interpolation=args.train_interpolation if training else "bicubic",
        re_prob=args.reprob,
        re_mode="pixel",
        use_prefetcher=not args.no_prefetcher,
    )
    if training:
        sampler = RepeatAugSampler(dataset, 1, 0, num_repeats=args.aug_repeats, selected_round=0)
    else:
        sampler = OrderedDistributedSampler(dataset, 1, 0)
    return DataLoader(
        dataset,
        batch_size=args.batch_size,
        sampler=sampler,
        num_workers=args.workers,
        collate_fn=None if args.no_prefetcher else collate_fn,
        drop_last=training,
        worker_init_fn=partial(_worker_init, worker_seeding="all"),
        persistent_workers=True,
    )


def main(argv=None):
    parser = argparse.ArgumentParser()
    parser.add_argument("--data-dir")
    parser.add_argument("--aa")
    parser.add_argument("--train-interpolation", default="random")
    parser.add_argument("--no-prefetcher", action="store_true")
    for name in ("batch-size", "workers", "epochs", "img-size", "num-classes", "aug-repeats"):
        parser.add_argument(f"--{name}", type=int, default=1)
    for name in ("reprob", "mixup", "cutmix", "lr"):
        parser.add_argument(f"--{name}", type=float, default=0.1)
    args = parser.parse_args(argv)

    mixing = {"mixup_alpha": args.mixup, "cutmix_alpha": args.cutmix}
    mixing["num_classes"] = args.num_classes
    train = make_loader(args, "train", timm.data.FastCollateMixup(**mixing))
    val = make_loader(args, "validation", fast_collate)
    mix = timm.data.Mixup(**mixing) if args.no_prefetcher else lambda *batch: batch

    def scaled(images):
        return images if args.no_prefetcher else (images - 115.0) / 58

    pool = torch.nn.AdaptiveAvgPool2d(1)
    model = torch.nn.Sequential(pool, torch.nn.Flatten(), torch.nn.Linear(3, args.num_classes))
    optimizer = torch.optim.SGD(model.parameters(), args.lr, momentum=0.9)
    for epoch in range(args.epochs):
        train.sampler.set_epoch(epoch)
        for images, targets in (mix(*batch) for batch in train):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(scaled(images)), targets).backward()
            optimizer.step()
    right = sum(int((model(scaled(images)).argmax(1) == labels).sum()) for images, labels in val)
    return right / len(val.dataset), (train, val)
